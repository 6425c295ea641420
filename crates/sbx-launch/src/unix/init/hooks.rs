//! The programs that init runs beside the command.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::SigSet;

use crate::job::{Ending, Exit};
use crate::setup::Hook;

pub(super) fn command(hook: &Hook) -> Command {
    let mut command = Command::new(&hook.program);
    command.args(&hook.args).env_clear().envs(hook.env.iter().cloned());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: the closure only calls sigprocmask, which is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    command
}

pub(super) fn clean_up(hooks: &[Hook], exit: Option<&Exit>) {
    for hook in hooks {
        let mut command = command(hook);
        if let Some(Exit { ending: Ending::Code(code), timed_out: false, .. }) = exit {
            command.env("SBX_EXIT_CODE", code.to_string());
        }
        let _ = command.status();
    }
}
