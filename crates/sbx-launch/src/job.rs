//! One command for init to run, and how it ended.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The program that stands for init's own file tool. No file can have this path.
pub const FILE_TOOL: &str = "/dev/null/sbx-file-tool";

/// One command. It has no `Debug`, because its variables may be secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// The first of these that exists is run.
    pub programs: Vec<OsString>,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub dir: OsString,
    pub streams: [Stream; 3],
    pub timeout: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// The next descriptor that came with the request.
    Passed,
    Null,
    /// The terminal that init was asked to open.
    Terminal,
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
