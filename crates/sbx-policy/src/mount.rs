//! The operations that build a sandbox's file system.

use std::path::{Path, PathBuf};

use crate::{Access, Origin};

/// One operation of the mount plan. Parents come before their children.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mount {
    /// The place inside the sandbox.
    pub guest: PathBuf,
    /// What is put there.
    pub kind: MountKind,
    /// The rule that asked for it.
    pub origin: Origin,
    /// Whether it narrows the mount around it, so that losing it would widen access.
    pub guard: bool,
    /// Whether it lies on a host folder, where nothing may be created for it.
    pub on_host: bool,
    /// Whether a sandbox could have swapped its source for a link, so it must be opened with care.
    pub swappable: bool,
}

/// What a [`Mount`] puts in place. A `source` is a real path on the host.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum MountKind {
    /// A host file or folder.
    Bind { source: PathBuf, is_dir: bool, access: Access },
    /// A host folder under a disposable overlay.
    Overlay { source: PathBuf },
    /// A disposable overlay on `layers`, the first on top: what earlier runs added to the cache
    /// `source`, and then that itself if it exists. No other in a plan has its `name`.
    Stack { source: PathBuf, layers: Vec<PathBuf>, name: String },
    /// A disposable copy of a host folder.
    Copy { source: PathBuf },
    /// The private folder `copy` in place of a protected one.
    HeldFolder { source: PathBuf, copy: PathBuf },
    /// A link over a protected file, to its private copy at `target` inside.
    HeldFile { source: PathBuf, target: PathBuf },
    /// A host device.
    Device { source: PathBuf, is_dir: bool },
    /// A host socket that may be connected to.
    Socket { source: PathBuf },
    /// An unreadable stand-in for `source`.
    Hidden { source: PathBuf, is_dir: bool },
    /// A folder or link above a guard, mounted on itself so that it cannot be renamed.
    Pin { source: PathBuf, is_dir: bool },
    /// An empty, private, writable folder of at most `size` bytes, with the permissions `mode`.
    Scratch { size: Option<u64>, mode: u32 },
    /// A fresh `/proc`.
    Proc { writable: bool },
    /// A minimal `/dev` with its own terminals.
    Dev,
    /// A generated file.
    File { contents: Vec<u8> },
    /// A symbolic link.
    Symlink { target: PathBuf },
}

impl MountKind {
    /// The host path that this shows or hides, and the access that the command has to it.
    pub fn host_access(&self) -> Option<(&Path, Access)> {
        match self {
            Self::Bind { source, access, .. } => Some((source, *access)),
            Self::Overlay { source }
            | Self::Stack { source, .. }
            | Self::Copy { source }
            | Self::HeldFolder { source, .. }
            | Self::HeldFile { source, .. } => Some((source, Access::Layered)),
            Self::Device { source, .. } => Some((source, Access::Write)),
            Self::Socket { source } => Some((source, Access::Read)),
            Self::Hidden { source, .. } => Some((source, Access::None)),
            _ => None,
        }
    }

    /// The host path whose contents appear here.
    pub(crate) fn shown(&self) -> Option<&Path> {
        self.host_access().filter(|(_, access)| *access > Access::None).map(|(source, _)| source)
    }
}

/// An overlay that stands in for a host folder before the mounts are made.
///
/// A [`MountKind::Bind`] with [`Access::Layered`] is only safe on top of its layer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layer {
    /// The host folder, which never changes.
    pub lower: PathBuf,
    /// The folder whose `upper` keeps the writes; without one they are gone after the run.
    pub store: Option<PathBuf>,
    /// Earlier writes, which lie between the two and never change. The first is on top.
    pub frozen: Vec<PathBuf>,
}

/// A cache to which a run's writes are added once it has ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeptCache {
    /// The host's cache, which may not exist and never changes.
    pub path: PathBuf,
    /// Its place inside.
    pub guest: PathBuf,
    /// The folder that gets the writes.
    pub kept: PathBuf,
    /// Whether that is to hold the whole cache, and not a layer over the host's.
    pub is_whole: bool,
}
