//! The sandbox's file system while it is being laid out.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::lookup::rebase;
use crate::{Mount, MountKind, Origin};

/// Mounts by their place inside the sandbox. Places are normalised, so their bytes are the key.
#[derive(Default)]
pub(super) struct Tree(HashMap<OsString, Mount>);

impl Tree {
    pub(super) fn put(&mut self, guest: PathBuf, kind: MountKind, origin: Origin) -> &mut Mount {
        let key = guest.as_os_str().to_owned();
        let mount = Mount { guest, kind, origin, guard: false, on_host: false, swappable: false };
        self.0.entry(key).insert_entry(mount).into_mut()
    }

    pub(super) fn remove(&mut self, guest: &Path) {
        self.0.remove(guest.as_os_str());
    }

    pub(super) fn at(&self, guest: &Path) -> Option<&Mount> {
        self.0.get(guest.as_os_str())
    }

    /// The innermost mount at or above `guest`.
    pub(super) fn covering(&self, guest: &Path) -> Option<&Mount> {
        guest.ancestors().find_map(|place| self.at(place))
    }

    /// The innermost mount strictly above `guest`.
    pub(super) fn around(&self, guest: &Path) -> Option<&Mount> {
        self.covering(guest.parent()?)
    }

    /// The host path that appears at `guest`, and the mount that shows it.
    pub(super) fn shown_at<'p>(&self, guest: &'p Path) -> Option<(Cow<'p, Path>, &Mount)> {
        let mount = self.covering(guest)?;
        let path = match mount.kind.shown()? {
            // The usual case, a mount in its own place, needs no parsing.
            shown if shown.as_os_str() == mount.guest.as_os_str() => guest.into(),
            shown => rebase(guest, &mount.guest, shown)?.into(),
        };
        Some((path, mount))
    }

    /// The mount that already shows the host's `path` at `guest`.
    pub(super) fn showing(&self, path: &Path, guest: &Path) -> Option<&Mount> {
        self.shown_at(guest).filter(|(shown, _)| shown == path).map(|(_, mount)| mount)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.values()
    }

    /// A copy of every mount, parents first.
    pub(super) fn sorted(&self) -> Vec<Mount> {
        let mut mounts: Vec<_> = self.iter().cloned().collect();
        mounts.sort_unstable_by(|a, b| a.guest.cmp(&b.guest));
        mounts
    }
}
