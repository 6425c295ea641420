//! What a build reports while it works.

use std::fmt;

/// The step that a build has reached. `Display` gives a label for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// Another build holds the store.
    Waiting,
    /// Reading the mirror's release index, or the registry's manifest.
    Resolving,
    /// Fetching the root archive or the layers. A retry takes back what it had received.
    Downloading {
        /// Bytes so far.
        received: u64,
        /// Bytes in all, if the mirror says.
        total: Option<u64>,
    },
    /// A request failed and will be repeated.
    Retrying,
    /// Unpacking the archive or copying the folder.
    Unpacking,
    /// The installer is running.
    Installing,
    /// Checking the root and writing it to disk.
    Publishing,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Waiting => "waiting for another build",
            Self::Resolving => "reading the index",
            Self::Downloading { .. } => "downloading",
            Self::Retrying => "retrying",
            Self::Unpacking => "unpacking",
            Self::Installing => "installing packages",
            Self::Publishing => "publishing",
        })
    }
}
