//! What the owner and init say to each other.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Failure;
use super::spec::Job;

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
    Mended,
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
    Kill,
    Suspend,
    Resume,
    /// Discard what is written to the pipes that come with the request.
    Drain,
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
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Exit {
    pub ending: Ending,
    pub timed_out: bool,
    pub cpu_time: Duration,
    /// The peak resident size of the largest process, in bytes.
    pub peak_memory: u64,
    /// Whether processes that the command started live on, as they may in an instance.
    pub has_survivors: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Code(i32),
    Signal(i32),
}
