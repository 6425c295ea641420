// Generated from `sbx serve --schema`; `INSTA_UPDATE=always cargo test` updates it.

/** What has landed, and what is still held. */
export interface Applied {
  applied: Array<Change>;
  skipped: Array<Change>;
}

/** What may land. */
export interface ApplyOptions {
  /** Also apply changes to files that the host runs, such as git hooks */
  allowProtected?: boolean | null;
  /** Also apply devices, and files with the setuid or setgid bit */
  allowSpecial?: boolean | null;
  /** Keep the changes at and below these paths held */
  exclude?: ReadonlyArray<string> | null;
  /** Overwrite what was changed on the host in the meantime */
  force?: boolean | null;
  /** Keep guarded changes held, and apply the rest */
  skipGuarded?: boolean | null;
}

/** A path whose change is held for review. */
export interface Change {
  /** Whether the host's file has changed too. */
  conflict: boolean;
  /** Why it only lands when that is allowed: `protected`, `special` or `too_deep`. */
  guard: string | null;
  kind: "added" | "modified" | "deleted";
  /** Relative to the project, unless it lies outside. */
  path: string;
}

/** A piece of output. */
export interface Chunk {
  data: Buffer;
  stream: "stdout" | "stderr";
}

/** How a command runs. */
export interface CommandOptions {
  /** The folder to start in, which may be relative to the usual one */
  cwd?: string | null;
  /** Variables on top of the sandbox's */
  env?: Record<string, string> | null;
  /** Send standard error to standard output */
  mergeOutput?: boolean | null;
  /** The seconds after which it is ended, in place of the sandbox's timeout */
  timeout?: number | null;
  /** NAME[:GROUP] to run as; any but the sandbox's own needs map_users */
  user?: string | null;
}

/** Something that the sandbox refused. */
export interface Denial {
  /** The flag that would allow it, or else the remedy in words. */
  hint: string;
  /** Whether it was guessed from the command's own error messages. */
  inferred: boolean;
  /** `read`, `write`, `connect`, `resolve` or `use`. More may be added. */
  kind: string;
  /** The path, the host and port, or in words what could not be used. */
  target: string;
}

/** A file, folder or link. */
export interface FileInfo {
  kind: "file" | "directory" | "symlink" | "other";
  /** Its permission bits. */
  mode: number;
  /** In seconds since 1970. */
  modified: number;
  /** Bytes that are not UTF-8 are replaced. */
  name: string;
  /** In bytes. */
  size: number;
}

/** Every option of `sbx run`, named and written as in a configuration file. */
export interface Options {
  /** Pin a name to an address */
  addHost?: ReadonlyArray<string | number> | string | number;
  /** Let a host be reached; `*.example.com` matches subdomains, `*` any public host, and ports default to 80 and 443 */
  allowHost?: ReadonlyArray<string | number> | string | number;
  /** Allow user namespaces inside, as browsers and other sandboxes need */
  allowNested?: boolean;
  /** Let only such requests reach a host; `*` is any method or one segment, and `**` any number */
  allowRequest?: ReadonlyArray<string | number> | string | number;
  /** Hold a connection that no rule allows, and ask at the terminal */
  ask?: boolean;
  /** Show a host path at another place, read-only unless `:rw` follows */
  bind?: ReadonlyArray<Record<string, unknown> | string> | Record<string, unknown> | string;
  /** Let a folder be read and written inside, and never change it on the host */
  cache?: ReadonlyArray<string> | string;
  /** Keep folders of the container in named volumes */
  cacheVolumes?: Record<string, unknown> | ReadonlyArray<string> | string;
  /** As --cow, with the changes held under this name and apart from all others */
  changes?: string;
  /** Take the container from a compose file (docker and podman) */
  compose?: string;
  /** Read this TOML or Visor YAML file in place of the project's sbx.toml, and trust it */
  config?: string | null;
  /** Hold writes to the project for review with `sbx diff` */
  cow?: boolean;
  /** Limit the CPU use of the whole tree, such as 1.5 */
  cpus?: number;
  /** Make an exception to the allowed hosts */
  denyHost?: ReadonlyArray<string | number> | string | number;
  /** Let one device be used */
  device?: ReadonlyArray<string> | string;
  /** End the run if its workspace, or what --cow holds, grows past this size */
  disk?: string | number;
  /** Build the container from a Dockerfile (docker and podman) */
  dockerfile?: string;
  /** Build the container from this Dockerfile */
  dockerfileInline?: string;
  /** The engines to try, in order, such as native, bwrap, landlock or docker [default: auto] */
  engine?: string | ReadonlyArray<string>;
  /** Set a variable; a name alone takes the caller's value */
  env?: Record<string, string | number | boolean> | ReadonlyArray<string> | string;
  /** Throw away what the run adds to caches, and show it only the host's */
  freshCaches?: boolean;
  /** Give gh and git a GitHub token from such a source */
  githubToken?: string;
  /** Make a path unreadable */
  hide?: ReadonlyArray<string> | string;
  /** Make whatever matches unreadable; a pattern without `/` matches at any depth */
  hideGlob?: ReadonlyArray<string> | string;
  /** Keep the private home under this name, for any project's runs that name it */
  home?: string;
  /** Let a port on the host's loopback be reached */
  hostPort?: ReadonlyArray<string | number> | string | number;
  /** Take the root from a stored image, or from a container image such as python:3.13 */
  image?: string;
  /** Use the instance that `sbx start` has started, and leave it running; it takes no other option */
  instance?: string | null;
  /** Allow all but writing to system folders (seatbelt) */
  lenient?: boolean;
  /** Give the image real users, on your subordinate ids, so that su, sudo and chown work */
  mapUsers?: boolean;
  /** Limit the size of any one file that is written */
  maxFileSize?: string | number;
  /** Limit what is kept of each stream of a command's output [default: 64m] */
  maxOutput?: string | number;
  /** Limit the memory of the whole tree, such as 512m */
  memory?: string | number;
  /** A private loopback only, or the host's network [default: off] */
  net?: "off" | "host";
  /** Ignore every configuration file */
  noConfig?: boolean | null;
  /** Do not expose detected toolchains and caches */
  noToolchains?: boolean;
  /** Pass the caller's variables that match */
  passEnv?: ReadonlyArray<string> | string;
  /** Limit the processes and threads of the whole tree */
  pids?: number;
  /** The project [default: the enclosing git work tree, else the current directory] */
  project?: string | null;
  /** Make a path read-only */
  protect?: ReadonlyArray<string> | string;
  /** Publish a port of the sandbox on the host's loopback */
  publish?: ReadonlyArray<string | number> | string | number;
  /** Let a host path be read */
  read?: ReadonlyArray<string> | string;
  /** Make the project unwritable */
  readOnly?: boolean;
  /** Use a named sandbox from the configuration */
  sandbox?: string | null;
  /** Set a variable from store:NAME, env:NAME, file:PATH or cmd:COMMAND */
  secret?: Record<string, string | number | boolean> | ReadonlyArray<string> | string;
  /** Keep that secret outside: the command gets a stand-in, and only this host the value */
  secretHost?: ReadonlyArray<string | number> | string | number;
  /** The compose service that runs the command */
  service?: string;
  /** Let one Unix socket be connected to */
  socket?: ReadonlyArray<string> | string;
  /** Let the SSH agent be used; the keys stay outside */
  sshAgent?: boolean;
  /** Refuse to run unless every guarantee is enforced */
  strict?: boolean;
  /** Use an empty folder as the project, and remove it at the end */
  temporary?: boolean | null;
  /** End the command after this long, such as 30s or 5m */
  timeout?: string | number;
  /** Limit each of /tmp, /var/tmp, /dev/shm and the private home */
  tmpSize?: string | number;
  /** Run as this user of the image [default: the image's own, else root] */
  user?: string;
  /** Accept that a guarantee may not be enforced */
  waive?: ReadonlyArray<string | number> | string | number;
  /** Where the project appears [default: host; with an image, /workspace] */
  workdir?: string;
  /** Use a named workspace as the project */
  workspace?: string | null;
  /** Let a host path be read and written */
  write?: ReadonlyArray<string> | string;
}

/** The keys of a configuration file. */
export interface PolicyOptions {
  /** Pin a name to an address */
  addHost?: ReadonlyArray<string | number> | string | number;
  /** Let a host be reached; `*.example.com` matches subdomains, `*` any public host, and ports default to 80 and 443 */
  allowHost?: ReadonlyArray<string | number> | string | number;
  /** Allow user namespaces inside, as browsers and other sandboxes need */
  allowNested?: boolean;
  /** Let only such requests reach a host; `*` is any method or one segment, and `**` any number */
  allowRequest?: ReadonlyArray<string | number> | string | number;
  /** Hold a connection that no rule allows, and ask at the terminal */
  ask?: boolean;
  /** Show a host path at another place, read-only unless `:rw` follows */
  bind?: ReadonlyArray<Record<string, unknown> | string> | Record<string, unknown> | string;
  /** Let a folder be read and written inside, and never change it on the host */
  cache?: ReadonlyArray<string> | string;
  /** Keep folders of the container in named volumes */
  cacheVolumes?: Record<string, unknown> | ReadonlyArray<string> | string;
  /** As --cow, with the changes held under this name and apart from all others */
  changes?: string;
  /** Take the container from a compose file (docker and podman) */
  compose?: string;
  /** Hold writes to the project for review with `sbx diff` */
  cow?: boolean;
  /** Limit the CPU use of the whole tree, such as 1.5 */
  cpus?: number;
  /** Make an exception to the allowed hosts */
  denyHost?: ReadonlyArray<string | number> | string | number;
  /** Let one device be used */
  device?: ReadonlyArray<string> | string;
  /** End the run if its workspace, or what --cow holds, grows past this size */
  disk?: string | number;
  /** Build the container from a Dockerfile (docker and podman) */
  dockerfile?: string;
  /** Build the container from this Dockerfile */
  dockerfileInline?: string;
  /** The engines to try, in order, such as native, bwrap, landlock or docker [default: auto] */
  engine?: string | ReadonlyArray<string>;
  /** Set a variable; a name alone takes the caller's value */
  env?: Record<string, string | number | boolean> | ReadonlyArray<string> | string;
  /** Throw away what the run adds to caches, and show it only the host's */
  freshCaches?: boolean;
  /** Give gh and git a GitHub token from such a source */
  githubToken?: string;
  /** Make a path unreadable */
  hide?: ReadonlyArray<string> | string;
  /** Make whatever matches unreadable; a pattern without `/` matches at any depth */
  hideGlob?: ReadonlyArray<string> | string;
  /** Keep the private home under this name, for any project's runs that name it */
  home?: string;
  /** Let a port on the host's loopback be reached */
  hostPort?: ReadonlyArray<string | number> | string | number;
  /** Take the root from a stored image, or from a container image such as python:3.13 */
  image?: string;
  /** Allow all but writing to system folders (seatbelt) */
  lenient?: boolean;
  /** Give the image real users, on your subordinate ids, so that su, sudo and chown work */
  mapUsers?: boolean;
  /** Limit the size of any one file that is written */
  maxFileSize?: string | number;
  /** Limit what is kept of each stream of a command's output [default: 64m] */
  maxOutput?: string | number;
  /** Limit the memory of the whole tree, such as 512m */
  memory?: string | number;
  /** A private loopback only, or the host's network [default: off] */
  net?: "off" | "host";
  /** Do not expose detected toolchains and caches */
  noToolchains?: boolean;
  /** Pass the caller's variables that match */
  passEnv?: ReadonlyArray<string> | string;
  /** Limit the processes and threads of the whole tree */
  pids?: number;
  /** Make a path read-only */
  protect?: ReadonlyArray<string> | string;
  /** Publish a port of the sandbox on the host's loopback */
  publish?: ReadonlyArray<string | number> | string | number;
  /** Let a host path be read */
  read?: ReadonlyArray<string> | string;
  /** Make the project unwritable */
  readOnly?: boolean;
  /** Set a variable from store:NAME, env:NAME, file:PATH or cmd:COMMAND */
  secret?: Record<string, string | number | boolean> | ReadonlyArray<string> | string;
  /** Keep that secret outside: the command gets a stand-in, and only this host the value */
  secretHost?: ReadonlyArray<string | number> | string | number;
  /** The compose service that runs the command */
  service?: string;
  /** Let one Unix socket be connected to */
  socket?: ReadonlyArray<string> | string;
  /** Let the SSH agent be used; the keys stay outside */
  sshAgent?: boolean;
  /** Refuse to run unless every guarantee is enforced */
  strict?: boolean;
  /** End the command after this long, such as 30s or 5m */
  timeout?: string | number;
  /** Limit each of /tmp, /var/tmp, /dev/shm and the private home */
  tmpSize?: string | number;
  /** Run as this user of the image [default: the image's own, else root] */
  user?: string;
  /** Accept that a guarantee may not be enforced */
  waive?: ReadonlyArray<string | number> | string | number;
  /** Where the project appears [default: host; with an image, /workspace] */
  workdir?: string;
  /** Let a host path be read and written */
  write?: ReadonlyArray<string> | string;
}

/** How well a guarantee is kept. */
export interface Rating {
  /** What stays open. */
  gap: string | null;
  level: "enforced" | "partial" | "delegated" | "none";
}

/** How a command ended. */
export interface RunResult {
  /** What the sandbox has refused since the last result. */
  denials: Array<Denial>;
  durationMs: number;
  /** How well each guarantee was kept. */
  enforcement: Record<string, Rating>;
  /** The code, 128 plus the signal, 124 for a timeout, 137 when out of memory or 122 when out of disk. */
  exitCode: number;
  /** For the status `signaled`. */
  signal: number | null;
  status: "exited" | "signaled" | "timed_out" | "out_of_memory" | "out_of_disk";
  stderr: Buffer;
  stdout: Buffer;
  /** Whether output was left out. */
  truncated: boolean;
  /** What the command used, where the engine can tell. */
  usage: Usage | null;
  /** What the user should know, and no earlier result has told. */
  warnings: Array<string>;
}

/** A sandbox that is open. */
export interface SandboxInfo {
  /** How well each guarantee is kept. Of a named instance, only results tell. */
  enforcement: Record<string, Rating>;
  engine: string;
  /** The project's path on the host. */
  project: string;
  /** Where it is inside. It is not known of a named instance. */
  workdir: string | null;
}

/** The size of a terminal. */
export interface TerminalSize {
  columns: number;
  rows: number;
}

/** What a command's tree used. */
export interface Usage {
  cpuMs: number;
  /** Of its largest process. */
  peakMemoryBytes: number;
}
