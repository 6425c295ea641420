//! The crate's error: a kind for programs, a cause and a remedy for people.

use std::io;
use std::path::Path;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// What went wrong, for a program to match on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name or an option is malformed.
    Invalid,
    /// There is no such image or generation.
    NotFound,
    /// The mirror did not deliver.
    Download,
    /// A download is not what the mirror's index describes.
    Checksum,
    /// The archive is damaged, or one of its entries leaves the root.
    Archive,
    /// The source is past the size limit.
    TooLarge,
    /// Packages could not be installed.
    Install,
    /// The root lacks a file that it must have.
    NotReady,
    /// A stored file is damaged or comes from a newer version.
    Format,
    /// The file system refused.
    Io,
}

/// A failure, with its cause and its remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}; {hint}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    hint: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>, hint: &str) -> Self {
        Self { kind, message: message.into(), hint: hint.into() }
    }

    pub(crate) fn too_large(limit: u64) -> Self {
        Self::new(
            ErrorKind::TooLarge,
            format!("the image is larger than the limit of {limit} bytes"),
            "use a smaller source, or raise the size limit",
        )
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause, in words.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The remedy, in words.
    pub fn hint(&self) -> &str {
        &self.hint
    }
}

/// Names the action and the path of a failed file operation.
pub(crate) trait Context<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for std::result::Result<T, E> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        use io::ErrorKind::{PermissionDenied, QuotaExceeded, StorageFull};
        self.map_err(|error| {
            let error = error.into();
            let hint = match error.kind() {
                StorageFull | QuotaExceeded => "free some space on that disk and try again",
                PermissionDenied => "check the owner and mode of that path",
                _ => "check that path and try again",
            };
            let cause = error.to_string().to_lowercase();
            Error::new(ErrorKind::Io, format!("cannot {action} {path:?}: {cause}"), hint)
        })
    }
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
