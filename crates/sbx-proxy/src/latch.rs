//! Waiting on sockets until the proxy stops.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub(crate) type Interest<'a> = (BorrowedFd<'a>, PollFlags);

/// A flag that wakes every thread waiting on it. It stays raised.
pub(crate) struct Latch(PipeReader, PipeWriter);

impl AsFd for Latch {
    /// Readable once raised.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Latch {
    pub(crate) fn new() -> io::Result<Self> {
        io::pipe().map(|(reader, writer)| Self(reader, writer))
    }

    pub(crate) fn raise(&self) {
        // Cannot fail: the pipe has room, and its reader is open.
        let _ = (&self.1).write(&[0]);
    }

    /// The index of the first ready interest, or `None` on timeout. An error once raised.
    pub(crate) fn wait(
        &self,
        interests: &[Interest<'_>],
        timeout: Option<Duration>,
    ) -> io::Result<Option<usize>> {
        Ok(self.wait_all(interests, timeout)?.iter().position(|&ready| ready))
    }

    /// Which interests are ready. An error once raised.
    pub(crate) fn wait_all(
        &self,
        interests: &[Interest<'_>],
        timeout: Option<Duration>,
    ) -> io::Result<Vec<bool>> {
        let own = [(self.0.as_fd(), PollFlags::POLLIN)];
        let mut polled: Vec<_> =
            own.iter().chain(interests).map(|&(fd, flags)| PollFd::new(fd, flags)).collect();
        let timeout = timeout
            .map_or(PollTimeout::NONE, |timeout| timeout.try_into().unwrap_or(PollTimeout::MAX));
        while let Err(errno) = poll(&mut polled, timeout) {
            if errno != Errno::EINTR {
                return Err(errno.into());
            }
        }
        let mut ready = polled.iter().map(|fd| fd.any().unwrap_or(true));
        match ready.next() {
            Some(false) => Ok(ready.collect()),
            _ => Err(io::Error::other("the sandbox has ended")),
        }
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.wait(&[], Some(Duration::ZERO)).is_err()
    }
}
