// Between JavaScript's values and the protocol's.

import type { RunResult } from "./types.js";

/** The most data in one call. */
export const PIECE = 8 << 20;

/** The keys of these are names of the user's or of guarantees, not of fields. */
const TABLES = new Set(["env", "secret", "enforcement"]);

function renamed(value: unknown, rename: (key: string) => string): unknown {
  if (Array.isArray(value)) return value.map((item) => renamed(item, rename));
  if (value instanceof Uint8Array) return toBuffer(value).toString();
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value);
  return Object.fromEntries(
    entries.map(([key, item]) => [rename(key), TABLES.has(key) ? item : renamed(item, rename)]),
  );
}

export function toWire(value: object): unknown {
  return renamed(value, (key) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`));
}

export function fromWire(value: unknown): unknown {
  return renamed(value, (key) => key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()));
}

export function toBuffer(data: string | Uint8Array): Buffer {
  if (typeof data === "string") return Buffer.from(data);
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
}

/** A result whose bytes are still base64. */
export type Encoded<T> = { [Key in keyof T]: T[Key] extends Buffer ? string : T[Key] };

export function encode(data: string | Uint8Array): string {
  return toBuffer(data).toString("base64");
}

export function decode(base64: string): Buffer {
  return Buffer.from(base64, "base64");
}

export function decodeResult(result: Encoded<RunResult>): RunResult {
  return { ...result, stdout: decode(result.stdout), stderr: decode(result.stderr) };
}

export type Source = string | Uint8Array | AsyncIterable<string | Uint8Array>;

/** `source` in pieces of `PIECE` bytes. The last is shorter, and may be empty. */
export async function* pieces(source: Source): AsyncGenerator<Buffer> {
  let held: Buffer[] = [];
  let size = 0;
  const isWhole = typeof source === "string" || source instanceof Uint8Array;
  for await (const chunk of isWhole ? [source] : source) {
    let rest = toBuffer(chunk);
    while (size + rest.length >= PIECE) {
      yield Buffer.concat([...held, rest], PIECE);
      [rest, held, size] = [rest.subarray(PIECE - size), [], 0];
    }
    // The source may use its buffer again.
    held.push(Buffer.from(rest));
    size += rest.length;
  }
  yield Buffer.concat(held);
}
