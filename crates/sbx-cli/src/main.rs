//! The `sbx` program: parse, call, print.

mod commands;
mod hints;
mod observer;
#[cfg(target_os = "linux")]
mod offer;
mod options;
mod output;
mod overview;
mod prompt;
#[cfg(all(test, target_os = "linux", feature = "mcp"))]
mod reference;
mod report_file;
#[cfg_attr(not(feature = "otlp"), path = "telemetry/off.rs")]
mod telemetry;
mod usage;

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches};

use commands::Command;

fn main() {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    sbx_launch::unix::use_built_in_resolvers();
    sbx_exec::init();
    let args: Vec<OsString> = std::env::args_os().collect();
    // It stays until the exit: its freed pages would be reused after init's fork, and each copied.
    let mut parser = Command::command();
    let matches = parser.try_get_matches_from_mut(&args);
    let code = match matches.and_then(|mut matches| Command::from_arg_matches_mut(&mut matches)) {
        Ok(command) => telemetry::traced(&args, || {
            command.execute().unwrap_or_else(|error| output::fail(&error))
        }),
        Err(error) => usage::explain(&error, &args),
    };
    std::process::exit(code)
}
