//! Copying both ways between two sockets, with half-close, no idle timeout and no queue of its own.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use nix::poll::PollFlags;

use crate::latch::{Interest, Latch};
use crate::parse::body::Body;
use crate::pipes::{Pipe, Pipes};
use crate::sockets::reset_on_close;

/// Linux moves bulk data through pipes instead.
const CHUNK: usize = 16 * 1024;
/// Chunks that one direction may move before others get their turn.
const TURN: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    Writing,
    /// It has used up its turn.
    Busy,
    Done,
    /// The source broke.
    Broken,
}

struct Direction {
    from: Arc<TcpStream>,
    to: Arc<TcpStream>,
    state: State,
    pipes: Arc<Pipes>,
    pipe: Option<Pipe>,
    /// If set, nothing after the end of this HTTP body is passed on.
    body: Option<Body>,
}

impl Drop for Direction {
    /// A cut stream must not look complete, but a complete one must not be cut.
    fn drop(&mut self) {
        if self.state != State::Done {
            reset_on_close(&self.to);
        }
    }
}

impl Direction {
    fn interest(&self) -> Option<Interest<'_>> {
        match self.state {
            State::Reading => Some((self.from.as_fd(), PollFlags::POLLIN)),
            State::Writing | State::Busy => Some((self.to.as_fd(), PollFlags::POLLOUT)),
            State::Done | State::Broken => None,
        }
    }

    /// Moves what can be moved without blocking.
    fn advance(&mut self) {
        if self.interest().is_none() {
            return;
        }
        for _ in 0..TURN {
            let step = if self.pipe.is_some() { self.splice() } else { self.copy() };
            if let Some(state) = step.unwrap_or(Some(State::Broken)) {
                self.state = state;
                if state != State::Writing {
                    self.pipe = None;
                }
                return;
            }
        }
        self.state = State::Busy;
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
        let written = match (&*self.to).write(&chunk[..length]) {
            Ok(written) => written,
            Err(error) => return Ok(Some(after_failed_write(&error))),
        };
        (&*self.from).read_exact(&mut chunk[..written])?;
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
            match pipe.fill(&self.from) {
                Ok(0) => return Ok(Some(self.end())),
                Ok(_) => {}
                Err(e) if e.kind() == ErrorKind::WouldBlock => return Ok(Some(State::Reading)),
                Err(error) => return Err(error),
            }
        }
        Ok(pipe.drain(&self.to).err().map(|error| after_failed_write(&error)))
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
pub(crate) fn tune_for_loopback(socket: &TcpStream) {
    let socket = socket2::SockRef::from(socket);
    let _ = socket.set_tcp_congestion(b"reno");
    let _ = socket.set_tcp_notsent_lowat(128 * 1024);
}

/// Where a relay stands after a turn.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Busy,
    Waiting,
    Done,
    Broken,
}

pub(crate) struct Relay {
    outward: Direction,
    inward: Direction,
}

impl Relay {
    pub(crate) fn new(
        pipes: &Arc<Pipes>,
        inside: &TcpStream,
        outside: &TcpStream,
    ) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        tune_for_loopback(inside);
        let (inside, outside) = (Arc::new(inside.try_clone()?), Arc::new(outside.try_clone()?));
        let direction = |from, to| {
            let (from, to, pipes) = (Arc::clone(from), Arc::clone(to), Arc::clone(pipes));
            Direction { from, to, state: State::Reading, pipes, pipe: None, body: None }
        };
        Ok(Self { outward: direction(&inside, &outside), inward: direction(&outside, &inside) })
    }

    /// Lets nothing out after the end of `body`.
    pub(crate) fn only(mut self, body: Body) -> Self {
        self.outward.body = Some(body);
        self
    }

    pub(crate) fn inside(&self) -> &Arc<TcpStream> {
        &self.outward.from
    }

    pub(crate) fn sockets(&self) -> [RawFd; 2] {
        [self.outward.from.as_raw_fd(), self.inward.from.as_raw_fd()]
    }

    /// Relays inward only, for protocols in which the server speaks first.
    pub(crate) fn until_inside_speaks(&mut self, stop: &Latch) -> io::Result<()> {
        loop {
            let both = [self.outward.interest(), self.inward.interest()];
            if stop.wait(&both.into_iter().flatten().collect::<Vec<_>>(), None)? == Some(0) {
                return Ok(());
            }
            self.inward.advance();
            if self.inward.state == State::Broken {
                return Err(ErrorKind::ConnectionReset.into());
            }
        }
    }

    /// Gives each direction a turn, without blocking.
    pub(crate) fn advance(&mut self) -> Progress {
        self.outward.advance();
        self.inward.advance();
        match [self.outward.state, self.inward.state] {
            [State::Done, State::Done] => Progress::Done,
            states if states.contains(&State::Broken) => Progress::Broken,
            states if states.contains(&State::Busy) => Progress::Busy,
            _ => Progress::Waiting,
        }
    }

    /// Whether the outward direction has ended.
    pub(crate) fn has_delivered(&self) -> bool {
        self.outward.state == State::Done
    }

    /// Whether what a broken source had sent has left within `patience`. A reset discards what is
    /// unsent, yet the source was told that those bytes had arrived.
    pub(crate) fn flush(&self, stop: &Latch, patience: Duration) -> bool {
        let mut broken =
            [&self.outward, &self.inward].into_iter().filter(|it| it.state == State::Broken);
        broken.all(|direction| {
            // With this mark, the socket is writable only when nothing is unsent.
            #[cfg(target_os = "linux")]
            let _ = socket2::SockRef::from(&*direction.to).set_tcp_notsent_lowat(1);
            let writable = [(direction.to.as_fd(), PollFlags::POLLOUT)];
            !matches!(stop.wait(&writable, Some(patience)), Ok(None))
        })
    }
}
