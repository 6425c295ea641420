//! Waiting for the owner or a child, while watching the guards, making sockets and being the broker.

use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::signal::Signal;

use crate::setup::Guard;
use crate::unix::channel::Channel;
use crate::unix::failure::{During, Result, Step};
#[cfg(target_os = "linux")]
use crate::unix::linux::{broker::Broker, guards::Watch};
use crate::unix::message::{Event, Request, SocketRequest, ToOwner};
use crate::unix::sys::fds::{readable, wait_for};
use crate::unix::sys::signals::SignalPipe;

pub(super) struct EventLoop<'a> {
    pub(super) owner: &'a ToOwner,
    pub(super) children: SignalPipe,
    #[cfg(target_os = "linux")]
    guards: Option<Watch<'a>>,
    #[cfg(target_os = "linux")]
    pub(super) broker: Option<Broker>,
    sockets: Option<Channel<i32, SocketRequest>>,
    is_ready: bool,
}

/// Why a wait has ended.
pub(super) enum Wake {
    HungUp,
    Request(Request, Vec<OwnedFd>),
    Other,
}

impl<'a> EventLoop<'a> {
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(super) fn new(owner: &'a ToOwner, guards: &'a [Guard]) -> Result<Self> {
        let children = SignalPipe::catch(&[Signal::SIGCHLD]);
        Ok(Self {
            owner,
            children: children.during(Step::Supervise, "watch children")?,
            #[cfg(target_os = "linux")]
            guards: Watch::new(guards)?,
            #[cfg(target_os = "linux")]
            broker: None,
            sockets: None,
            is_ready: false,
        })
    }

    /// Whether a command may start: every guard is in place.
    pub(super) fn is_ready(&self) -> bool {
        #[cfg(target_os = "linux")]
        if self.guards.as_ref().is_some_and(Watch::is_restoring) {
            return false;
        }
        self.is_ready
    }

    /// Checks the guards, and reports the sandbox ready the first time that all are in place.
    pub(super) fn settle(&mut self) -> Result<()> {
        #[cfg(target_os = "linux")]
        if let Some(guards) = &mut self.guards
            && !guards.recheck(self.owner, self.is_ready)?
        {
            return Ok(());
        }
        if !std::mem::replace(&mut self.is_ready, true) {
            self.owner.report(&Event::Ready, &[])?;
        }
        Ok(())
    }

    /// Waits until the owner speaks, a child changes or `deadline` passes. The caller reaps next.
    pub(super) fn next(&mut self, deadline: Option<Instant>) -> Result<Wake> {
        let has_spoken = self.wait(deadline)?;
        self.children.take();
        if !has_spoken {
            return Ok(Wake::Other);
        }
        match self.owner.request()? {
            None => return Ok(Wake::HungUp),
            Some((Request::GuardsRestored, _)) => self.settle()?,
            Some((Request::ServeSockets, mut fds)) => self.sockets = fds.pop().map(Channel::from),
            Some((request, fds)) => return Ok(Wake::Request(request, fds)),
        }
        Ok(Wake::Other)
    }

    /// Says whether the owner has spoken.
    fn wait(&mut self, deadline: Option<Instant>) -> Result<bool> {
        #[cfg(target_os = "linux")]
        let ([mounts, names], deadline) = match &self.guards {
            Some(guards) => {
                (guards.descriptors(), deadline.into_iter().chain(guards.next_check()).min())
            }
            None => ([None, None], deadline),
        };
        #[cfg(target_os = "linux")]
        let (calls, retry) = match &self.broker {
            Some(broker) => (readable(broker), broker.next_check()),
            None => (None, None),
        };
        #[cfg(not(target_os = "linux"))]
        let ([mounts, names, calls], retry) = ([None, None, None], None);
        let watched = [
            readable(self.owner),
            readable(&self.children),
            self.sockets.as_ref().and_then(readable),
            mounts,
            names,
            calls,
        ];
        let [has_spoken, _, wants_socket, _remounted, _renamed, _is_called] =
            wait_for(watched, deadline.into_iter().chain(retry).min())
                .during(Step::Supervise, "wait")?;
        #[cfg(target_os = "linux")]
        if let Some(guards) = &mut self.guards {
            guards.attend(self.owner, _remounted, _renamed)?;
        }
        #[cfg(target_os = "linux")]
        if let Some(broker) = self.broker.as_mut().filter(|_| _is_called || retry.is_some()) {
            broker.attend().during(Step::Supervise, "answer the command's calls")?;
        }
        if wants_socket {
            self.sockets.take_if(|channel| make_socket(channel).is_none());
        }
        Ok(has_spoken)
    }
}

/// Answers one request. `None` means that no more will come.
fn make_socket(channel: &Channel<i32, SocketRequest>) -> Option<()> {
    let ((family, kind, protocol), _) = channel.receive().ok()??;
    // SAFETY: socket takes no pointers.
    let made = Errno::result(unsafe { libc::socket(family, kind, protocol) });
    // SAFETY: the call returned a new descriptor, which nothing else owns.
    let socket = made.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).map_err(std::io::Error::from);
    let sent = socket.and_then(|socket| channel.send(&0, &[socket.as_fd()]));
    sent.or_else(|cause| channel.send(&cause.raw_os_error().unwrap_or(libc::EIO), &[])).ok()
}
