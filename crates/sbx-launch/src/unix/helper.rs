//! How sbx's own processes come about: as a fork of the owner, or as a program started afresh.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::unistd::Pid;

use super::failure::{During, Result, Step};
use super::message::{Event, ToOwner};
use super::sys::process::SingleThreaded;
use super::sys::{fds, signals};

/// The first argument of a helper. It names the protocol, so that two versions never talk.
pub(super) const MARKER: &str = concat!("__sbx-helper-2-", env!("CARGO_PKG_VERSION"));

/// The second argument of a helper.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Start init.
    Launch,
    /// Be init, in a sandbox that bubblewrap has set up.
    Init,
    /// Put guards back.
    Restore,
}

impl Role {
    pub(super) const ALL: [Self; 3] = [Self::Launch, Self::Init, Self::Restore];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Init => "init",
            Self::Restore => "restore",
        }
    }
}

/// How new processes come about.
#[derive(Debug, Clone)]
pub struct Spawner {
    /// A program that calls [`run_if_helper`](crate::unix::run_if_helper) first thing.
    pub helper: PathBuf,
    /// Whether this process may be forked instead, while it has a single thread.
    pub may_fork: bool,
}

impl Spawner {
    pub(super) fn forkable(&self) -> Option<SingleThreaded> {
        self.may_fork.then(SingleThreaded::check).flatten()
    }

    /// Starts the helper, with `channel` as its standard input.
    pub(super) fn spawn(&self, role: Role, channel: OwnedFd, diagnostics: Stdio) -> Result<Pid> {
        let mut helper = Command::new(&self.helper);
        helper.args([MARKER, role.as_str()]).env_clear();
        helper.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        helper.stdin(channel).stdout(Stdio::null()).stderr(diagnostics);
        let child = helper.spawn().during_on(Step::Helper, "start the helper", &self.helper)?;
        Ok(Pid::from_raw(child.id() as i32))
    }
}

/// Is the whole life of a new process: leaves its parent's session, signal handlers and
/// descriptors behind, but for `kept`, does `work`, and tells the owner if that fails.
pub(super) fn detached(
    owner: &ToOwner,
    kept: &[BorrowedFd<'_>],
    work: impl FnOnce() -> Result<()>,
) {
    let detach = || {
        signals::reset_and_block().during(Step::Supervise, "reset signals")?;
        nix::unistd::setsid().during(Step::Supervise, "start a session")?;
        // SAFETY: every caller is a new process that exits when this function returns.
        unsafe { fds::keep_only(&[kept, &[owner.as_fd()]].concat()) }
            .during(Step::Supervise, "close inherited descriptors")
    };
    if let Err(failure) = detach().and_then(|()| work()) {
        let _ = owner.send(&Event::Failed(failure), &[]);
    }
}
