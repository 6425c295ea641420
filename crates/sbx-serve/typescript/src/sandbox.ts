import { SandboxError } from "./errors.js";
import { Process } from "./process.js";
import { Server, type Callbacks } from "./server.js";
import type {
  Applied,
  ApplyOptions,
  Change,
  CommandOptions,
  FileInfo,
  Options,
  PolicyOptions,
  RunResult,
  SandboxInfo,
  TerminalSize,
} from "./types.js";
import { decode, decodeResult, PIECE, pieces, encode, type Encoded, type Source } from "./wire.js";

export type { Callbacks };

/** A shell script, or an argv. */
export type Command = string | readonly string[];

export interface FileOptions {
  /** NAME[:GROUP] to act as; any but the sandbox's own needs `mapUsers`. */
  user?: string;
  signal?: AbortSignal;
}

type Range = FileOptions & { offset?: number; size?: number };

let opened = 0;

/** A sandbox that keeps its files, loopback and background processes between commands. */
export class Sandbox implements AsyncDisposable {
  readonly #server: Server;
  readonly #number: number;
  #closing: Promise<void> | undefined;

  private constructor(
    server: Server,
    number: number,
    /** Its engine, its folders and how well it keeps each guarantee. */
    readonly info: SandboxInfo,
  ) {
    this.#server = server;
    this.#number = number;
  }

  /** Starts one. It takes every option of `sbx run`, in camel case. */
  static async open({ onAsk, onNotice, ...options }: Options & Callbacks = {}): Promise<Sandbox> {
    const [server, sandbox] = [Server.current(), opened++];
    if (onAsk) options.ask ??= true;
    server.sandboxes.set(sandbox, { onAsk, onNotice });
    try {
      return new Sandbox(server, sandbox, await server.call("sandbox.open", { sandbox, options }));
    } catch (error) {
      server.forget(sandbox);
      throw error;
    }
  }

  /** Ends it with everything in it. A named instance only loses this sandbox's commands. */
  close(): Promise<void> {
    return (this.#closing ??= this.#call<undefined>("sandbox.close", {})
      .catch((error: unknown) => {
        if (!(error instanceof SandboxError && error.kind === "lost")) throw error;
      })
      .finally(() => this.#server.forget(this.#number)));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #call<Result>(
    method: string,
    {
      signal,
      attachment,
      ...params
    }: { signal?: AbortSignal; attachment?: Buffer; [name: string]: unknown },
  ): Promise<Result> {
    if (this.#closing) throw new SandboxError("closed", "the sandbox is not open", "open another");
    return this.#server.call(method, { sandbox: this.#number, ...params }, signal, attachment);
  }

  /** Runs a command to its end. A failure or timeout is in the result; an abort kills it. */
  async run(
    command: Command,
    {
      stdin,
      signal,
      ...options
    }: CommandOptions & { stdin?: string | Uint8Array; signal?: AbortSignal } = {},
  ): Promise<RunResult> {
    const params = { command, options, stdin: encode(stdin ?? ""), signal };
    return decodeResult(await this.#call<Encoded<RunResult>>("command.run", params));
  }

  /** Starts a command, with pipes or on a terminal. */
  async spawn(
    command: Command,
    { terminal, ...options }: CommandOptions & { terminal?: TerminalSize } = {},
  ): Promise<Process> {
    const number = await this.#call<number>("process.spawn", { command, options, terminal });
    return new Process(this.#server, { sandbox: this.#number, process: number });
  }

  /** A file's content, or at most `size` bytes of it. */
  async read(path: string, options: Range = {}): Promise<Buffer> {
    const all = [];
    for await (const piece of this.download(path, options)) all.push(piece);
    return Buffer.concat(all);
  }

  /** As `read`, piece by piece and in bounded memory. */
  async *download(
    path: string,
    { offset = 0, size = Infinity, ...options }: Range = {},
  ): AsyncGenerator<Buffer> {
    const end = offset + size;
    for (let isOver = false; !isOver;) {
      const wanted = Math.min(PIECE, end - offset);
      const piece = await this.#call<Buffer>("file.read", {
        ...options,
        path,
        offset,
        size: wanted,
        attach: true,
      });
      offset += piece.length;
      isOver = piece.length < wanted || offset === end;
      yield piece;
    }
  }

  /** Writes a file in place, and makes the folders above it. `data` may be a stream. */
  async write(
    path: string,
    data: Source,
    { append, mode, ...options }: FileOptions & { append?: boolean; mode?: number } = {},
  ): Promise<void> {
    for await (const piece of pieces(data)) {
      // Its owner must be able to write the rest.
      const bits = mode !== undefined && piece.length === PIECE ? mode | 0o200 : mode;
      await this.#call("file.write", { ...options, path, attachment: piece, append, mode: bits });
      append = true;
    }
  }

  /** Describes what `path` leads to. */
  stat(path: string, options: FileOptions = {}): Promise<FileInfo> {
    return this.#call("file.stat", { ...options, path });
  }

  /** A folder's entries, by name. */
  readdir(path = ".", options: FileOptions = {}): Promise<FileInfo[]> {
    return this.#call("file.list", { ...options, path });
  }

  /** Makes a folder and those above it, unless they are there. */
  async mkdir(path: string, options: FileOptions = {}): Promise<void> {
    await this.#call("file.mkdir", { ...options, path });
  }

  /** Removes a file, a link or a folder, which must be empty unless `recursive`. */
  async remove(path: string, options: FileOptions & { recursive?: boolean } = {}): Promise<void> {
    await this.#call("file.remove", { ...options, path });
  }

  /** Moves a file or folder, and replaces what is at `to`. */
  async rename(path: string, to: string, options: FileOptions = {}): Promise<void> {
    await this.#call("file.rename", { ...options, path, to });
  }

  /** The changes that are held for review, at and below `paths` if given. */
  changes(paths?: readonly string[]): Promise<Change[]> {
    return this.#call("changes.list", { paths });
  }

  /** Those changes as a patch. */
  async diff(paths?: readonly string[]): Promise<Buffer> {
    return decode(await this.#call("changes.diff", { paths }));
  }

  /** Writes them to the project. Under `cow`, the sandbox then starts afresh. */
  apply(paths?: readonly string[], options: ApplyOptions = {}): Promise<Applied> {
    return this.#call("changes.apply", { paths, options });
  }

  /** Drops them. Under `cow`, the sandbox then starts afresh. */
  async discard(paths?: readonly string[]): Promise<void> {
    await this.#call("changes.discard", { paths });
  }

  /** Keeps the workspace as it is now. Its processes end. */
  async snapshot(name: string): Promise<void> {
    await this.#call("workspace.snapshot", { name });
  }

  /** Puts the workspace back as it was at a snapshot. Its processes end. */
  async restore(name: string): Promise<void> {
    await this.#call("workspace.restore", { name });
  }

  /** Makes the workspace `name` from a snapshot, or else ends the processes and copies this. */
  async fork(name: string, { snapshot }: { snapshot?: string } = {}): Promise<void> {
    await this.#call("workspace.fork", { name, snapshot });
  }
}

/** Creates a workspace, which keeps its root and files. The options become its stored policy. */
export async function createWorkspace(
  name: string,
  { path, ...options }: PolicyOptions & { path?: string } = {},
): Promise<void> {
  await Server.current().call("workspace.create", { name, path, options });
}

/** Deletes the workspace NAME with its files, or the snapshot NAME@SNAPSHOT. */
export async function removeWorkspace(name: string): Promise<void> {
  await Server.current().call("workspace.remove", { name });
}
