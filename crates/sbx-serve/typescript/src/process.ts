import { constants } from "node:os";

import { SandboxError } from "./errors.js";
import type { Server } from "./server.js";
import type { Chunk, RunResult, TerminalSize } from "./types.js";
import { decode, decodeResult, encode, PIECE, toBuffer, type Encoded } from "./wire.js";

interface Address {
  sandbox: number;
  process: number;
}

const dropped = new FinalizationRegistry(([server, address]: [Server, Address]) => {
  server.notify("process.release", address);
});

/** A running command. Disposing of it kills it; dropping it does not. */
export class Process implements AsyncDisposable {
  readonly #server: Server;
  readonly #address: Address;
  #isReleased = false;
  #result: Promise<RunResult> | undefined;
  /** The server takes calls in any order, so each write waits for the one before. */
  #written: Promise<unknown> = Promise.resolve();

  constructor(server: Server, address: Address) {
    this.#server = server;
    this.#address = address;
    dropped.register(this, [server, address]);
  }

  #call<Result>(method: string, params: object = {}): Promise<Result> {
    return this.#server.call(method, { ...this.#address, ...params });
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#written.then(work);
    this.#written = done.catch(() => undefined);
    return done;
  }

  /** The next piece of output, or null at its end. The command waits for a slow reader. */
  async read(): Promise<Chunk | null> {
    const chunk = await this.#call<Encoded<Chunk> | null>("process.read");
    return chunk && { ...chunk, data: decode(chunk.data) };
  }

  /** The output, as it is written. */
  async *stream(): AsyncGenerator<Chunk> {
    for (let chunk; (chunk = await this.read());) yield chunk;
  }

  /** Writes to its standard input, and waits while that is full. */
  write(data: string | Uint8Array): Promise<void> {
    const bytes = toBuffer(data);
    return this.#inTurn(async () => {
      for (let start = 0; start < bytes.length; start += PIECE) {
        await this.#call("process.write", { data: encode(bytes.subarray(start, start + PIECE)) });
      }
    });
  }

  /** Ends its input. On a terminal this types Ctrl-D. */
  closeStdin(): Promise<void> {
    return this.#inTurn(() => this.#call("process.write", { close: true }));
  }

  /** Changes the size of its terminal. */
  async resize(terminal: TerminalSize): Promise<void> {
    await this.#call("process.resize", { terminal });
  }

  /** Kills it with all that it has started, or only sends `signal` to its process group. */
  async kill(signal?: NodeJS.Signals | number): Promise<void> {
    const number = typeof signal === "string" ? (constants.signals[signal] ?? signal) : signal;
    if (!this.#isReleased) await this.#call("process.kill", { signal: number });
  }

  /** Waits for its end. The result has the output that is unread. */
  wait(): Promise<RunResult> {
    return (this.#result ??= this.#call<Encoded<RunResult>>("process.wait").then(decodeResult));
  }

  /** Kills it, and waits until it has gone. Only `wait` is of use afterwards. */
  async close(): Promise<void> {
    try {
      await this.kill();
      await this.wait();
      this.#isReleased = true;
      await this.#call("process.release");
    } catch (error) {
      if (!(error instanceof SandboxError && ["closed", "lost"].includes(error.kind))) throw error;
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
