//! Which cores a process runs on.

use std::os::unix::thread::JoinHandleExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, ptr, thread};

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

/// Gives `child` this process's cores. It has fewer if it began while this one was being moved.
pub(super) fn pass_on(child: Pid) -> nix::Result<()> {
    sched_setaffinity(child, &sched_getaffinity(THIS)?)
}

/// Does `work` while a new thread does `other`, kept off this core for the same reason.
pub(super) fn side_by_side<A, B: Send + 'static>(
    work: impl FnOnce() -> A,
    other: impl FnOnce() -> B + Send + 'static,
) -> io::Result<(A, thread::Result<B>)> {
    let has_ended = Arc::new(Mutex::new(false));
    let ending = Arc::clone(&has_ended);
    let thread = thread::Builder::new().spawn(move || {
        let done = other();
        *ending.lock().unwrap_or_else(PoisonError::into_inner) = true;
        done
    })?;
    let Ok([others, all]) = others_and_all() else { return Ok((work(), thread.join())) };
    let allow = |cores: &CpuSet| {
        // libc takes a thread that has ended for the calling one, whose cores the command gets.
        let has_ended = has_ended.lock().unwrap_or_else(PoisonError::into_inner);
        if !*has_ended {
            let (id, cores) = (thread.as_pthread_t() as _, ptr::from_ref(cores).cast());
            // SAFETY: the thread has not been joined, and CpuSet is a bare cpu_set_t.
            unsafe { libc::pthread_setaffinity_np(id, size_of::<CpuSet>(), cores) };
        }
    };
    allow(&others);
    let done = work();
    allow(&all);
    Ok((done, thread.join()))
}
