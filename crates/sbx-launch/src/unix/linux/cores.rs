//! Which cores a process runs on.

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use crate::unix::failure::{During, Result, Step};

const THIS: Pid = Pid::from_raw(0);

pub(in crate::unix) fn pin(count: Option<usize>) -> Result<()> {
    count.map_or(Ok(()), keep).during(Step::Supervise, "pin the sandbox to its cores")
}

/// Keeps `count` of the allowed cores, starting at the current one so that runs spread out.
fn keep(count: usize) -> nix::Result<()> {
    let (allowed, first, mut kept) = (sched_getaffinity(THIS)?, sched_getcpu()?, CpuSet::new());
    let cores =
        (first..CpuSet::count()).chain(0..first).filter(|&core| allowed.is_set(core) == Ok(true));
    cores.take(count).try_for_each(|core| kept.set(core))?;
    sched_setaffinity(THIS, &kept)
}
