//! Advisory locks. The kernel releases them when their holder dies.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn shared(path: &Path) -> io::Result<Self> {
        Self::take(path, File::lock_shared)
    }

    pub(crate) fn exclusive(path: &Path) -> io::Result<Self> {
        Self::take(path, File::lock)
    }

    /// Fails with `WouldBlock` if anyone holds the lock.
    pub(crate) fn try_exclusive(path: &Path) -> io::Result<Self> {
        Self::take(path, |file| file.try_lock().map_err(TryLockError::into))
    }

    fn take(path: &Path, lock: fn(&File) -> io::Result<()>) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600);
        loop {
            let file = options.open(path)?;
            lock(&file)?;
            // The workspace may have been removed, and even created again, during the wait.
            let (held, named) = (file.metadata()?, path.metadata()?);
            if (held.dev(), held.ino()) == (named.dev(), named.ino()) {
                return Ok(Self(file));
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child has yet to exec.
        let _ = self.0.unlock();
    }
}
