//! Locks and counters between threads.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// No lock here guards an invariant that a panic could break.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a thread with a small stack, since there may be many.
pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = std::thread::Builder::new().stack_size(256 * 1024);
    thread.spawn(work).map(drop).map_err(io::Error::other)
}

/// A count that can be waited on until it is zero.
#[derive(Default)]
pub(crate) struct WaitGroup(Mutex<usize>, Condvar);

/// One unit of a [`WaitGroup`], until dropped.
pub(crate) struct WaitGuard(Arc<WaitGroup>);

impl WaitGroup {
    pub(crate) fn enter(self: &Arc<Self>) -> WaitGuard {
        *lock(&self.0) += 1;
        WaitGuard(Arc::clone(self))
    }

    pub(crate) fn get(&self) -> usize {
        *lock(&self.0)
    }

    /// Returns the count that is left.
    pub(crate) fn wait_for_zero(&self, timeout: Duration) -> usize {
        drop(self.1.wait_timeout_while(lock(&self.0), timeout, |count| *count > 0));
        self.get()
    }
}

impl Drop for WaitGuard {
    fn drop(&mut self) {
        *lock(&self.0.0) -= 1;
        self.0.1.notify_all();
    }
}
