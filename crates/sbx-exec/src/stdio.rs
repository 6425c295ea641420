//! What a command's standard streams are connected to.

use std::fs::File;
use std::io::{PipeReader, PipeWriter};
use std::sync::Arc;

/// What a standard stream is connected to.
#[derive(Debug, Clone)]
pub struct Stdio(pub(crate) Stream);

#[derive(Debug, Clone)]
pub(crate) enum Stream {
    Inherit,
    Null,
    Piped,
    Capture,
    File(Arc<File>),
}

impl Stdio {
    /// The caller's own stream. A terminal is reached through one of the sandbox's own.
    pub fn inherit() -> Self {
        Self(Stream::Inherit)
    }

    /// Nothing.
    pub fn null() -> Self {
        Self(Stream::Null)
    }

    /// A pipe, whose other end is in the [`Child`](crate::Child).
    pub fn piped() -> Self {
        Self(Stream::Piped)
    }

    /// The [`Outcome`](crate::Outcome), which keeps the head and tail within the policy's limit on output.
    pub fn capture() -> Self {
        Self(Stream::Capture)
    }
}

impl From<File> for Stdio {
    fn from(file: File) -> Self {
        Self(Stream::File(Arc::new(file)))
    }
}

/// The caller's ends of the streams that are [`piped`](Stdio::piped).
#[derive(Debug, Default)]
pub(crate) struct Pipes {
    pub(crate) stdin: Option<PipeWriter>,
    pub(crate) stdout: Option<PipeReader>,
    pub(crate) stderr: Option<PipeReader>,
}
