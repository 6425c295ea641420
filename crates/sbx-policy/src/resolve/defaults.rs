//! Placing defaults, which give way to whatever the user wrote.

use std::path::{Path, PathBuf};

use super::Resolver;
use super::lookup::{Found, rebase};
use crate::host::Provision;
use crate::rule::{Grant, Restriction};
use crate::{Access, CacheUse, Entry, Mount, MountKind, Origin};

impl Resolver<'_> {
    /// Whether the user's own grants, or the project, already decide what is at `guest`.
    fn is_claimed(&self, guest: &Path) -> bool {
        self.tree
            .covering(guest)
            .is_some_and(|mount| mount.origin.is_explicit() || mount.guest == self.out.workdir)
    }

    pub(super) fn put_default(&mut self, guest: PathBuf, kind: MountKind, reason: &'static str) {
        let is_hidden = matches!(kind, MountKind::File { .. })
            && self.written_restriction(&guest) == Some(Restriction::Hide);
        if !self.is_claimed(&guest) && !is_hidden {
            self.tree.put(guest, kind, Origin::Default(reason));
        }
    }

    /// Follows a detected path, unless it is missing, unsafe or hidden by the user.
    fn find_default(&mut self, path: &Path) -> Option<Found> {
        let found = self.lookup.existing(path)?;
        self.usable(found)
    }

    /// As [`find_default`](Self::find_default), for a folder that a tool makes if it is missing.
    fn find_tool_folder(&mut self, path: &Path) -> Option<Found> {
        let found = self.lookup.find(path).ok().filter(|it| it.is_dir() || it.entry.is_none())?;
        self.usable(found)
    }

    pub(super) fn is_kept_home(&self, mount: &Mount) -> bool {
        self.policy.home.is_some() && mount.guest == self.out.home && !mount.origin.is_explicit()
    }

    /// Whether `guest` is in a folder that only this sandbox has.
    fn is_private(&self, guest: &Path) -> bool {
        let is_own =
            |it: &Mount| matches!(it.kind, MountKind::Scratch { .. }) || self.is_kept_home(it);
        self.tree.covering(guest).is_some_and(is_own)
    }

    fn usable(&self, found: Found) -> Option<Found> {
        let is_usable = matches!(found.entry, None | Some(Entry::Dir | Entry::File))
            && !self.out.home.starts_with(&found.real)
            && !["/tmp", "/var/tmp", "/etc", "/dev/shm"]
                .iter()
                .any(|dir| found.real.as_os_str() == *dir)
            && self.escaping_link(&found).is_none()
            && self.check_grant("", Grant::Read, &found.real).is_ok()
            && self.written_restriction(&found.real) != Some(Restriction::Hide);
        is_usable.then_some(found)
    }

    /// Shows a host path read-only, if it exists and does not show already.
    pub(super) fn share(&mut self, path: &Path, origin: Origin) {
        let Some(found) = self.find_default(path) else {
            return self.share_around_home(path, origin);
        };
        self.keep_links(&found, &origin);
        let guest = self.guest_of(&found.real);
        if self.tree.showing(&found.real, &guest).is_none() && !self.is_claimed(&guest) {
            let (is_dir, source) = (found.is_dir(), found.real);
            self.tree.put(guest, MountKind::Bind { source, is_dir, access: Access::Read }, origin);
        }
    }

    /// Shows a system folder that holds the home directory; the private home then covers that.
    fn share_around_home(&mut self, path: &Path, origin: Origin) {
        let is_around =
            origin == Origin::Default("system folder") && self.out.home.starts_with(path);
        if is_around
            && self.written_restriction(path) != Some(Restriction::Hide)
            && !self.is_claimed(path)
        {
            let kind =
                MountKind::Bind { source: path.to_owned(), is_dir: true, access: Access::Read };
            self.tree.put(path.to_owned(), kind, origin);
        }
    }

    fn place_cache(&mut self, path: &Path, usage: CacheUse) {
        let origin = Origin::Default("package cache");
        let found = match self.lookup.find(path) {
            Ok(found) if found.entry.is_none() => return self.place_new_cache(path, found, usage),
            found => found.ok().filter(Found::is_dir).and_then(|found| self.usable(found)),
        };
        let Some(found) = found else { return };
        if self.written_restriction(&found.real) == Some(Restriction::Protect) {
            return self.share(path, origin);
        }
        self.keep_links(&found, &origin);
        let guest = self.guest_of(&found.real);
        let around =
            self.tree.showing(&found.real, &guest).and_then(|mount| mount.kind.host_access());
        let is_only_readable = around.is_some_and(|(_, access)| access == Access::Read);
        if self.tree.at(&guest).is_none()
            && (is_only_readable || around.is_none() && !self.is_claimed(&guest))
            && let Some(kind) = self.cache_mount((found.real, true), &guest, Some(usage))
        {
            self.tree.put(guest, kind, origin);
        }
    }

    /// For a cache that the host lacks, so that there is nothing of the host's to check.
    fn place_new_cache(&mut self, path: &Path, found: Found, usage: CacheUse) {
        if self.cache_stores.is_empty() {
            return;
        }
        if !found.links.is_empty() || !self.is_private(&found.real) {
            self.place_private_dir(path);
        }
        let guest = found.real.clone();
        if self.is_private(&guest)
            && let Some(kind) = self.cache_mount((found.real, false), &guest, Some(usage))
        {
            self.tree.put(guest, kind, Origin::Default("package cache"));
        }
    }

    fn place_private_dir(&mut self, path: &Path) {
        let Some(found) = self.find_tool_folder(path) else { return };
        self.keep_links(&found, &Origin::Default("tool home"));
        // No mount point may be made in a folder of the host's.
        let has_place = found.is_dir() || self.tree.covering(&found.real).is_none();
        if has_place && !self.is_private(&found.real) {
            let scratch = MountKind::Scratch { size: self.policy.limits.tmp_size, mode: 0o755 };
            self.put_default(found.real, scratch, "tool home");
        }
    }

    fn place_file(&mut self, path: &Path, contents: &[u8]) {
        // Follow the links that are recreated inside; the file itself is not the host's.
        let mut guest = path.to_owned();
        for (link, _) in &self.links {
            if let Some(found) = self.lookup.existing(&link.at) {
                guest = rebase(&guest, &link.at, &found.real).unwrap_or(guest);
            }
        }
        let is_own_root = self.out.root.is_none() && self.engine.capabilities().overlays;
        if self.is_private(&guest) || is_own_root && self.tree.covering(&guest).is_none() {
            self.put_default(guest, MountKind::File { contents: contents.to_owned() }, "generated");
        }
    }

    pub(super) fn place_provisions(&mut self) {
        let toolchains = self.policy.exposes_toolchains() && !self.engine.capabilities().oci;
        let provisions = &self.host.provisions;
        // Private folders come first and files last, whatever the order of detection.
        for provision in provisions.iter().filter(|_| toolchains) {
            if let Provision::PrivateDir(path) = provision {
                self.place_private_dir(path);
            }
        }
        for provision in provisions.iter().filter(|_| toolchains) {
            match provision {
                Provision::Toolchain(path) => self.share(path, Origin::Default("toolchain")),
                Provision::Cache(path, usage) => self.place_cache(path, *usage),
                Provision::PrivateDir(_) | Provision::File(..) => {}
            }
        }
        for provision in provisions {
            if let Provision::File(path, contents) = provision {
                self.place_file(path, contents);
            }
        }
    }

    /// Arguments and generated build files name the project as the shell does.
    pub(super) fn keep_links_to_cwd(&mut self) {
        let found = self.host.logical_cwd.as_ref().and_then(|path| self.lookup.existing(path));
        // The variable is stale if the caller changed its folder without a shell.
        let Some(mut found) = found.filter(|it| it.real == self.out.start_dir) else { return };
        found.links.retain(|link| !self.tree.iter().any(|mount| mount.guest.starts_with(&link.at)));
        self.keep_links(&found, &Origin::Default("the project"));
    }

    /// Recreates each link that does not already show through a mount.
    pub(super) fn place_links(&mut self) {
        for (link, origin) in std::mem::take(&mut self.links) {
            let guest = self.guest_of(&link.at);
            let has_room = self.tree.covering(&guest).is_none_or(|mount| {
                mount.guest != guest
                    && matches!(mount.kind, MountKind::Scratch { .. } | MountKind::Dev)
            });
            // In an image, the place may be a folder of the image's own.
            let in_image = (self.out.root.is_some() || self.engine.capabilities().oci)
                && self.tree.covering(&guest).is_none();
            if has_room && !in_image {
                self.tree.put(guest, MountKind::Symlink { target: link.target }, origin);
            }
        }
    }
}
