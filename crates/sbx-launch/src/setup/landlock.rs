//! A Landlock ruleset.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ruleset {
    /// The rights that are denied wherever `paths` does not grant them.
    pub handled: Rights,
    /// A path that is missing gets no rule, and a file only the rights in [`Rights::OF_FILES`].
    pub paths: Vec<(OsString, Rights)>,
    /// `None` leaves TCP alone.
    pub tcp: Option<TcpPorts>,
    /// Whether signals and abstract Unix sockets stop at the sandbox's edge.
    pub is_scoped: bool,
}

impl Ruleset {
    /// As much of these rules as a kernel with this ABI version keeps, with its scopes. `None`
    /// leaves files or TCP alone, and is the result where nothing would be restricted.
    pub fn for_abi(
        abi: u32,
        paths: Option<Vec<(OsString, Rights)>>,
        tcp: Option<TcpPorts>,
    ) -> Option<Self> {
        let handled = if paths.is_some() { Rights::known_to(abi) } else { Rights::empty() };
        let paths = paths.into_iter().flatten().map(|(path, rights)| (path, rights & handled));
        let paths = paths.filter(|(_, rights)| !rights.is_empty()).collect();
        let (tcp, is_scoped) = (tcp.filter(|_| abi >= 4), abi >= 6);
        (!handled.is_empty() || tcp.is_some() || is_scoped).then_some(Self {
            handled,
            paths,
            tcp,
            is_scoped,
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TcpPorts {
    pub connect: Vec<u16>,
    /// `None` leaves binding alone.
    pub bind: Option<Vec<u16>>,
}

bitflags::bitflags! {
    /// The kernel's `LANDLOCK_ACCESS_FS_*`.
    #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
    pub struct Rights: u64 {
        const EXECUTE = 1 << 0;
        const WRITE_FILE = 1 << 1;
        const READ_FILE = 1 << 2;
        const READ_DIR = 1 << 3;
        const REMOVE_DIR = 1 << 4;
        const REMOVE_FILE = 1 << 5;
        const MAKE_CHAR = 1 << 6;
        const MAKE_DIR = 1 << 7;
        const MAKE_REG = 1 << 8;
        const MAKE_SOCK = 1 << 9;
        const MAKE_FIFO = 1 << 10;
        const MAKE_BLOCK = 1 << 11;
        const MAKE_SYM = 1 << 12;
        const REFER = 1 << 13;
        const TRUNCATE = 1 << 14;
        const IOCTL_DEV = 1 << 15;
        const RESOLVE_UNIX = 1 << 16;
    }
}

impl Rights {
    /// The rights that a file can have. The others are a folder's.
    pub const OF_FILES: Self = Self::EXECUTE
        .union(Self::WRITE_FILE)
        .union(Self::READ_FILE)
        .union(Self::TRUNCATE)
        .union(Self::IOCTL_DEV)
        .union(Self::RESOLVE_UNIX);

    /// The rights that a kernel with this ABI version knows.
    pub fn known_to(abi: u32) -> Self {
        let added = [
            (1, Self::all()),
            (2, Self::REFER),
            (3, Self::TRUNCATE),
            (5, Self::IOCTL_DEV),
            (9, Self::RESOLVE_UNIX),
        ];
        let later = added.into_iter().filter(|(since, _)| *since > abi);
        later.fold(Self::all(), |known, (_, rights)| known - rights)
    }
}
