//! Waiting that outlives a panic, and threads that may fail to start.

use std::sync::{Condvar, MutexGuard, PoisonError};

use super::fault::Fault;

pub(super) fn wait_until<'a, T>(
    changed: &Condvar,
    guard: MutexGuard<'a, T>,
    is_ready: impl Fn(&T) -> bool,
) -> MutexGuard<'a, T> {
    changed.wait_while(guard, |it| !is_ready(it)).unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn in_thread(work: impl FnOnce() + Send + 'static) -> Result<(), Fault> {
    let started = std::thread::Builder::new().name("sbx".into()).spawn(work);
    started.map(drop).map_err(|cause| Fault::system("start a thread", cause))
}
