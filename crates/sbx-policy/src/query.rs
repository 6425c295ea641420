//! Questions about single paths.

use std::path::{Path, PathBuf};

use crate::resolve::rebase;
use crate::{Access, Engine, Mount, MountKind, Plan};

/// The entries of `/dev` that lead to the command's own terminals and descriptors.
const OWN_STREAMS: &[&str] =
    &["/dev/ptmx", "/dev/pts", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"];

impl Plan {
    /// The host path whose contents appear at the path `guest` inside.
    pub fn source_of(&self, guest: &Path) -> Option<PathBuf> {
        match self.mount_at(guest) {
            Some(mount) => rebase(guest, &mount.guest, mount.kind.shown()?),
            None => rebase(guest, "/".as_ref(), self.root()?),
        }
    }

    /// The place inside that gives the most access to the real host path `path`, if one shows or
    /// hides it.
    pub fn place_of(&self, path: &Path) -> Option<PathBuf> {
        let rule = self.rule_for(path)?;
        self.mounts().iter().find_map(|mount| {
            let guest = rebase(path, &rule.path, &mount.guest)?;
            let is_it = mount.kind.host_access() == Some((&rule.path, rule.access));
            (is_it && self.mount_at(&guest) == Some(mount)).then_some(guest)
        })
    }

    /// The entry that decides access to the real host path `path`, for an engine that leaves every
    /// path where it is.
    pub fn deciding_in_place(&self, path: &Path) -> Option<&Mount> {
        // A profile can narrow a grant. Otherwise grants add up.
        let adds_up = !self.engine().capabilities().profile;
        let rules = self.mounts().iter().filter_map(|mount| {
            let (source, access) = mount.kind.host_access()?;
            let is_copy = matches!(
                mount.kind,
                MountKind::Copy { .. } | MountKind::Overlay { .. } | MountKind::Stack { .. }
            );
            let rank = (adds_up.then_some(access), source.as_os_str().len());
            (path.starts_with(source) && !is_copy).then_some((rank, mount))
        });
        rules.max_by_key(|(rank, _)| *rank).map(|(_, mount)| mount)
    }

    /// The access to `path` that the engine gives whatever the policy says, as to `/dev/null`.
    pub fn built_in_access(&self, path: &Path) -> Access {
        let is_shared = |folder| self.engine() == Engine::Landlock && path.starts_with(folder);
        let mut devices = Self::DEVICES.iter().chain(OWN_STREAMS);
        if devices.any(|device| path.starts_with(device)) || is_shared("/dev/shm") {
            Access::Write
        } else if is_shared("/proc") {
            Access::Read
        } else {
            Access::None
        }
    }
}
