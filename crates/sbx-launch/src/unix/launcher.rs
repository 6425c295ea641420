//! From a [`Start`] to a running init.
//!
//! The launcher is a new process that makes the underlay, starts init and waits for it. Where init
//! is an ordinary process, the launcher becomes it. Where the owner can start init in one step,
//! there is no launcher.

use std::os::fd::BorrowedFd;

use nix::unistd::Pid;

use super::failure::{During, Failure, Result, Step};
use super::helper::{Role, Spawner, detached};
use super::init;
#[cfg(target_os = "linux")]
use super::linux::{bwrap, namespaces, underlay};
use super::message::{Request, ToInit, ToOwner};
use super::sys::process::SingleThreaded;
use crate::setup::{Isolation, Start};

/// Starts the owner's child. What fails before init can speak writes to `diagnostics`.
pub(super) fn spawn(
    start: &Start,
    spawner: &Spawner,
    (near, owner): (&ToInit, ToOwner),
    diagnostics: BorrowedFd<'_>,
) -> Result<Pid> {
    match (&start.isolation, spawner.forkable()) {
        #[cfg(target_os = "linux")]
        (Isolation::Bwrap(options), _) if start.underlay.is_none() => {
            bwrap::spawn(options, &spawner.helper, &owner, diagnostics, None)
        }
        #[cfg(target_os = "linux")]
        (Isolation::Namespaces(wanted), Some(single)) if start.underlay.is_none() => {
            namespaces::spawn((*wanted, None), &owner, None, single, init::run)
        }
        (_, Some(single)) => {
            let launch = |single| {
                detached(&owner, &[diagnostics], || run(start, &owner, diagnostics, single));
            };
            single.fork(0, launch).during(Step::Supervise, "start a process")
        }
        (_, None) => {
            let stderr = diagnostics.try_clone_to_owned().during(Step::Supervise, "open a pipe")?;
            let pid = spawner.spawn(Role::Launch, owner.into(), stderr.into())?;
            // If it has failed already, the next event says why.
            near.send_or_hang_up(&Request::Start(start.clone().into()));
            Ok(pid)
        }
    }
}

/// Is the launcher, and returns when the sandbox is over.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(super) fn run(
    Start { underlay, isolation }: &Start,
    owner: &ToOwner,
    diagnostics: BorrowedFd<'_>,
    single: SingleThreaded,
) -> Result<()> {
    match isolation {
        Isolation::None if underlay.is_none() => init::run(owner, single),
        #[cfg(target_os = "linux")]
        Isolation::Namespaces(wanted) => underlay::run_over(underlay.as_ref(), true, |lock| {
            let ids = underlay.as_ref().and_then(|it| it.subordinate_ids.as_ref());
            namespaces::spawn((*wanted, ids), owner, lock, single, init::run)
        }),
        #[cfg(target_os = "linux")]
        Isolation::Bwrap(options) => underlay::run_over(underlay.as_ref(), false, |lock| {
            bwrap::spawn(options, "/proc/self/exe".as_ref(), owner, diagnostics, lock)
        }),
        _ => Err(Failure::new(Step::Namespaces, "start init", "it needs Linux's namespaces")),
    }
}
