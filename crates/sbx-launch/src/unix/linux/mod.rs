//! Linux's confinement: namespaces, mounts, Landlock and seccomp.

pub(super) mod bwrap;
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

use super::entry::detach;
use super::failure::{During, Result};
use super::spec::{Isolation, Setup};
use super::sys::process::{self, SingleThreaded};
use super::{Channel, Step};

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
        Isolation::Namespaces(namespaces) => {
            namespaces::spawn(setup, namespaces, channel, stage.in_use(), single)?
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

/// Locks down an init that has no namespaces.
pub(super) fn lock_down_on_host(setup: &Setup) -> Result<()> {
    privileges::conceal()?;
    if let Some(syscalls) = setup.syscalls {
        privileges::drop_all()?;
        seccomp::install(syscalls)?;
    }
    Ok(())
}
