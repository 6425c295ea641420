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
    pub(super) fn adopt() -> Result<Self> {
        #[cfg(target_os = "linux")]
        {
            use crate::unix::failure::{During, Step};
            if Pid::this().as_raw() == 1 {
                return Ok(Self::Namespace);
            }
            nix::sys::prctl::set_child_subreaper(true).during(Step::Supervise, "adopt orphans")?;
        }
        Ok(Self::Descendants)
    }

    /// Signals the namespace, or else the process group of `command`.
    pub(super) fn signal(self, command: Pid, signal: Signal) {
        let _ = match self {
            #[cfg(target_os = "linux")]
            Self::Namespace => kill(Pid::from_raw(-1), signal),
            _ if command == Pid::this() => Ok(()),
            _ => killpg(command, signal),
        };
    }

    /// Kills every process, and returns when the last has gone.
    pub(super) fn kill(self, command: Pid) {
        loop {
            self.signal(command, Signal::SIGKILL);
            #[cfg(target_os = "macos")]
            kill_session();
            match process::wait(None, libc::WNOHANG) {
                Change::NoChildren => return,
                Change::Nothing => {}
                _ => continue,
            }
            // Only children are signalled: until they are reaped, their ids cannot be reused.
            if matches!(self, Self::Descendants) {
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

/// macOS adopts no orphans, and a shell with job control gives each job a group of its own.
#[cfg(target_os = "macos")]
fn kill_session() {
    let mut pids: Vec<libc::pid_t> = vec![0; 1 << 16];
    // SAFETY: the call writes no more than the given number of bytes.
    unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as _) };
    for pid in pids.into_iter().filter(|&pid| pid > 0).map(Pid::from_raw) {
        if pid != Pid::this() && nix::unistd::getsid(Some(pid)) == Ok(Pid::this()) {
            let _ = kill(pid, Signal::SIGKILL);
        }
    }
}

/// The children of this process, which has one thread.
pub(super) fn children() -> Vec<Pid> {
    // Not every kernel has this list. The search takes time with every process of the host, and
    // misses those that `hidepid` conceals.
    if let Ok(listed) = std::fs::read_to_string("/proc/thread-self/children") {
        return listed.split_whitespace().flat_map(str::parse).map(Pid::from_raw).collect();
    }
    // Listed first, so that one free descriptor is enough.
    let mut all: Vec<_> = process::all().collect();
    all.retain(|pid| process::parent_of(*pid) == Some(Pid::this()));
    all
}
