//! Which cores a process runs on.

use std::os::unix::thread::JoinHandleExt;
use std::ptr;
use std::thread::JoinHandle;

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

/// The allowed cores without the current one, and with it.
fn others_and_all() -> nix::Result<[CpuSet; 2]> {
    let all = sched_getaffinity(THIS)?;
    let mut others = all;
    others.unset(sched_getcpu()?).map(|()| [others, all])
}

/// Moves a new child to another core, and leaves it free again. The scheduler tends to queue it
/// behind its parent, where it would do nothing until the parent waits.
pub(super) fn run_elsewhere(child: Pid) -> nix::Result<()> {
    others_and_all()?.iter().try_for_each(|cores| sched_setaffinity(child, cores))
}

/// Does `work`, and keeps `thread` off this core meanwhile, for the same reason.
pub(super) fn apart_from<T, R>(thread: &JoinHandle<T>, work: impl FnOnce() -> R) -> R {
    let Ok([others, all]) = others_and_all() else { return work() };
    // SAFETY: a thread that has a handle has not been joined, and CpuSet is a bare cpu_set_t.
    let allow = |cores: &CpuSet| unsafe {
        libc::pthread_setaffinity_np(
            thread.as_pthread_t() as _,
            size_of::<CpuSet>(),
            ptr::from_ref(cores).cast(),
        )
    };
    allow(&others);
    let result = work();
    allow(&all);
    result
}
