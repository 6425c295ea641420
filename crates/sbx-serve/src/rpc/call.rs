//! A request that is being served, and its cancellation.

use std::sync::Mutex;

use sbx_exec::{Child, Command, ErrorKind, Killer};

use super::fault::Fault;
use super::sync::lock;

/// What ends when its sandbox does.
pub(super) trait Stoppable: Send + Sync {
    fn stop(&self);
}

#[derive(Default)]
pub(super) struct Call(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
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
    pub(super) fn cancel(&self) {
        self.end(Fault::new("cancelled", "the call was cancelled", "make it again"));
    }

    fn end(&self, why: Fault) {
        if let State::Running(killer) = std::mem::replace(&mut *lock(&self.0), State::Ended(why)) {
            killer.kill();
        }
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        if let State::Ended(why) = &*lock(&self.0) { Err(why.clone()) } else { Ok(()) }
    }

    /// Starts a command that a cancellation kills.
    pub(super) fn spawn(&self, command: &mut Command) -> Result<Child, Fault> {
        self.check()?;
        let child = command.spawn().map_err(|error| match error.kind() {
            // A sandbox that is up can only lack users.
            ErrorKind::Unenforceable => Fault::new("user", error.message(), error.hint()),
            _ => error.into(),
        });
        // A sandbox that is being stopped starts nothing.
        let child = child.or_else(|fault| self.check().and(Err(fault)))?;
        match &mut *lock(&self.0) {
            State::Ended(_) => child.kill(),
            state => *state = State::Running(child.killer()),
        }
        Ok(child)
    }
}
