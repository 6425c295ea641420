//! The `sbx` program: parse, call, print.

mod assemble;
mod commands;
mod context;
mod options;
mod output;
mod report_file;
#[cfg_attr(not(unix), path = "storage/unsupported.rs")]
mod storage;
mod usage;

use std::ffi::OsString;

fn main() {
    sbx_exec::init();
    let args: Vec<OsString> = std::env::args_os().collect();
    let code = match commands::parse(&args) {
        Ok(command) => command.execute().unwrap_or_else(|error| output::fail(&error)),
        Err(error) => usage::explain(&error, &args),
    };
    std::process::exit(code)
}
