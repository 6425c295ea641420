//! The first process of a sandbox: a fork of the owner, or a helper program started afresh.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::unistd::Pid;

use super::failure::{During, Result};
use super::spec::{Isolation, Setup, Syscalls};
use super::sys::process::{SingleThreaded, exit};
use super::sys::{fds, signals};
use super::{Channel, Event, Failure, Step, inside};

/// The first argument of a helper. It names the protocol, so that two versions never talk.
pub(super) const MARKER: &str = concat!("__sbx-helper-", env!("CARGO_PKG_VERSION"));

/// The second argument of a helper.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) enum Role {
    /// Set the sandbox up.
    Launch,
    /// Be init, in a sandbox that bubblewrap has set up.
    Init,
    /// Put guards back.
    Mend,
}

impl Role {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Init => "init",
            Self::Mend => "mend",
        }
    }
}

/// How new processes come about.
#[derive(Debug, Clone)]
pub struct Spawner {
    /// A program that calls [`run_if_helper`] first thing.
    pub helper: PathBuf,
    /// Whether this process may be forked instead, while it has a single thread.
    pub may_fork: bool,
}

impl Spawner {
    pub(super) fn forkable(&self) -> Option<SingleThreaded> {
        self.may_fork.then(SingleThreaded::check).flatten()
    }

    /// Starts the helper, with `channel` as its standard input.
    pub(super) fn spawn(&self, role: Role, channel: Channel, diagnostics: Stdio) -> Result<Pid> {
        let mut helper = Command::new(&self.helper);
        helper.args([MARKER, role.as_str()]).env_clear();
        helper.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        helper.stdin(OwnedFd::from(channel)).stdout(Stdio::null()).stderr(diagnostics);
        let child = helper.spawn().during_on(Step::Helper, "start the helper", &self.helper)?;
        Ok(Pid::from_raw(child.id() as i32))
    }
}

/// If this process was started as a helper, does that work and never returns.
///
/// It must be called before any thread is started.
pub fn run_if_helper() {
    let mut args = std::env::args_os().skip(1);
    if args.next().is_none_or(|marker| marker != MARKER) {
        return;
    }
    let role = args.next().unwrap_or_default();
    let Ok(channel) = io::stdin().as_fd().try_clone_to_owned().map(Channel::from) else { exit(1) };
    #[cfg(target_os = "linux")]
    let single = SingleThreaded::check();
    // SAFETY: there is no way to ask here, so this rests on the documented rule for callers.
    #[cfg(not(target_os = "linux"))]
    let single = Some(unsafe { SingleThreaded::assume() });
    report(&channel, || {
        let single = single.ok_or_else(|| {
            Failure::new(
                Step::Helper,
                "act as the helper",
                "it has started a thread, or /proc is missing",
            )
        })?;
        #[cfg(target_os = "linux")]
        if role == Role::Mend.as_str() {
            return super::linux::mend::serve(&channel);
        }
        let setup = await_setup(&channel)?;
        #[cfg(target_os = "linux")]
        if role == Role::Init.as_str() {
            return super::linux::bwrap::be_init(&setup, &channel, single);
        }
        let _ = role;
        launch(&setup, &channel, None, single)
    });
    exit(0)
}

pub(super) fn await_setup(channel: &Channel) -> Result<Setup> {
    let received = channel.receive().during(Step::Helper, "read the set-up")?;
    received.map(|(setup, _)| setup).ok_or_else(Failure::silence)
}

/// Runs `work`, and tells the owner if it fails.
pub(super) fn report(channel: &Channel, work: impl FnOnce() -> Result<()>) {
    if let Err(failure) = work() {
        let _ = channel.send(&Event::Failed(failure), &[]);
    }
}

/// Leaves the owner's session, signal handlers and descriptors behind. The process must be new,
/// and must end with [`exit`].
pub(super) fn detach(kept: &[BorrowedFd<'_>]) -> Result<()> {
    signals::reset_and_block().during(Step::Supervise, "reset signals")?;
    nix::unistd::setsid().during(Step::Supervise, "start a session")?;
    // SAFETY: every caller is a new process that never returns to the owners of other descriptors.
    unsafe { fds::keep_only(kept) }.during(Step::Supervise, "close inherited descriptors")
}

/// Makes a new process the init of a sandbox without namespaces. Without `known`, it is sent its
/// set-up once it is locked down.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(super) fn serve_on_host(
    syscalls: Option<Syscalls>,
    known: Option<&Setup>,
    channel: &Channel,
    single: SingleThreaded,
) -> Result<()> {
    detach(&[channel.as_fd()])?;
    #[cfg(target_os = "linux")]
    super::linux::lock_down_on_host(syscalls)?;
    inside::run_on_host(&known.cloned().map_or_else(|| await_setup(channel), Ok)?, channel, single)
}

/// Sets the sandbox up from a new process, and returns when it is over.
pub(super) fn launch(
    setup: &Setup,
    channel: &Channel,
    diagnostics: Option<OwnedFd>,
    single: SingleThreaded,
) -> Result<()> {
    if let Isolation::None = setup.isolation {
        // Now, since `detach` would close it under its owner.
        drop(diagnostics);
        return serve_on_host(setup.syscalls, Some(setup), channel, single);
    }
    #[cfg(target_os = "linux")]
    return super::linux::launch(setup, channel, diagnostics, single);
    #[cfg(not(target_os = "linux"))]
    {
        drop(diagnostics);
        Err(Failure::new(Step::Namespaces, "create namespaces", "this is not Linux"))
    }
}
