export { SandboxError } from "./errors.js";
export { Process } from "./process.js";
export { Sandbox, createWorkspace, removeWorkspace } from "./sandbox.js";
export type { Callbacks, Command, FileOptions } from "./sandbox.js";
export type * from "./types.js";
