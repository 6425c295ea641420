//! The files that the command finds.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum FileSystem {
    /// What init finds: the host's, or what bubblewrap has built.
    #[default]
    Unchanged,
    /// The host's, with a `/proc` that shows init's PID namespace.
    FreshProc,
    Built {
        /// A host folder as the writable root; `None` is an empty, read-only one.
        root: Option<OsString>,
        mounts: Vec<Mount>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mount {
    pub guest: OsString,
    pub what: Mounted,
    /// Whether the mount point is in a folder that this set-up made, and so has to be created.
    /// Any other must exist, and is reached without following links.
    pub is_fresh: bool,
    pub is_guard: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Mounted {
    /// `swappable` if a sandbox could have put a link on the way to `source`.
    Bind {
        source: OsString,
        is_dir: bool,
        writable: bool,
        swappable: bool,
    },
    /// Read-only, which stops `chmod` by the node's owner but not writing to the device.
    Device {
        source: OsString,
        is_dir: bool,
    },
    /// Its writes are kept in memory.
    Overlay {
        /// The first is on top.
        layers: Vec<OsString>,
        name: String,
    },
    /// Empty, read-only and unreadable.
    BlankFile,
    /// Read-only, with nothing but the mounts that follow in it.
    SealedDir {
        mode: u32,
    },
    /// The path bound over itself, so that it cannot be renamed or removed.
    Pin,
    Scratch {
        size: Option<u64>,
        mode: u32,
    },
    Proc {
        writable: bool,
    },
    Devpts,
    File(#[serde(with = "serde_bytes")] Vec<u8>),
    Symlink(OsString),
    /// A link that is mounted over a file, and so cannot be removed or replaced.
    LinkOver(OsString),
}

/// A mount that must stay in place, and how to put it back.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Guard {
    pub guest: OsString,
    pub kind: GuardKind,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum GuardKind {
    Hidden,
    ReadOnly,
    Pinned,
    /// A device node that its owner must not be able to `chmod`.
    SealedDevice,
    /// Covered by a link with this target.
    Linked(OsString),
}

/// A host folder that init creates, fills and removes, for engines without mounts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PrivateDir {
    pub path: OsString,
    /// Whether other runs use that path too. Init then locks it, and clears what a killed one left.
    pub is_reused: bool,
    /// Relative paths, parents first.
    pub contents: Vec<(OsString, Content)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Content {
    Dir,
    File(#[serde(with = "serde_bytes")] Vec<u8>),
    Symlink(OsString),
}
