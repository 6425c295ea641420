//! Changing the host's files as init will find them, in the launcher's own mount namespace.

use std::os::fd::BorrowedFd;

use nix::unistd::Pid;

use super::shared_layers::Membership;
use super::{layers, mount_points, mounts, namespaces};
use crate::setup::Underlay;
use crate::unix::failure::Result;
use crate::unix::sys::process;

/// Makes `underlay`, starts init with the lock that it must hold, and waits for it. Without
/// `has_user_namespaces` none is made unless a layer needs it: a setuid bubblewrap does without.
pub(in crate::unix) fn run_over(
    underlay: Option<&Underlay>,
    has_user_namespaces: bool,
    start_init: impl FnOnce(Option<BorrowedFd<'_>>) -> Result<Pid>,
) -> Result<()> {
    let wait = |init| _ = process::wait(Some(init), 0);
    let Some(Underlay { layers, lock_dir, mount_points, subordinate_ids }) = underlay else {
        return start_init(None).map(wait);
    };
    let start = |lock| {
        layers::put_in_place(layers)?;
        mounts::with_exact_modes(|| mount_points.iter().try_for_each(mount_points::prepare))?;
        start_init(lock)
    };
    let Some(dir) = lock_dir else {
        // It also lets mount points be made in folders that a sandbox has closed.
        if has_user_namespaces || !layers.is_empty() {
            namespaces::enter_own(subordinate_ids.as_ref())?;
        }
        return start(None).map(wait);
    };
    let membership = Membership::join(dir.as_ref(), subordinate_ids.as_ref())?;
    let ran = membership.mount(layers, || start(Some(membership.in_use()))).map(wait);
    membership.leave();
    ran
}
