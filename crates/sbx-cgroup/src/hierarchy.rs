//! From the name of a group to its directory.

use std::path::{Component, Path, PathBuf};

/// One mounted hierarchy and this process's place in it.
#[derive(Debug, Clone)]
pub(crate) struct Hierarchy {
    pub(crate) mount: PathBuf,
    /// The group that is mounted, as `/proc/PID/cgroup` names it.
    pub(crate) root: PathBuf,
    pub(crate) own: PathBuf,
}

impl Hierarchy {
    /// The directory of a group that `/proc/PID/cgroup` names.
    pub(crate) fn directory(&self, group: &Path) -> Option<PathBuf> {
        let below = group.strip_prefix(&self.root).ok()?;
        let inside = below.components().all(|part| matches!(part, Component::Normal(_)));
        inside.then(|| self.mount.components().chain(below.components()).collect())
    }

    /// The caller's group and the visible ones above it.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = &Path> {
        self.own.ancestors().take_while(|dir| dir.starts_with(&self.mount))
    }
}
