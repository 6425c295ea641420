#![doc = include_str!("../README.md")]

mod caches;
mod capture;
mod certificates;
mod child;
mod command;
mod context;
#[cfg(unix)]
mod denials;
#[cfg(unix)]
mod diagnosis;
mod engines;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(target_os = "linux")]
mod held_view;
mod host;
#[cfg_attr(not(all(unix, feature = "tls")), path = "https/off.rs")]
mod https;
#[cfg(unix)]
mod instance;
mod invocation;
mod left_out;
mod lock;
mod outcome;
mod planner;
mod python;
mod real_fs;
mod report;
mod rotation;
mod sandbox;
mod selection;
mod settings;
mod stall;
mod stdio;
#[cfg(unix)]
mod symptoms;
#[cfg(unix)]
mod unix;
mod variables;
#[cfg(windows)]
mod windows;

pub use child::{Child, Killer};
pub use command::Command;
pub use host::Caller;
#[cfg(unix)]
pub use instance::Instance;
pub use outcome::{Denial, HeldChange, Outcome, Status, Usage};
pub use report::error_to_json;
pub use sandbox::Sandbox;
pub use sbx_policy as policy;
pub use sbx_policy::{Engine, Error, ErrorKind, Network, Policy};
pub use stdio::Stdio;
#[cfg(unix)]
use unix as platform;
#[cfg(windows)]
use windows as platform;

use std::sync::atomic::{AtomicBool, Ordering};

static IS_OWN_HELPER: AtomicBool = AtomicBool::new(false);

/// Callers share these between threads, which a change of a private field must not prevent.
const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Sandbox, Command, Stdio, Child, Outcome, Error, policy::Plan)>();
    #[cfg(unix)]
    is_shareable::<Instance>();
};

/// Lets this program serve as its own helper. Call it first thing in `main`, before any thread.
///
/// In a process that was started as a helper, it does that work and does not return.
pub fn init() {
    #[cfg(unix)]
    sbx_launch::unix::run_if_helper();
    IS_OWN_HELPER.store(true, Ordering::Relaxed);
}

/// The exit status that the `sbx` program gives for `error`: 127, 126 or 125.
pub fn error_exit_code(error: &Error) -> i32 {
    match error.kind() {
        ErrorKind::NotFound => 127,
        ErrorKind::NotExecutable => 126,
        _ => 125,
    }
}

/// The error for a system call that has no more specific remedy.
fn os_error(action: &str, cause: impl Into<std::io::Error>) -> Error {
    let message = format!("cannot {action}: {}", cause.into());
    Error::new(
        ErrorKind::Setup,
        message,
        "check this host's limits on open files, processes, memory and disk",
    )
}
