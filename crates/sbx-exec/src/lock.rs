//! Locking what threads share.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic in a caller's callback must not keep a sandbox from being cleaned up.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
