// One `sbx serve`, which the sandboxes that are opened in the same surroundings share.

import { spawn, type ChildProcess } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import type { Socket } from "node:net";
import { fileURLToPath } from "node:url";

import { SandboxError, toError, type WireError } from "./errors.js";
import { fromWire, toWire } from "./wire.js";

// Node 20.0 to 20.3 lack it.
(Symbol as { asyncDispose?: symbol }).asyncDispose ??= Symbol.for("nodejs.asyncDispose");

export interface Callbacks {
  /** Is given each host that no rule allows, and says whether it may be reached. */
  onAsk?: (host: string) => boolean | Promise<boolean>;
  /** Is given each warning and network denial, which otherwise go to standard error. */
  onNotice?: (text: string) => void;
}

interface Message {
  id?: number;
  method?: string;
  params: { sandbox: number; host: string; text: string };
  result?: unknown;
  error?: WireError;
  /** How many bytes follow the line. */
  attachment?: number;
}

export function findProgram(): string {
  const url = new URL(`../bin/${process.platform}-${process.arch}/sbx`, import.meta.url);
  return process.env.SBX_BINARY || (existsSync(url) ? fileURLToPath(url) : "sbx");
}

export class Server {
  static #current: Server | undefined;
  /** By the number of each open sandbox. */
  readonly sandboxes = new Map<number, Callbacks>();
  readonly #waiting = new Map<number, (response: Message | SandboxError) => void>();
  readonly #child: ChildProcess;
  readonly #pipes: [input: Socket, output: Socket];
  #loss: SandboxError | undefined;
  #calls = 0;
  /** The start of a line, or of the attachment of `#head`. */
  readonly #held: Buffer[] = [];
  #head: Message | undefined;
  #missing = 0;

  /** One that has this process's variables and folder, as they are now. */
  static current(): Server {
    const surroundings = JSON.stringify([process.env, process.cwd(), statSync(".").ino]);
    const last = Server.#current;
    if (last?.surroundings === surroundings && !last.#loss) return last;
    Server.#current = new Server(surroundings);
    if (last) last.#settle();
    return Server.#current;
  }

  private constructor(readonly surroundings: string) {
    // In a session of its own, so that Ctrl-C reaches Node alone. Node's end closes the pipe.
    this.#child = spawn(findProgram(), ["serve"], {
      stdio: ["pipe", "pipe", "inherit"],
      detached: true,
    });
    this.#child.on("error", (error) => {
      const hint = "install the package for this platform, or set SBX_BINARY";
      this.#lose(new SandboxError("setup", `cannot start sbx: ${error.message}`, hint));
    });
    this.#child.on("close", () => {
      this.#lose(new SandboxError("lost", "sbx serve has ended", "open another sandbox"));
    });
    this.#pipes = [this.#child.stdin as Socket, this.#child.stdout as Socket];
    // The child's end is reported.
    this.#pipes[0].on("error", () => undefined);
    this.#pipes[1].on("data", (data: Buffer) => this.#read(data));
  }

  /** An abort cancels the call, which rejects once its command has ended. */
  async call<Result>(
    method: string,
    params: object,
    signal?: AbortSignal,
    attachment?: Buffer,
  ): Promise<Result> {
    signal?.throwIfAborted();
    if (this.#loss) throw this.#loss;
    const id = this.#calls++;
    const cancel = (): void => this.notify("cancel", { id });
    this.#send({ id, method, params: toWire(params), attachment: attachment?.length });
    if (attachment) this.#pipes[0].write(attachment);
    signal?.addEventListener("abort", cancel);
    const response = await new Promise<Message | SandboxError>((resolve) => {
      this.#waiting.set(id, resolve);
      this.#settle();
    });
    signal?.removeEventListener("abort", cancel);
    if (response instanceof SandboxError) throw response;
    if (response.error?.data.kind === "cancelled") signal?.throwIfAborted();
    if (response.error) throw toError(response.error);
    return (
      response.attachment === undefined ? fromWire(response.result) : response.result
    ) as Result;
  }

  notify(method: string, params: object): void {
    this.#send({ method, params });
  }

  forget(sandbox: number): void {
    this.sandboxes.delete(sandbox);
    this.#settle();
  }

  #send(message: object): void {
    if (this.#pipes[0].writable)
      this.#pipes[0].write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  /** Keeps Node running only during calls, and ends a server that nothing will use again. */
  #settle(): void {
    const isBusy = this.#waiting.size > 0;
    for (const handle of [this.#child, ...this.#pipes]) handle[isBusy ? "ref" : "unref"]();
    if (!isBusy && this.sandboxes.size === 0 && Server.#current !== this) this.#pipes[0].end();
  }

  #lose(error: SandboxError): void {
    this.#loss ??= error;
    for (const resolve of this.#waiting.values()) resolve(this.#loss);
    this.#waiting.clear();
  }

  #read(data: Buffer): void {
    for (;;) {
      const end = this.#head ? this.#missing : data.indexOf("\n") + 1 || Infinity;
      this.#held.push(data.subarray(0, end));
      this.#missing -= Math.min(end, data.length);
      if (end > data.length) return;
      data = data.subarray(end);
      const whole = Buffer.concat(this.#held.splice(0));
      const message: Message = this.#head
        ? { ...this.#head, result: whole }
        : JSON.parse(whole.toString());
      this.#head = !this.#head && message.attachment !== undefined ? message : undefined;
      this.#missing = message.attachment ?? 0;
      if (!this.#head) this.#receive(message);
    }
  }

  #receive(message: Message): void {
    const { id, method, params } = message;
    if (method === "notice") {
      const { onNotice = printNotice } = this.sandboxes.get(params.sandbox) ?? {};
      // Its error must not cost the other messages.
      queueMicrotask(() => onNotice(params.text));
    } else if (method === "ask") {
      void this.#ask(params.sandbox, params.host).then((result) => this.#send({ id, result }));
    } else if (id !== undefined) {
      this.#waiting.get(id)?.(message);
      this.#waiting.delete(id);
      this.#settle();
    }
  }

  async #ask(sandbox: number, host: string): Promise<boolean> {
    try {
      return Boolean(await this.sandboxes.get(sandbox)?.onAsk?.(host));
    } catch (error) {
      console.warn("sbx: onAsk has failed:", error);
      return false;
    }
  }
}

function printNotice(text: string): void {
  console.warn("sbx: %s", text);
}
