//! Sending the libraries' `tracing` spans to an OpenTelemetry collector.
//!
//! Nothing here runs unless the `OTEL_*` variables ask for it, and no thread starts before a
//! command has ended, since a process with threads cannot be forked into the sandbox.

mod export;
mod message;
mod recorder;
mod settings;
mod visor;
mod wire;

use std::ffi::OsString;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use recorder::{Recorder, Subscriber};
use settings::{Parent, Settings};

use crate::output;

static RECORDER: OnceLock<Recorder> = OnceLock::new();

/// The subcommands that run something.
const TRACED: [&str; 6] = ["run", "shell", "steps", "exec", "code", "mcp"];

/// Does `work`, the subcommand that `args` name, and passes its exit status on.
pub(crate) fn traced(args: &[OsString], work: impl FnOnce() -> i32) -> i32 {
    let command = TRACED.into_iter().find(|name| args.get(1).is_some_and(|arg| arg == name));
    let Some(command) = command else { return work() };
    let variable = |name: &str| {
        let value = std::env::var(name).ok()?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    };
    let settings = match Settings::read(&variable) {
        Ok(Some(settings)) => settings,
        Ok(None) => return work(),
        Err(error) => {
            output::say(&format!("no trace is sent: {error}"));
            return work();
        }
    };
    let recorder =
        RECORDER.get_or_init(|| Recorder::new(settings, Parent::read(&variable), command));
    let _ = tracing::subscriber::set_global_default(Subscriber(recorder));
    let code = work();
    if let Err(error) = recorder.finish(code) {
        output::say(&error.to_string());
    }
    code
}

/// Gives spans, events and attributes the names that Visor's dashboards look for.
pub(crate) fn use_visor_names() {
    if let Some(recorder) = RECORDER.get() {
        recorder.is_visor.store(true, Ordering::Relaxed);
    }
}

/// The variables with which a command continues the trace.
pub(crate) fn variables() -> Vec<(&'static str, String)> {
    RECORDER.get().map(Recorder::variables).unwrap_or_default()
}
