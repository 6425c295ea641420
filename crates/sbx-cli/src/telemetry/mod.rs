//! Which subcommands are traced.

use std::ffi::OsString;
use std::sync::OnceLock;

use sbx_telemetry::Trace;

use crate::output;

static TRACE: OnceLock<Trace> = OnceLock::new();

/// The subcommands that are traced.
const TRACED: [&str; 6] = ["run", "shell", "steps", "exec", "code", "mcp"];

/// Does `work`, the subcommand that `args` name, and passes its exit status on.
pub(crate) fn traced(args: &[OsString], work: impl FnOnce() -> i32) -> i32 {
    let command = TRACED.into_iter().find(|name| args.get(1).is_some_and(|arg| arg == name));
    let started = command.map_or(Ok(None), Trace::start).unwrap_or_else(|error| {
        output::say(&format!("no trace is sent: {error}"));
        None
    });
    let Some(trace) = started else { return work() };
    let trace = TRACE.get_or_init(|| trace);
    let code = work();
    if let Err(error) = trace.finish(code) {
        output::say(&error.to_string());
    }
    code
}

pub(crate) fn use_visor_names() {
    TRACE.get().inspect(|trace| trace.use_visor_names());
}

pub(crate) fn variables() -> Vec<(&'static str, String)> {
    TRACE.get().map(Trace::variables).unwrap_or_default()
}
