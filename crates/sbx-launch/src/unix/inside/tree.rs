//! Reaching every process that a command has started.

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::unix::failure::Result;
use crate::unix::sys::process::{self, Change};

#[derive(Debug, Clone, Copy)]
pub(super) enum Tree {
    /// Every other process of this PID namespace, of which this is process 1.
    #[cfg(target_os = "linux")]
    Namespace,
    /// The descendants of this process.
    Descendants,
}

impl Tree {
    /// Makes orphans become this process's children, where the system can.
    pub(super) fn descendants() -> Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use crate::unix::failure::During;
            nix::sys::prctl::set_child_subreaper(true)
                .during(crate::unix::Step::Supervise, "adopt orphans")?;
        }
        Ok(Self::Descendants)
    }

    /// Signals the namespace, or else the process group of `command`.
    pub(super) fn signal(self, command: Pid, signal: Signal) {
        let _ = match self {
            #[cfg(target_os = "linux")]
            Self::Namespace if Pid::this().as_raw() == 1 => kill(Pid::from_raw(-1), signal),
            _ if command == Pid::this() => Ok(()),
            _ => killpg(command, signal),
        };
    }

    /// Kills every process, and returns when the last has gone.
    pub(super) fn kill(self, command: Pid) {
        loop {
            self.signal(command, Signal::SIGKILL);
            match process::wait(None, libc::WNOHANG) {
                Change::NoChildren => return,
                Change::Nothing => {}
                _ => continue,
            }
            // Only children are signalled: until they are reaped, their ids cannot be reused.
            if let Self::Descendants = self {
                let children = if cfg!(target_os = "linux") { children() } else { vec![command] };
                let reached =
                    children.iter().filter(|&&child| kill(child, Signal::SIGKILL).is_ok()).count();
                // What runs as another user, as under sudo, cannot be killed or waited for.
                if reached == 0 && !children.is_empty() {
                    return;
                }
                if children.is_empty() {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                    continue;
                }
            }
            process::wait(None, 0);
        }
    }
}

/// The children of this process, from `/proc`.
pub(super) fn children() -> Vec<Pid> {
    let me = Pid::this().to_string();
    let is_mine = |pid: &i32| {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
        // The name before the last bracket is the process's to choose.
        let fields = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        fields.split(|&byte| byte == b' ').nth(2) == Some(me.as_bytes())
    };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(is_mine)
        .map(Pid::from_raw)
        .collect()
}
