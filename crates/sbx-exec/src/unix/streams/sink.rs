//! Reading one of the command's outputs, to keep it or to pass it on.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};

use nix::poll::{PollFd, PollFlags};

use super::{is_transient, set_nonblocking, write_all};
use crate::capture::Capture;

pub(super) struct Sink {
    /// `None` once the stream has ended, or has nowhere to go.
    pipe: Option<PipeReader>,
    kept: Capture,
    onward: Option<File>,
    buffer: Vec<u8>,
}

impl Sink {
    /// Gives the sink, and the command's end of the pipe.
    pub(super) fn new(kept: Capture, onward: Option<File>) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        set_nonblocking(&reader)?;
        Ok((Self { pipe: Some(reader), kept, onward, buffer: Vec::new() }, writer.into()))
    }

    pub(super) fn is_captured(&self) -> bool {
        self.onward.is_none()
    }

    pub(super) fn interest(&self) -> Option<PollFd<'_>> {
        self.pipe.as_ref().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN))
    }

    /// Reads once, and says how much.
    pub(super) fn pump(&mut self) -> usize {
        // Most commands print little, so the buffer only grows for those that fill it.
        self.buffer.resize(self.buffer.len().max(1024), 0);
        let read = match self.pipe.as_mut().map(|pipe| pipe.read(&mut self.buffer)) {
            Some(Err(error)) if is_transient(&error) => return 0,
            Some(Ok(read)) => read,
            _ => 0,
        };
        let bytes = &self.buffer[..read];
        self.kept.push(bytes);
        // Closing the pipe gives the command the same broken pipe that it would have met itself.
        if read == 0 || self.onward.as_ref().is_some_and(|onward| write_all(onward, bytes).is_err())
        {
            self.pipe = None;
        } else if read == self.buffer.len() {
            self.buffer.resize(64 << 10, 0);
        }
        read
    }

    /// Reads what is waiting now. Gives what was kept, whether that is not all, and the pipe.
    pub(super) fn finish(mut self) -> (Vec<u8>, bool, Option<OwnedFd>) {
        let mut waiting = self
            .pipe
            .as_ref()
            .and_then(|pipe| sbx_launch::unix::unread_bytes(pipe).ok())
            .unwrap_or(0);
        while waiting > 0 {
            waiting = match self.pump() {
                0 => 0,
                read => waiting.saturating_sub(read),
            };
        }
        let (bytes, truncated) = self.kept.finish();
        (bytes, truncated, self.pipe.map(Into::into))
    }
}
