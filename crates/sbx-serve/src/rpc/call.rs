//! A request that is being served, and its cancellation.

use std::sync::Mutex;

use sbx_exec::{Child, Command, ErrorKind, Killer};

use super::fault::Fault;
use crate::lock::lock;

/// What ends when its sandbox does.
pub(super) trait Stoppable: Send + Sync {
    fn stop(&self);
}

pub(super) struct Call {
    state: Mutex<State>,
    /// The bytes that came after the request's line, and those that are to follow the answer's.
    pub(super) received: Vec<u8>,
    pub(super) attached: Mutex<Option<Vec<u8>>>,
}

enum State {
    Begun,
    Running(Killer),
    Ended(Fault),
}

impl Stoppable for Call {
    fn stop(&self) {
        let hint =
            "let commands end before you close a sandbox, or settle its changes or snapshots";
        self.end(Fault::new("closed", "the sandbox stopped during the call", hint));
    }
}

impl Call {
    pub(super) fn new(received: Vec<u8>) -> Self {
        Self { state: State::Begun.into(), received, attached: None.into() }
    }

    pub(super) fn cancel(&self) {
        self.end(Fault::new("cancelled", "the call was cancelled", "make it again"));
    }

    fn end(&self, why: Fault) {
        if let State::Running(killer) =
            std::mem::replace(&mut *lock(&self.state), State::Ended(why))
        {
            killer.kill();
        }
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        if let State::Ended(why) = &*lock(&self.state) { Err(why.clone()) } else { Ok(()) }
    }

    /// Starts a command that a cancellation kills.
    pub(super) fn spawn(&self, command: &mut Command) -> Result<Child, Fault> {
        self.check()?;
        let child = command.spawn().map_err(|error| match error.kind() {
            // A sandbox that is up can only lack users.
            ErrorKind::Unenforceable => Fault::new("user", error.message(), error.hint()),
            // Its socket.
            ErrorKind::MissingPath => {
                Fault::new("closed", "the instance has ended", "start it again")
            }
            _ => error.into(),
        });
        // A sandbox that is being stopped starts nothing.
        let child = child.or_else(|fault| self.check().and(Err(fault)))?;
        match &mut *lock(&self.state) {
            State::Ended(_) => child.kill(),
            state => *state = State::Running(child.killer()),
        }
        Ok(child)
    }
}
