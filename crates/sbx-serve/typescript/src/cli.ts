#!/usr/bin/env node
// The `sbx` command.

import { spawn } from "node:child_process";
import { constants } from "node:os";

import { findProgram } from "./server.js";

const program = findProgram();
// The search would find this script again.
if (program === "sbx") throw new Error("this package has no sbx for this platform; set SBX_BINARY");
const sbx = spawn(program, process.argv.slice(2), { stdio: "inherit" });
for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"] as const)
  process.on(signal, () => sbx.kill(signal));
sbx.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
