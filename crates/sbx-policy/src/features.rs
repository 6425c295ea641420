//! What the kernel and the engine can do, as an input to planning.

use std::path::PathBuf;

use crate::{Guarantee, Rating};

/// What the kernel and the engine can do. The default is a host that can do everything.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Features {
    /// The kernel's Landlock ABI version; 0 without Landlock.
    pub landlock_abi: u32,
    /// Whether sbx can answer a command's system calls in its place, through a seccomp listener.
    pub broker: bool,
    /// Whether the engine can mount overlays.
    pub overlays: bool,
    /// Caches on which an overlay fails even so.
    pub unlayerable: Vec<PathBuf>,
    /// Caches that are small enough to copy at each run in place of an overlay.
    pub copyable: Vec<PathBuf>,
    /// Protected paths that are too large to hold, and so are read-only.
    pub uncopyable: Vec<PathBuf>,
    /// Whether the engine can limit the size of a temporary folder.
    pub sized_tmpfs: bool,
    /// Whether the engine can leave an image's root user any capability.
    pub capabilities: bool,
    /// The limits that a cgroup keeps.
    pub cgroup_limits: Vec<Guarantee>,
    /// What this host keeps less well than the engine could, such as a limit without its cgroup.
    pub gaps: Vec<(Guarantee, Rating)>,
}

impl Features {
    /// The first Landlock ABI that can restrict TCP ports.
    pub(crate) const LANDLOCK_TCP: u32 = 4;
    /// The first Landlock ABI that can scope signals and abstract sockets.
    pub(crate) const LANDLOCK_SCOPES: u32 = 6;
    /// The first Landlock ABI that can restrict Unix sockets by path.
    pub(crate) const LANDLOCK_UNIX_PATHS: u32 = 9;
}

impl Default for Features {
    fn default() -> Self {
        Self {
            landlock_abi: Self::LANDLOCK_UNIX_PATHS,
            broker: true,
            overlays: true,
            unlayerable: Vec::new(),
            copyable: Vec::new(),
            uncopyable: Vec::new(),
            sized_tmpfs: true,
            capabilities: true,
            cgroup_limits: vec![Guarantee::Memory, Guarantee::Cpus, Guarantee::Pids],
            gaps: Vec::new(),
        }
    }
}
