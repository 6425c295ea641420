//! Which cores a process runs on.

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

const THIS: Pid = Pid::from_raw(0);

/// Keeps `count` of the allowed cores, starting at the current one so that runs spread out.
pub(in crate::unix) fn keep(count: usize) -> nix::Result<()> {
    let (allowed, first, mut kept) = (sched_getaffinity(THIS)?, sched_getcpu()?, CpuSet::new());
    let cores =
        (first..CpuSet::count()).chain(0..first).filter(|&core| allowed.is_set(core) == Ok(true));
    cores.take(count).try_for_each(|core| kept.set(core))?;
    sched_setaffinity(THIS, &kept)
}

/// Moves a new child to another core, and leaves it free again. The scheduler tends to queue it
/// behind its parent, where it would do nothing until the parent waits.
pub(super) fn run_elsewhere(child: Pid) -> nix::Result<()> {
    let allowed = sched_getaffinity(THIS)?;
    let mut others = allowed;
    others.unset(sched_getcpu()?)?;
    sched_setaffinity(child, &others)?;
    sched_setaffinity(child, &allowed)
}
