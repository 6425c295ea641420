//! Typed messages, with descriptors, over a Unix socket.

use std::fmt;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::cmsg_space;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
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
            Some(frame.len() - 4).filter(|length| *length <= MAX_MESSAGE).ok_or(Errno::TOOBIG)?;
        frame[..4].copy_from_slice(&(length as u32).to_le_bytes());

        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() && !control.push(SendAncillaryMessage::ScmRights(fds)) {
            return Err(Errno::TOOBIG.into());
        }
        // rustix does not name this flag on macOS.
        let flags = SendFlags::from_bits_retain(libc::MSG_NOSIGNAL as u32);
        let mut rest = frame.as_slice();
        while !rest.is_empty() {
            let sent =
                retry_on_intr(|| sendmsg(&self.0, &[IoSlice::new(rest)], &mut control, flags));
            // The other end would wait for the rest.
            let sent =
                sent.inspect_err(|_| _ = (rest.len() < frame.len()).then(|| self.hang_up()))?;
            rest = &rest[sent..];
            control.clear();
        }
        Ok(())
    }

    /// Sends what the other end cannot go on without. If that fails while it lives, it is told to end.
    pub fn send_or_hang_up(&self, message: &S) {
        self.send(message, &[]).unwrap_or_else(|_| self.hang_up());
    }

    /// The next message, or `None` once the other end has closed.
    ///
    /// A message whose descriptors do not fit is an error, which leaves the channel in step.
    pub fn receive(&self) -> io::Result<Option<(R, Vec<OwnedFd>)>> {
        let mut header = [0; 4];
        let (read, fds) = match retry_on_intr(|| self.receive_with_fds(&mut header)) {
            Ok((0, _)) | Err(Errno::CONNRESET) => return Ok(None),
            received => received?,
        };
        (&self.0).read_exact(&mut header[read..])?;
        let length =
            Some(u32::from_le_bytes(header) as usize).filter(|length| *length <= MAX_MESSAGE);
        let mut body = vec![0; length.ok_or(Errno::TOOBIG)?];
        (&self.0).read_exact(&mut body)?;
        Ok(Some((decode(&body)?, fds.ok_or(Errno::MFILE)?)))
    }

    /// Gives no descriptors if the kernel has dropped some, as this process has too many open.
    fn receive_with_fds(&self, buffer: &mut [u8]) -> Result<(usize, Option<Vec<OwnedFd>>), Errno> {
        #[cfg(target_os = "linux")]
        let flags = RecvFlags::CMSG_CLOEXEC;
        #[cfg(not(target_os = "linux"))]
        let flags = RecvFlags::empty();
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let message = recvmsg(&self.0, &mut [IoSliceMut::new(buffer)], &mut control, flags)?;
        let mut fds = Vec::new();
        for part in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = part {
                fds.extend(rights);
            }
        }
        #[cfg(not(target_os = "linux"))]
        for fd in &fds {
            rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::CLOEXEC)?;
        }
        Ok((message.bytes, (!message.flags.contains(ReturnFlags::CTRUNC)).then_some(fds)))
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
