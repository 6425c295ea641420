//! Linux's confinement: namespaces, mounts, Landlock and seccomp.

#[cfg(target_env = "gnu")]
pub(super) mod bare_main;
pub(super) mod bwrap;
pub(super) mod cores;
pub(super) mod guards;
pub(crate) mod landlock;
mod layers;
mod loader;
pub(super) mod mend;
mod mount_points;
mod mounts;
pub(super) mod namespaces;
mod privileges;
mod seccomp;
mod stage;

use std::os::fd::{AsFd, OwnedFd};

use namespaces::{Briefing, Init};
use nix::unistd::Pid;

use super::entry::{detach, report, serve_on_host};
use super::failure::{During, Result};
use super::spec::{Groundwork, Isolation, Setup, Syscalls};
use super::sys::process::{self, SingleThreaded};
use super::{Channel, Step};

/// Starts init, and stays until it has gone.
pub(super) fn launch(
    setup: &Setup,
    channel: &Channel,
    diagnostics: Option<OwnedFd>,
    single: SingleThreaded,
) -> Result<()> {
    let diagnostics =
        diagnostics.map_or_else(|| std::io::stderr().as_fd().try_clone_to_owned(), Ok);
    let diagnostics = diagnostics.during(Step::Supervise, "keep standard error")?;
    detach(&[channel.as_fd(), diagnostics.as_fd()])?;
    if let Isolation::Bwrap(bwrap) = &setup.isolation {
        return bwrap::run_over_layers(bwrap, setup, channel, diagnostics);
    }
    drop(diagnostics);
    let init = match setup.isolation {
        Isolation::Namespaces(namespaces, _) => {
            let init = Init { namespaces, syscalls: setup.syscalls, channel };
            match &setup.meeting_point {
                Some(dir) => return stage::run_init(init, dir.as_ref(), Some(setup), single),
                None => init.spawn(Briefing::Known(setup), single)?,
            }
        }
        _ => namespaces::spawn_over_host_files(setup, channel, single)?,
    };
    process::wait(Some(init), 0);
    Ok(())
}

/// Starts an init that lays the groundwork, and is then sent its set-up. On a stage, the process
/// that this gives is init's parent.
pub(super) fn begin(
    groundwork: &Groundwork,
    channel: &Channel,
    single: SingleThreaded,
) -> Result<Pid> {
    let syscalls = Some(groundwork.syscalls);
    let init = groundwork.namespaces.map(|namespaces| Init { namespaces, syscalls, channel });
    let fork = |work: &dyn Fn(SingleThreaded) -> Result<()>| {
        let child = |single| report(channel, || work(single));
        single.fork(0, child).during(Step::Supervise, "start a process")
    };
    let first = match (init, &groundwork.meeting_point) {
        (None, _) => fork(&|single| serve_on_host(syscalls, None, channel, single)),
        (Some(init), None) => init.spawn(Briefing::FromOwner, single),
        (Some(init), Some(dir)) => fork(&|single| {
            detach(&[channel.as_fd()])?;
            stage::run_init(init, dir.as_ref(), None, single)
        }),
    }?;
    let _ = cores::run_elsewhere(first);
    Ok(first)
}

/// Locks down an init that has no namespaces.
pub(super) fn lock_down_on_host(syscalls: Option<Syscalls>) -> Result<()> {
    privileges::conceal()?;
    if let Some(syscalls) = syscalls {
        privileges::drop_all()?;
        seccomp::install(syscalls)?;
    }
    Ok(())
}
