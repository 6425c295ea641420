//! Everything that the kernel will be asked for, as plain data. Init carries it out and decides
//! nothing.

mod broker;
mod display;
mod files;
pub mod landlock;
pub mod seccomp;
mod start;

use std::ffi::OsString;
use std::net::SocketAddr;

pub use broker::{Reach, SocketRules};
pub use files::{Content, FileSystem, Guard, GuardKind, Mount, Mounted, PrivateDir};
use serde::{Deserialize, Serialize};
pub use start::{
    Bwrap, BwrapArg, IdRange, Isolation, Layer, MountPoint, Namespaces, Start, SubordinateIds,
    Underlay,
};

/// Everything about a sandbox that does not depend on the command.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Setup {
    /// Init is not sent this part: it was started by it.
    #[serde(skip)]
    pub start: Start,
    pub file_system: FileSystem,
    /// The capabilities that are kept, by the kernel's names. `None` leaves them as they are.
    pub capabilities: Option<Vec<String>>,
    /// Unless there are several users, dropping capabilities sets `no_new_privs` too.
    pub users: Option<Users>,
    /// Binds init and the command.
    pub seccomp: Option<seccomp::Filter>,
    /// Binds the command alone, and so may send calls to init.
    pub command_seccomp: Option<seccomp::Filter>,
    /// For the socket calls among those.
    pub sockets: Option<SocketRules>,
    pub private_dir: Option<PrivateDir>,
    pub landlock: Option<landlock::Ruleset>,
    pub rlimits: Rlimits,
    pub guards: Vec<Guard>,
    /// A program that takes the command's signals in its place: it is run with a signal's name,
    /// such as `TERM`, as one more argument.
    pub signal_relay: Option<Hook>,
    /// Programs to run once the sandbox is over, even if its owner was killed. If the command
    /// ended by itself, they get its status in `SBX_EXIT_CODE`.
    pub cleanup: Vec<Hook>,
    pub lent: Vec<Lent>,
    /// Folders that go with the sandbox. The owner is told what is new in them by then.
    pub thrown_away: Vec<OsString>,
}

/// A root with several users.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Users {
    /// The command's.
    pub account: Account,
    /// The host's file that lists who owns the root's files.
    pub owners: Option<OsString>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// Something that init opens for the owner.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lent {
    Path(OsString),
    /// The folder in which each overlay has its `upper`, under its name.
    OverlayWrites,
    /// A socket of the sandbox's network.
    DatagramSocket,
    /// A pipe with a record for each [`Refusal`].
    Refusals,
}

/// A peer that init has kept the command from.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Refusal {
    Tcp(SocketAddr),
    Udp(SocketAddr),
    /// By its path inside.
    Unix(String),
}

impl Refusal {
    pub fn to_record(&self) -> String {
        match self {
            Self::Tcp(address) => format!("tcp {address}\0"),
            Self::Udp(address) => format!("udp {address}\0"),
            Self::Unix(path) => format!("unix {path}\0"),
        }
    }

    pub fn from_records(records: &str) -> impl Iterator<Item = Self> {
        records.split('\0').filter_map(|record| match record.split_once(' ')? {
            ("tcp", address) => address.parse().ok().map(Self::Tcp),
            ("udp", address) => address.parse().ok().map(Self::Udp),
            (_, path) => Some(Self::Unix(path.into())),
        })
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Rlimits {
    pub file_size: Option<u64>,
    pub data: Option<u64>,
    pub processes: Option<u64>,
    /// How many cores the sandbox is pinned to.
    pub cores: Option<usize>,
}

/// A program that init runs beside the command.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hook {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
}
