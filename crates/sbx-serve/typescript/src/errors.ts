import { constants } from "node:os";

/** A refusal or a failure. An error about a file is a `NodeJS.ErrnoException` instead. */
export class SandboxError extends Error {
  override name = "SandboxError";

  constructor(
    /** As in `sbx run --json`, or `user`, `closed` or `lost`. */
    readonly kind: string,
    cause: string,
    /** The remedy. */
    readonly hint: string,
  ) {
    super(`${cause}; ${hint}`);
  }
}

export interface WireError {
  message: string;
  data: { kind: string; hint: string; errno: string | null; path: string | null };
}

const CODES: Record<string, string> = { not_found: "ENOENT", not_executable: "EACCES" };

export function toError({ message, data: { kind, hint, errno, path } }: WireError): Error {
  const code = errno ?? CODES[kind];
  if (code === undefined) return new SandboxError(kind, message, hint);
  const detail = path === null ? `; ${hint}` : `, ${JSON.stringify(path)}`;
  return Object.assign(new Error(`${code}: ${message}${detail}`), {
    code,
    errno: -constants.errno[code as keyof typeof constants.errno],
    path: path ?? undefined,
  });
}
