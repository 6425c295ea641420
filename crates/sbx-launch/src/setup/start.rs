//! What must be known before init exists.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// How init comes about. Without an underlay or bubblewrap this needs no look at the host's
/// files, so init can start while the rest is being planned.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub underlay: Option<Underlay>,
    pub isolation: Isolation,
}

impl From<Isolation> for Start {
    fn from(isolation: Isolation) -> Self {
        Self { underlay: None, isolation }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Isolation {
    /// Init is an ordinary process on the host.
    #[default]
    None,
    /// Init is process 1 of new user, PID and mount namespaces.
    Namespaces(Namespaces),
    /// Init is bubblewrap's command.
    Bwrap(Bwrap),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespaces {
    /// The ids that the caller has inside.
    pub uid: u32,
    pub gid: u32,
    /// Whether there are new IPC, UTS and cgroup namespaces too.
    pub own_system: bool,
    pub own_network: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bwrap {
    pub program: OsString,
    pub args: Vec<BwrapArg>,
    /// Whether the loader and libraries that the helper needs are at their usual paths inside.
    pub has_host_libraries: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum BwrapArg {
    Text(OsString),
    Data(Vec<u8>),
    Opened(OsString),
}

/// Changes to the host's files as init will find them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Underlay {
    pub layers: Vec<Layer>,
    /// If a layer is stored: the folder with the lock files of the runs that share it.
    pub lock_dir: Option<OsString>,
    /// Mount points to make in folders that an earlier sandbox could write.
    pub mount_points: Vec<MountPoint>,
    /// These become the ids from 1 up inside.
    pub subordinate_ids: Option<SubordinateIds>,
}

/// The ids that the caller may use besides its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubordinateIds {
    pub uids: IdRange,
    pub gids: IdRange,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdRange {
    pub first: u32,
    pub count: u32,
    /// The privileged program that maps them.
    pub program: OsString,
}

/// An overlay that takes the place of a host folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    pub lower: OsString,
    /// The folder that holds `upper`; `None` keeps the writes in memory.
    pub store: Option<OsString>,
    /// The folders between the two, the first on top.
    pub frozen: Vec<OsString>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MountPoint {
    /// A trusted host folder.
    pub base: OsString,
    /// The untrusted path below it.
    pub path: OsString,
    pub is_dir: bool,
    /// Whether a link at that very place is removed, instead of being an error.
    pub replaces_link: bool,
}
