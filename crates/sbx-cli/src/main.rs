//! The `sbx` program: parse, call, print.

mod commands;
mod observer;
mod options;
mod output;
#[cfg(all(test, target_os = "linux", feature = "mcp"))]
mod reference;
mod report_file;
#[cfg_attr(not(feature = "otlp"), path = "telemetry/off.rs")]
mod telemetry;
mod usage;

use std::ffi::OsString;

use clap::Parser;

fn main() {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    sbx_launch::unix::use_built_in_resolvers();
    sbx_exec::init();
    let args: Vec<OsString> = std::env::args_os().collect();
    let code = match commands::Command::try_parse_from(&args) {
        Ok(command) => telemetry::traced(&args, || {
            command.execute().unwrap_or_else(|error| output::fail(&error))
        }),
        Err(error) => usage::explain(&error, &args),
    };
    std::process::exit(code)
}
