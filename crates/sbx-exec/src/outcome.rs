//! How a command ended, and what the sandbox has to say about it.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use sbx_policy::{Enforcement, Engine};

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// By itself, with this code.
    Exited(i32),
    /// By this signal.
    Signaled(i32),
    /// It was ended at its timeout.
    TimedOut,
    /// It failed after its tree reached the memory limit.
    OutOfMemory,
    /// Its workspace or held layer grew past the disk limit.
    OutOfDisk,
}

/// What a command's tree used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// User and system time.
    pub cpu_time: Duration,
    /// Bytes of memory at the peak: of the whole tree under a memory limit, else of its largest process.
    pub peak_memory: u64,
}

/// Something that the sandbox refused, with the flag that would allow it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Denial {
    pub(crate) kind: String,
    pub(crate) target: String,
    pub(crate) hint: String,
    pub(crate) inferred: bool,
}

impl Denial {
    /// `read`, `write`, `connect`, `request`, `resolve` or `use`. More kinds may be added.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The path, the host and port, or in words what could not be used.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// The flag to add, or else the remedy in words.
    pub fn hint(&self) -> &str {
        &self.hint
    }

    /// Whether it was guessed from the command's own error messages.
    pub fn is_inferred(&self) -> bool {
        self.inferred
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "denied: {} {}; to allow it: {}",
            self.kind,
            self.target.escape_debug().to_string().replace("\\'", "'"),
            self.hint
        )
    }
}

/// A path that is held for review, as the JSON document lists it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HeldChange {
    pub(crate) path: String,
    pub(crate) kind: String,
    pub(crate) guard: Option<String>,
    pub(crate) conflict: bool,
}

impl HeldChange {
    /// `kind` and `guard` are the document's words, such as `added` and `protected`.
    pub fn new(path: &Path, kind: &str, guard: Option<&str>, conflict: bool) -> Self {
        let path = path.to_string_lossy().into_owned();
        Self { path, kind: kind.into(), guard: guard.map(Into::into), conflict }
    }

    /// Its path, relative to the project unless it lies outside.
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }
}

/// The result of a command that ran.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    pub(crate) status: Status,
    /// The signal that ended the command, whatever the reason.
    pub(crate) signal: Option<i32>,
    pub(crate) duration: Duration,
    pub(crate) engine: Engine,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
    pub(crate) truncated: bool,
    pub(crate) enforcement: Enforcement,
    pub(crate) denials: Vec<Denial>,
    pub(crate) warnings: Vec<String>,
    pub(crate) usage: Option<Usage>,
    pub(crate) changes: Option<Vec<HeldChange>>,
}

impl Outcome {
    /// How the command ended.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The changes that are held for review.
    pub fn changes(&self) -> &[HeldChange] {
        self.changes.as_deref().unwrap_or_default()
    }

    /// Whether it exited with code 0.
    pub fn success(&self) -> bool {
        self.status == Status::Exited(0)
    }

    /// The status as a shell would give it: the code, 128 plus the signal, 124 for a timeout,
    /// 137 when out of memory or 122 when out of disk.
    pub fn exit_code(&self) -> i32 {
        match self.status {
            Status::Exited(code) => code,
            Status::Signaled(signal) => 128 + signal,
            Status::TimedOut => 124,
            Status::OutOfMemory => 137,
            Status::OutOfDisk => 122,
        }
    }

    /// The time from the start of the set-up to the end of the command.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The engine that ran it.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// Its standard output, if that was captured.
    pub fn stdout(&self) -> &[u8] {
        &self.stdout
    }

    /// Its standard error, if that was captured.
    pub fn stderr(&self) -> &[u8] {
        &self.stderr
    }

    /// Whether the middle of a captured stream was left out.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }

    /// How well each guarantee was kept.
    pub fn enforcement(&self) -> &Enforcement {
        &self.enforcement
    }

    /// What the sandbox refused.
    pub fn denials(&self) -> &[Denial] {
        &self.denials
    }

    /// What the user should know, such as a new file that the host would run.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What it used, where the engine can tell.
    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }
}
