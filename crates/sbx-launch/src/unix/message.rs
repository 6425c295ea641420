//! What the owner and init say to each other.
//!
//! A newer sbx may run a command in an instance that an older one started, so a message keeps its
//! place and its fields, and new ones go last.

use std::ffi::OsString;
use std::os::fd::{BorrowedFd, OwnedFd};

use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::failure::{During, Failure, Result, Step};
use crate::job::{Exit, Job};
use crate::setup::{Account, Setup, Start};

/// The owner's end.
pub type ToInit = Channel<Request, Event>;
/// Init's end.
pub(super) type ToOwner = Channel<Event, Request>;

/// The arguments of `socket(2)`. The answer is an error number, or comes with the socket.
pub(super) type SocketRequest = (i32, i32, i32);

impl ToOwner {
    /// The next request, or `None` once the owner has gone.
    pub(super) fn request(&self) -> Result<Option<(Request, Vec<OwnedFd>)>> {
        self.receive().during(Step::Supervise, "hear from the owner")
    }

    pub(super) fn report(&self, event: &Event, fds: &[BorrowedFd<'_>]) -> Result<()> {
        self.send(event, fds).during(Step::Supervise, "report")
    }
}

/// From the owner. Descriptors come with a request where it says so.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Fill this folder from the folder that comes with the request.
    Copy(OsString),
    /// Each command joins the cgroups whose files come with the request.
    JoinCgroups,
    /// Send a socket whose peer credentials tell init's process id.
    Identify,
    /// Answer each message on the channel that comes with the request with a new socket.
    ServeSockets,
    /// The guards that were reported down are back.
    GuardsRestored,
    /// Become an instance, which runs any number of commands through [`Request::Attach`].
    StayUp,
    /// Run one command of an instance, over the channel that comes with the request.
    Attach,
    OpenTerminal,
    Run(Job),
    /// Send a signal to the command's process group.
    Signal(i32),
    /// Send a signal, and kill the tree if the command has not ended after the grace period.
    Stop(i32),
    /// Kill the tree, or every command of an instance.
    Kill,
    Suspend,
    Resume,
    /// Discard what is written to the pipes that come with the request.
    Drain,
    /// The first request to a launcher that is not a fork of the owner.
    Start(Box<Start>),
    /// The first request to init.
    SetUp(Box<Setup>),
    /// The command that follows runs as this user.
    RunAs(Account),
}

/// From init.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// The sandbox is set up.
    Ready,
    Failed(Failure),
    /// These guards are not in place. The mount namespace comes with the event.
    GuardsDown(Vec<usize>),
    /// The socket comes with the event.
    Identity,
    /// A terminal of this name is open. Its master comes with the event.
    Terminal(OsString),
    Started,
    /// The command was stopped, as by Ctrl-Z, and the rest of the tree with it.
    Suspended,
    Exited(Exit),
    /// For each thing to be lent, whether it comes with the event.
    Lent(Vec<bool>),
    /// No process is left, and these paths are new in the folders that go with the sandbox.
    Over(Vec<OsString>),
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::job::{Ending, Stream};

    fn bytes(message: impl Serialize) -> Vec<u8> {
        postcard::to_stdvec(&message).unwrap()
    }

    #[test]
    fn what_a_running_instance_understands_keeps_its_bytes() {
        let job = Job {
            programs: vec!["a".into()],
            args: Vec::new(),
            env: Vec::new(),
            dir: "/".into(),
            streams: [Stream::Passed, Stream::Null, Stream::Terminal],
            timeout: None,
        };
        assert_eq!(bytes(Request::Run(job)), [8, 1, 0, 1, b'a', 0, 0, 0, 1, b'/', 0, 1, 2, 0]);
        let requests = [Request::OpenTerminal, Request::Stop(1), Request::Drain];
        assert_eq!(bytes(requests), [7, 10, 2, 14]);

        let exit = Exit {
            ending: Ending::Signal(1),
            timed_out: true,
            cpu_time: Duration::new(3, 4),
            peak_memory: 5,
            has_survivors: false,
        };
        let failure = Failure::new(Step::Exec, "a", "b");
        assert_eq!(bytes(Event::Exited(exit)), [7, 1, 2, 1, 3, 4, 5, 0]);
        assert_eq!(bytes(Event::Failed(failure)), [1, 14, 1, b'a', 0, 1, b'b']);
    }
}
