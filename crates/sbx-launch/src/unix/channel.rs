//! Typed messages, with descriptors, over a Unix socket.

use std::fmt;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAX_MESSAGE: usize = 256 << 20;
pub(super) const MAX_DESCRIPTORS: usize = 64;

/// One end of a channel, which sends `S` and receives `R`. It never reads past a message, so it
/// can be handed on between two.
pub struct Channel<S, R>(UnixStream, PhantomData<fn(S) -> R>);

/// Reads the body of a message.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(io::Error::other)
}

impl<S: Serialize, R: DeserializeOwned> Channel<S, R> {
    pub fn pair() -> io::Result<(Self, Channel<R, S>)> {
        let (near, far) = UnixStream::pair()?;
        Ok((Self(near, PhantomData), Channel(far, PhantomData)))
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(self.0.try_clone()?, PhantomData))
    }

    pub fn send(&self, message: &S, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
        let length =
            Some(frame.len() - 4).filter(|length| *length <= MAX_MESSAGE).ok_or(Errno::E2BIG)?;
        frame[..4].copy_from_slice(&(length as u32).to_le_bytes());

        let raw: Vec<_> = fds.iter().map(AsRawFd::as_raw_fd).collect();
        let mut rights = Some(ControlMessage::ScmRights(&raw)).filter(|_| !raw.is_empty());
        let mut rest = frame.as_slice();
        while !rest.is_empty() {
            match sendmsg::<()>(
                self.0.as_raw_fd(),
                &[IoSlice::new(rest)],
                rights.as_slice(),
                // nix does not name this flag on macOS.
                MsgFlags::from_bits_retain(libc::MSG_NOSIGNAL),
                None,
            ) {
                Ok(sent) => (rest, rights) = (&rest[sent..], None),
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// The next message, or `None` once the other end has closed.
    pub fn receive(&self) -> io::Result<Option<(R, Vec<OwnedFd>)>> {
        let mut header = [0; 4];
        let (read, fds) = loop {
            match self.receive_with_fds(&mut header) {
                Ok((0, _)) | Err(Errno::ECONNRESET) => return Ok(None),
                Ok(received) => break received,
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        };
        (&self.0).read_exact(&mut header[read..])?;
        let length =
            Some(u32::from_le_bytes(header) as usize).filter(|length| *length <= MAX_MESSAGE);
        let mut body = vec![0; length.ok_or(Errno::E2BIG)?];
        (&self.0).read_exact(&mut body)?;
        Ok(Some((decode(&body)?, fds)))
    }

    fn receive_with_fds(&self, buffer: &mut [u8]) -> nix::Result<(usize, Vec<OwnedFd>)> {
        #[cfg(target_os = "linux")]
        let flags = MsgFlags::MSG_CMSG_CLOEXEC;
        #[cfg(not(target_os = "linux"))]
        let flags = MsgFlags::empty();
        let mut space = nix::cmsg_space!([RawFd; MAX_DESCRIPTORS]);
        let mut slices = [IoSliceMut::new(buffer)];
        let message = recvmsg::<()>(self.0.as_raw_fd(), &mut slices, Some(&mut space), flags)?;
        let mut fds = Vec::new();
        // The kernel drops descriptors, and says so, when this process has too many open.
        for control in message.cmsgs().map_err(|_| Errno::EMFILE)? {
            if let ControlMessageOwned::ScmRights(raw) = control {
                // SAFETY: the kernel has just installed these descriptors, and nothing else owns them.
                fds.extend(raw.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }));
            }
        }
        #[cfg(not(target_os = "linux"))]
        for fd in &fds {
            nix::fcntl::fcntl(fd, nix::fcntl::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC))?;
        }
        Ok((message.bytes, fds))
    }

    /// Makes the other end see the channel as closed, while its last words can still be read.
    pub fn hang_up(&self) {
        let _ = self.0.shutdown(std::net::Shutdown::Write);
    }
}

impl<S, R> fmt::Debug for Channel<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<S, R> AsFd for Channel<S, R> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl<S, R> From<OwnedFd> for Channel<S, R> {
    fn from(fd: OwnedFd) -> Self {
        Self(fd.into(), PhantomData)
    }
}

impl<S, R> From<Channel<S, R>> for OwnedFd {
    fn from(channel: Channel<S, R>) -> Self {
        channel.0.into()
    }
}
