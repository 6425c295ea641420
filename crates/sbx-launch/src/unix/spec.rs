//! What to set up and what to run, as plain data that can cross a process boundary.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Everything about a sandbox that does not depend on the command.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Setup {
    pub isolation: Isolation,
    /// Overlays that take the place of host folders first.
    pub layers: Vec<Layer>,
    /// If a layer is stored: the folder whose lock files the runs that share it meet at.
    pub meeting_point: Option<OsString>,
    /// Mount points to make in folders that an earlier sandbox could write.
    pub mount_points: Vec<MountPoint>,
    pub guards: Vec<Guard>,
    pub syscalls: Option<Syscalls>,
    pub landlock: Option<Landlock>,
    pub rlimits: Rlimits,
    pub private_dir: Option<PrivateDir>,
    /// Programs to run on the host once the sandbox is over, even if its owner was killed.
    /// If the command ended by itself, they get its status in `SBX_EXIT_CODE`.
    pub cleanup: Vec<Cleanup>,
    /// A program that takes the command's signals in its place: it is run with a signal's name,
    /// such as `TERM`, as one more argument.
    pub signal_relay: Option<Cleanup>,
}

/// The slow part of a [`Setup`] that needs no look at the host's files, and so can be begun while
/// the rest is being planned.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Groundwork {
    /// `None` for an init that is an ordinary process on the host.
    pub namespaces: Option<Namespaces>,
    pub syscalls: Syscalls,
    pub meeting_point: Option<OsString>,
}

impl Setup {
    /// `None` if this set-up cannot be finished by a process that began without it.
    pub(super) fn groundwork(&self) -> Option<Groundwork> {
        let namespaces = match &self.isolation {
            Isolation::None => None,
            Isolation::Namespaces(namespaces, _) => Some(*namespaces),
            Isolation::Processes | Isolation::Bwrap(_) => return None,
        };
        Some(Groundwork {
            namespaces,
            syscalls: self.syscalls?,
            meeting_point: self.meeting_point.clone(),
        })
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum Isolation {
    /// Init is an ordinary process on the host.
    #[default]
    None,
    /// Init is process 1 and uid 0 of new namespaces, with the host's files and a fresh `/proc`.
    Processes,
    Namespaces(Namespaces, FileSystem),
    Bwrap(Bwrap),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespaces {
    /// The ids that the caller has inside.
    pub uid: u32,
    pub gid: u32,
    pub own_network: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileSystem {
    /// A host folder as the writable root; `None` is an empty, read-only one.
    pub root: Option<OsString>,
    pub mounts: Vec<Mount>,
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
    Bind { source: OsString, is_dir: bool, writable: bool, swappable: bool },
    Device { source: OsString, is_dir: bool },
    Overlay { source: OsString },
    Hidden { is_dir: bool, searchable: bool },
    Pin,
    Scratch { size: Option<u64>, mode: u32 },
    Proc { writable: bool },
    Dev,
    File(Vec<u8>),
    Symlink(OsString),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bwrap {
    pub program: OsString,
    pub args: Vec<BwrapArg>,
    /// Whether the loader and libraries that the helper needs are at their usual paths inside.
    pub has_host_libraries: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum BwrapArg {
    Text(OsString),
    Data(Vec<u8>),
    Opened(OsString),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Layer {
    pub lower: OsString,
    /// The folder that holds `upper`; `None` keeps the writes in memory.
    pub store: Option<OsString>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MountPoint {
    /// A trusted host folder.
    pub base: OsString,
    /// The untrusted path below it.
    pub path: OsString,
    pub is_dir: bool,
    /// Whether a link at that very place is removed, instead of being an error.
    pub replaces_link: bool,
}

/// A mount that must stay in place, and how to put it back.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Guard {
    pub guest: OsString,
    pub kind: GuardKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum GuardKind {
    Hidden,
    ReadOnly,
    Pinned,
    /// A device node that its owner must not be able to `chmod`.
    SealedDevice,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Syscalls {
    pub allow_nested: bool,
    /// Makes changes of owner and identity succeed without effect, as package managers need.
    pub fake_ownership: bool,
    /// Whether the host's processes and IPC objects are in reach.
    pub shares_processes: bool,
    pub sockets: Sockets,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sockets {
    Unix,
    UnixAndTcp,
    /// The families that a network namespace contains.
    Internet,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Landlock {
    pub abi: u32,
    /// `None` leaves files alone.
    pub paths: Option<Vec<(OsString, Allow)>>,
    /// `None` leaves TCP alone.
    pub tcp: Option<TcpPorts>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Allow {
    Read,
    Write,
    /// Reading and writing, but not finding out which names there are.
    WriteUnlisted,
    /// Opening what is there for reading and writing, but creating nothing.
    Use,
    Connect,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TcpPorts {
    pub connect: Vec<u16>,
    pub bind: Vec<u16>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Rlimits {
    pub file_size: Option<u64>,
    pub data: Option<u64>,
    pub processes: Option<u64>,
    /// How many cores the sandbox is pinned to.
    pub cores: Option<usize>,
}

/// A host folder that init creates, fills and removes, for engines without mounts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PrivateDir {
    pub path: OsString,
    /// Relative paths, parents first.
    pub contents: Vec<(OsString, Content)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Content {
    Dir,
    File(Vec<u8>),
    Symlink(OsString),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cleanup {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
}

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
    /// The terminal of an earlier [`OpenTerminal`](super::Request::OpenTerminal).
    Terminal,
}
