//! The owner's end of a sandbox.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, OnceLock, PoisonError};

use nix::unistd::Pid;

use super::channel::Channel;
use super::failure::{During, Failure, Result, Step};
use super::helper::Spawner;
use super::launcher;
use super::message::{Event, Request, SocketRequest, ToInit};
use super::sys::process;
use crate::setup::{Guard, Isolation, Setup, Start};

/// A sandbox, or one command of an instance. Dropping it ends that, and waits until it is gone.
#[derive(Debug)]
pub struct Link {
    channel: ToInit,
    child: Option<Child>,
    guards: Vec<Guard>,
    lent: Mutex<Vec<Option<OwnedFd>>>,
    left: OnceLock<Vec<OsString>>,
}

/// The first process of a sandbox.
#[derive(Debug)]
struct Child {
    pid: Pid,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    spawner: Spawner,
    /// The standard error of a program that may fail before init can speak, and which that is.
    diagnostics: (Step, PipeReader),
}

impl Link {
    /// Starts an init, which then waits for its [set-up](Self::set_up).
    pub fn start(start: &Start, spawner: &Spawner) -> Result<Self> {
        let (channel, far) = Channel::pair().during(Step::Supervise, "open a channel")?;
        let (reader, writer) = io::pipe().during(Step::Supervise, "open a pipe")?;
        let pid = launcher::spawn(start, spawner, (&channel, far), writer.as_fd())?;
        let step =
            if let Isolation::Bwrap(_) = start.isolation { Step::Bwrap } else { Step::Helper };
        let child = Child { pid, spawner: spawner.clone(), diagnostics: (step, reader) };
        let mut link = Self::from(channel);
        link.child = Some(child);
        Ok(link)
    }

    /// Sends init its set-up. It must have been started by `setup.start`.
    pub fn set_up(&mut self, setup: Setup) {
        self.guards.clone_from(&setup.guards);
        // If init has failed already, the next event says why.
        self.channel.send_or_hang_up(&Request::SetUp(Box::new(setup)));
    }

    /// Waits until a command can be run.
    pub fn await_ready(&self) -> Result<()> {
        match self.reply()? {
            (Event::Ready, _) => Ok(()),
            _ => Err(Failure::unexpected_message()),
        }
    }

    /// What the set-up asked init to open, in that order, once the sandbox is ready.
    pub fn take_lent(&self) -> Vec<Option<OwnedFd>> {
        std::mem::take(&mut self.lent.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// What is thrown away with the sandbox, once init has said that no process is left.
    pub fn left(&self) -> Option<&[OsString]> {
        self.left.get().map(Vec::as_slice)
    }

    /// The guards at the places that [`Event::GuardsDown`] gives.
    pub fn guards<'a>(&'a self, places: &'a [usize]) -> impl Iterator<Item = &'a Guard> {
        places.iter().filter_map(|&place| self.guards.get(place))
    }

    /// Opens a channel for one more command of an instance.
    pub fn attach(&self) -> io::Result<ToInit> {
        let (near, far) = Channel::pair()?;
        self.send(&Request::Attach, &[far.as_fd()])?;
        Ok(near)
    }

    /// Gives a way to make sockets in the sandbox's network namespace.
    pub fn socket_maker(&self) -> io::Result<SocketMaker> {
        let (near, far) = Channel::pair()?;
        self.send(&Request::ServeSockets, &[far.as_fd()])?;
        Ok(SocketMaker(Mutex::new(near)))
    }

    pub fn send(&self, request: &Request, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.channel.send(request, fds)
    }

    /// Sends what an answer is awaited for. If init has gone, its last event says why.
    pub fn request(&self, request: &Request, fds: &[BorrowedFd<'_>]) -> Result<()> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        match self.send(request, fds) {
            Err(cause) if matches!(cause.kind(), BrokenPipe | ConnectionReset) => Ok(()),
            sent => sent.during(Step::Supervise, "reach the sandbox"),
        }
    }

    /// Waits for the next event. [`Event::GuardsDown`] is only returned once they are back.
    pub fn receive(&self) -> Result<(Event, Option<OwnedFd>)> {
        let received = self.channel.receive().during(Step::Supervise, "hear from the sandbox")?;
        let (event, mut fds) = received.ok_or_else(|| self.explain_silence())?;
        match (&event, &self.child) {
            (Event::Failed(failure), _) => return Err(failure.clone()),
            // Another event, or the end, follows each of these at once.
            (Event::Lent(are_sent), Some(_)) => {
                let mut fds = fds.into_iter();
                let lent = are_sent.iter().map(|is_sent| is_sent.then(|| fds.next()).flatten());
                *self.lent.lock().unwrap_or_else(PoisonError::into_inner) = lent.collect();
                return self.receive();
            }
            (Event::Over(left), _) if self.left.set(left.clone()).is_ok() => return self.receive(),
            #[cfg(target_os = "linux")]
            (Event::GuardsDown(down), Some(child)) => {
                let namespace = fds.pop().ok_or_else(Failure::unexpected_message)?;
                let down = self.guards(down).cloned().collect();
                super::linux::restore::request(down, &namespace, &child.spawner)?;
                self.channel.send_or_hang_up(&Request::GuardsRestored);
            }
            _ => {}
        }
        Ok((event, fds.pop()))
    }

    /// Waits for the answer to a request, at a time when no command runs that could make use of a
    /// guard that is down.
    pub fn reply(&self) -> Result<(Event, Option<OwnedFd>)> {
        loop {
            match self.receive()? {
                (Event::GuardsDown(_), _) => {}
                reply => return Ok(reply),
            }
        }
    }

    fn explain_silence(&self) -> Failure {
        let mut said = Vec::new();
        if let Some(Child { diagnostics: (step, pipe), .. }) = &self.child
            && pipe.take(4096).read_to_end(&mut said).is_ok_and(|read| read > 0)
        {
            let said = String::from_utf8_lossy(&said);
            return Failure::new(*step, "set the sandbox up", said.trim().replace('\n', "; "));
        }
        Failure::silence()
    }

    /// Another handle on the channel, for a thread that only sends.
    pub fn sender(&self) -> io::Result<ToInit> {
        self.channel.try_clone()
    }

    /// Tells init to end everything. [`receive`](Self::receive) fails once it has.
    pub fn hang_up(&self) {
        self.channel.hang_up();
    }
}

impl From<ToInit> for Link {
    /// One command of an instance, over a channel from [`Link::attach`].
    fn from(channel: ToInit) -> Self {
        let (guards, lent, left) = Default::default();
        Self { channel, child: None, guards, lent, left }
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.channel.hang_up();
        if let Some(child) = &self.child {
            // Init must not wait for room for last words that nobody reads.
            let _ = rustix::net::shutdown(&self.channel, rustix::net::Shutdown::Read);
            process::wait(Some(child.pid), 0);
        }
    }
}

/// Makes sockets in a sandbox's network namespace.
#[derive(Debug)]
pub struct SocketMaker(Mutex<Channel<SocketRequest, i32>>);

impl SocketMaker {
    /// The arguments are those of `socket(2)`.
    pub fn socket(&self, family: i32, kind: i32, protocol: i32) -> io::Result<OwnedFd> {
        let channel = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        channel.send(&(family, kind, protocol), &[])?;
        let (errno, mut fds) = channel.receive()?.ok_or(io::ErrorKind::BrokenPipe)?;
        fds.pop().ok_or_else(|| io::Error::from_raw_os_error(errno))
    }
}
