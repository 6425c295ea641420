//! Copying both ways between two sockets, with half-close, no idle timeout and no queue of its own.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::PollFlags;

use crate::latch::Interest;
use crate::parse::body::Body;
use crate::pipes::{Pipe, Pipes};
use crate::shared::Shared;
use crate::sockets::reset_on_close;
use crate::sync::WaitGuard;

/// Every connection's stack holds this much. Linux moves bulk data through pipes instead.
const CHUNK: usize = if cfg!(target_os = "linux") { 8 * 1024 } else { 16 * 1024 };
/// Chunks that one direction may move before the other gets its turn.
const TURN: usize = 32;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    Writing,
    Done,
}

struct Direction<'a> {
    from: &'a TcpStream,
    to: &'a TcpStream,
    state: State,
    pipes: &'a Pipes,
    pipe: Option<Pipe<'a>>,
    /// If set, nothing after the end of this HTTP body is passed on.
    body: Option<Body>,
}

impl<'a> Direction<'a> {
    fn interest(&self) -> Option<Interest<'a>> {
        match self.state {
            State::Reading => Some((self.from.as_fd(), PollFlags::POLLIN)),
            State::Writing => Some((self.to.as_fd(), PollFlags::POLLOUT)),
            State::Done => None,
        }
    }

    /// Moves what can be moved without blocking. An error means that the source broke.
    fn advance(&mut self) -> io::Result<()> {
        for _ in 0..TURN {
            let step = if self.pipe.is_some() { self.splice() } else { self.copy() };
            if let Some(state) = step? {
                self.state = state;
                if state != State::Writing {
                    self.pipe = None;
                }
                return Ok(());
            }
        }
        self.state = State::Writing;
        Ok(())
    }

    /// Peeks, writes, then consumes only what was written. Returns the state to wait in, if any.
    fn copy(&mut self) -> io::Result<Option<State>> {
        let mut chunk = [0; CHUNK];
        let mut length = match self.from.peek(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Some(State::Reading)),
            peeked => peeked?,
        };
        if let Some(mut body) = self.body {
            length = body.take(&chunk[..length])?;
        }
        if length == 0 {
            return Ok(Some(self.end()));
        }
        let written = match self.to.write(&chunk[..length]) {
            Ok(written) => written,
            Err(error) => return Ok(Some(after_failed_write(&error))),
        };
        self.from.read_exact(&mut chunk[..written])?;
        match &mut self.body {
            Some(body) => drop(body.take(&chunk[..written])?),
            None if written == CHUNK => self.pipe = self.pipes.take(),
            None => {}
        }
        Ok(None)
    }

    fn splice(&mut self) -> io::Result<Option<State>> {
        let Some(pipe) = &mut self.pipe else { return Ok(None) };
        if pipe.is_empty() {
            match pipe.fill(self.from) {
                Ok(0) => return Ok(Some(self.end())),
                Ok(_) => {}
                Err(e) if e.kind() == ErrorKind::WouldBlock => return Ok(Some(State::Reading)),
                Err(error) => return Err(error),
            }
        }
        Ok(pipe.drain(self.to).err().map(|error| after_failed_write(&error)))
    }

    fn end(&self) -> State {
        // If the peer has gone, the other direction finds out.
        let _ = self.to.shutdown(Shutdown::Write);
        State::Done
    }
}

/// A peer that stopped reading may have answered first, so the other direction goes on.
fn after_failed_write(error: &io::Error) -> State {
    if error.kind() == ErrorKind::WouldBlock { State::Writing } else { State::Done }
}

/// Pacing and a long queue only cost time on loopback. Every user may choose Reno, which has no pacing.
#[cfg(target_os = "linux")]
fn tune_for_loopback(socket: &TcpStream) {
    let socket = socket2::SockRef::from(socket);
    let _ = socket.set_tcp_congestion(b"reno");
    let _ = socket.set_tcp_notsent_lowat(128 * 1024);
}

pub(crate) struct Relay<'a> {
    shared: &'a Shared,
    outward: Direction<'a>,
    inward: Direction<'a>,
}

impl<'a> Relay<'a> {
    pub(crate) fn new(shared: &'a Shared, inside: &'a TcpStream, outside: &'a TcpStream) -> Self {
        #[cfg(target_os = "linux")]
        tune_for_loopback(inside);
        let pipes = &shared.pipes;
        let direction =
            |from, to| Direction { from, to, state: State::Reading, pipes, pipe: None, body: None };
        Self { shared, outward: direction(inside, outside), inward: direction(outside, inside) }
    }

    /// Lets nothing out after the end of `body`.
    pub(crate) fn only(mut self, body: Body) -> Self {
        self.outward.body = Some(body);
        self
    }

    /// Relays inward only, for protocols in which the server speaks first.
    pub(crate) fn until_inside_speaks(&mut self) -> io::Result<()> {
        while self.wait()? == [false, true] {
            self.inward.advance()?;
        }
        Ok(())
    }

    /// Relays until both directions end. `undelivered` is dropped when the outward one has.
    pub(crate) fn run(mut self, mut undelivered: Option<WaitGuard>) -> io::Result<()> {
        while self.outward.state != State::Done || self.inward.state != State::Done {
            if let Err(error) = self.step() {
                // A cut stream must not look complete, but a complete one must not be cut.
                for direction in [&self.outward, &self.inward] {
                    if direction.state != State::Done {
                        reset_on_close(direction.to);
                    }
                }
                return if self.shared.stop.is_raised() { Ok(()) } else { Err(error) };
            }
            if self.outward.state == State::Done {
                drop(undelivered.take());
            }
        }
        Ok(())
    }

    fn step(&mut self) -> io::Result<()> {
        let [outward, inward] = self.wait()?;
        if outward {
            self.outward.advance().inspect_err(|_| self.flush(self.outward.to))?;
        }
        if inward {
            self.inward.advance().inspect_err(|_| self.flush(self.inward.to))?;
        }
        Ok(())
    }

    /// A reset discards what is unsent, yet the source was told that those bytes had arrived.
    fn flush(&self, socket: &TcpStream) {
        // With this mark, the socket is writable only when nothing is unsent.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(socket).set_tcp_notsent_lowat(1);
        let _ = self.shared.stop.wait(&[(socket.as_fd(), PollFlags::POLLOUT)], Some(FLUSH_TIMEOUT));
    }

    /// Whether the outward and the inward direction can advance.
    fn wait(&self) -> io::Result<[bool; 2]> {
        let wanted = [self.outward.interest(), self.inward.interest()];
        let interests: Vec<_> = wanted.iter().flatten().copied().collect();
        let mut ready = self.shared.stop.wait_all(&interests, None)?.into_iter();
        Ok(wanted.map(|interest| interest.is_some() && ready.next() == Some(true)))
    }
}
