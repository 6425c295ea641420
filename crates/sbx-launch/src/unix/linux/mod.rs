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

use std::os::fd::{AsFd, OwnedFd};

use namespaces::Init;
use nix::unistd::Pid;

use super::entry::{await_setup, detach, report};
use super::failure::{During, Result};
use super::spec::{Groundwork, Isolation, Setup, Syscalls};
use super::sys::process::{self, SingleThreaded};
use super::{Channel, Step, inside};

/// Prepares layers and mount points, starts init, and holds the layers until init has gone.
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

    let mut stage = layers::Stage::enter(&setup.layers)?;
    setup.mount_points.iter().try_for_each(mount_points::prepare)?;
    let init = match &setup.isolation {
        Isolation::Processes => namespaces::spawn_over_host_files(setup, channel, single)?,
        Isolation::Namespaces(namespaces, _) => {
            let init = Init { namespaces: *namespaces, syscalls: setup.syscalls, channel };
            init.spawn(Some(setup), stage.in_use(), single)?
        }
        Isolation::Bwrap(bwrap) => {
            bwrap::spawn(bwrap, "/proc/self/exe".as_ref(), channel, &diagnostics, stage.in_use())?
        }
        Isolation::None => return Ok(()),
    };
    drop(diagnostics);
    let opened = stage.open_to_others();
    process::wait(Some(init), 0);
    stage.leave();
    opened
}

/// Starts an init that lays the groundwork, and is then sent its set-up.
pub(super) fn begin(
    Groundwork { namespaces, syscalls }: Groundwork,
    channel: &Channel,
    single: SingleThreaded,
) -> Result<Pid> {
    let on_host = |single| {
        report(channel, || {
            detach(&[channel.as_fd()])?;
            lock_down_on_host(Some(syscalls))?;
            inside::run_on_host(&await_setup(channel)?, channel, single)
        });
    };
    let init = match namespaces {
        Some(namespaces) => {
            Init { namespaces, syscalls: Some(syscalls), channel }.spawn(None, None, single)?
        }
        None => single.fork(0, on_host).during(Step::Supervise, "start a process")?,
    };
    let _ = cores::run_elsewhere(init);
    Ok(init)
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
