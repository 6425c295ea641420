//! What init does for the sandbox as a whole while it waits: watching guards and making sockets.

use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Instant;

use nix::errno::Errno;

use crate::unix::failure::{During, Result};
#[cfg(target_os = "linux")]
use crate::unix::linux::guards::Watch;
use crate::unix::sys::fds::{readable, wait_for};
use crate::unix::{Channel, Event, Step};

#[derive(Default)]
pub(in crate::unix) struct Chores<'a> {
    #[cfg(target_os = "linux")]
    guards: Option<Watch<'a>>,
    sockets: Option<Channel>,
    is_ready: bool,
    setup: PhantomData<&'a ()>,
}

impl<'a> Chores<'a> {
    #[cfg(target_os = "linux")]
    pub(in crate::unix) fn watching(guards: Option<Watch<'a>>) -> Self {
        Self { guards, ..Self::default() }
    }

    /// Whether a command may start: every guard is in place.
    pub(super) fn is_ready(&self) -> bool {
        #[cfg(target_os = "linux")]
        if self.guards.as_ref().is_some_and(Watch::is_mending) {
            return false;
        }
        self.is_ready
    }

    pub(super) fn serve_sockets(&mut self, channel: Option<OwnedFd>) {
        self.sockets = channel.map(Channel::from);
    }

    /// Checks the guards, and reports the sandbox ready the first time that all are in place.
    pub(super) fn settle(&mut self, owner: &Channel) -> Result<()> {
        #[cfg(target_os = "linux")]
        if let Some(guards) = &mut self.guards
            && !guards.recheck(owner, self.is_ready)?
        {
            return Ok(());
        }
        if !std::mem::replace(&mut self.is_ready, true) {
            owner.send(&Event::Ready, &[]).during(Step::Supervise, "report")?;
        }
        Ok(())
    }

    /// Waits until the owner speaks, `other` is readable or `deadline` passes, doing chores
    /// meanwhile. Says whether the owner has spoken.
    pub(super) fn wait(
        &mut self,
        owner: &Channel,
        other: BorrowedFd<'_>,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        #[cfg(target_os = "linux")]
        let ([mounts, names], deadline) = match &self.guards {
            Some(guards) => {
                (guards.descriptors(), deadline.into_iter().chain(guards.next_check()).min())
            }
            None => ([None, None], deadline),
        };
        #[cfg(not(target_os = "linux"))]
        let [mounts, names] = [None, None];
        let watched = [
            readable(owner),
            readable(&other),
            self.sockets.as_ref().and_then(readable),
            mounts,
            names,
        ];
        let [has_spoken, _, wants_socket, _remounted, _renamed] =
            wait_for(watched, deadline).during(Step::Supervise, "wait")?;
        #[cfg(target_os = "linux")]
        if let Some(guards) = &mut self.guards {
            guards.attend(owner, _remounted, _renamed)?;
        }
        if wants_socket {
            self.sockets.take_if(|channel| make_socket(channel).is_none());
        }
        Ok(has_spoken)
    }
}

/// Answers one request. `None` means that no more will come.
fn make_socket(channel: &Channel) -> Option<()> {
    let ((family, kind, protocol), _) = channel.receive::<(i32, i32, i32)>().ok()??;
    // SAFETY: socket takes no pointers.
    let made = Errno::result(unsafe { libc::socket(family, kind, protocol) });
    // SAFETY: the call returned a new descriptor, which nothing else owns.
    match made.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }) {
        Ok(socket) => channel.send(&0, &[socket.as_fd()]).ok(),
        Err(errno) => channel.send(&(errno as i32), &[]).ok(),
    }
}
