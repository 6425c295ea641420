//! Blocking-style I/O on non-blocking sockets, which ends when the proxy stops.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::PollFlags;

use crate::latch::Latch;
use crate::parse::{ParseError, Parsed};

/// The most that is buffered of a request head or a TLS hello.
const MAX_MESSAGE: usize = 64 * 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// One exchange on a socket, which must complete within the handshake timeout.
pub(crate) struct Wire<'a> {
    socket: &'a TcpStream,
    stop: &'a Latch,
    deadline: Instant,
}

impl<'a> Wire<'a> {
    pub(crate) fn new(socket: &'a TcpStream, stop: &'a Latch) -> Self {
        Self { socket, stop, deadline: Instant::now() + HANDSHAKE_TIMEOUT }
    }

    fn retry<T>(&self, flags: PollFlags, mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match call() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            let left = self.deadline.saturating_duration_since(Instant::now());
            self.stop
                .wait(&[(self.socket.as_fd(), flags)], Some(left))?
                .ok_or(ErrorKind::TimedOut)?;
        }
    }

    fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.retry(PollFlags::POLLIN, || self.socket.peek(buffer))? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            length => Ok(length),
        }
    }

    /// The next byte, left unread.
    pub(crate) fn next_byte(&self) -> io::Result<u8> {
        let mut byte = [0];
        self.peek(&mut byte).map(|_| byte[0])
    }

    /// Reads one message and not a byte more. Returns it with the bytes it was parsed from.
    pub(crate) fn read<T>(&self, parse: impl Fn(&[u8]) -> Parsed<T>) -> io::Result<(T, Vec<u8>)> {
        let mut socket = self.socket;
        let mut bytes = Vec::new();
        while bytes.len() < MAX_MESSAGE {
            let start = bytes.len();
            bytes.resize(start + 2048, 0);
            let peeked = self.peek(&mut bytes[start..])?;
            bytes.truncate(start + peeked);
            let parsed = parse(&bytes);
            if let Ok((_, length)) = &parsed {
                bytes.truncate(*length);
            }
            socket.read_exact(bytes.get_mut(start..).unwrap_or_default())?;
            match parsed {
                Ok((message, _)) => return Ok((message, bytes)),
                Err(ParseError::Incomplete) => {}
                Err(ParseError::Malformed) => break,
            }
        }
        Err(io::Error::new(ErrorKind::InvalidData, "the message is malformed or too long"))
    }

    pub(crate) fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        let mut socket = self.socket;
        while !bytes.is_empty() {
            bytes = &bytes[self.retry(PollFlags::POLLOUT, || socket.write(bytes))?..];
        }
        Ok(())
    }

    /// Sends a last message, then discards input: closing with input unread would reset the
    /// connection, and the peer could lose the message.
    pub(crate) fn write_last(&self, bytes: &[u8]) -> io::Result<()> {
        self.write(bytes)?;
        let mut socket = self.socket;
        socket.shutdown(std::net::Shutdown::Write)?;
        let mut unread = [0; 4096];
        while self.retry(PollFlags::POLLIN, || socket.read(&mut unread))? > 0
            && Instant::now() < self.deadline
            && !self.stop.is_raised()
        {}
        Ok(())
    }
}
