//! Feeding a file to the command through a pipe. Given the descriptor itself, the command could
//! reopen it for writing through `/proc`, or change the file's mode.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, OwnedFd};

use nix::poll::{PollFd, PollFlags};

use super::{is_transient, set_nonblocking};

pub(super) struct Feeder {
    file: File,
    /// `None` once the file has ended.
    writer: Option<PipeWriter>,
    /// Kept in order to count what the command did not read.
    reader: PipeReader,
    pending: Vec<u8>,
}

impl Feeder {
    /// Gives the feeder, and the command's end of the pipe.
    pub(super) fn new(file: File) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        set_nonblocking(&writer)?;
        let commands_end = reader.try_clone()?.into();
        Ok((Self { file, writer: Some(writer), reader, pending: Vec::new() }, commands_end))
    }

    pub(super) fn interest(&self) -> Option<PollFd<'_>> {
        self.writer.as_ref().map(|writer| match self.pending.is_empty() {
            // A socket may have nothing yet.
            true => PollFd::new(self.file.as_fd(), PollFlags::POLLIN),
            false => PollFd::new(writer.as_fd(), PollFlags::POLLOUT),
        })
    }

    pub(super) fn pump(&mut self) {
        if self.pending.is_empty() {
            self.pending.resize(64 << 10, 0);
            match self.file.read(&mut self.pending) {
                Err(error) if is_transient(&error) => return self.pending.clear(),
                read => self.pending.truncate(read.unwrap_or(0)),
            }
        }
        match self
            .writer
            .as_mut()
            .filter(|_| !self.pending.is_empty())
            .map(|writer| writer.write(&self.pending))
        {
            Some(Ok(written)) => drop(self.pending.drain(..written)),
            Some(Err(error)) if is_transient(&error) => {}
            _ => self.writer = None,
        }
    }
}

/// Leaves the offset after what the command read, as `while read ...; done < file` relies on.
impl Drop for Feeder {
    fn drop(&mut self) {
        let unread = self.pending.len() + sbx_launch::unix::unread_bytes(&self.reader).unwrap_or(0);
        let _ = self.file.seek(SeekFrom::Current(-(unread as i64)));
    }
}
