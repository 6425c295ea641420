//! The last pass: dropping needless mounts, checking mount points, and pinning folders.

use std::path::{Path, PathBuf};

use super::lookup::rebase;
use super::{Layout, Resolver};
use crate::{Access, Entry, Error, ErrorKind, Mount, MountKind};

impl Resolver<'_> {
    pub(super) fn finish(mut self) -> Result<Layout, Error> {
        let mut mounts = Vec::new();
        let mut pins = Vec::new();
        for mut mount in self.tree.sorted() {
            if self.is_needless(&mount) {
                self.tree.remove(&mount.guest);
                continue;
            }
            self.settle(&mut mount)?;
            if mount.guard {
                self.add_pins(&mount, &mut pins);
            }
            mounts.push(mount);
        }
        mounts.append(&mut pins);
        mounts.sort_by(|a, b| a.guest.cmp(&b.guest));
        mounts.dedup_by(|later, earlier| later.guest == earlier.guest);
        self.out.mounts = mounts;
        let mounts = &self.out.mounts;
        // A cache that ended up hidden or protected needs no layer.
        self.out.layers.retain(|layer| {
            let is_bound =
                |mount: &Mount| mount.kind.host_access() == Some((&layer.lower, Access::Layered));
            self.out.root.as_ref() == Some(&layer.lower)
                || layer.lower == self.out.project
                || mounts.iter().any(is_bound)
        });
        // What another rule puts in a cache is not the command's to keep.
        self.out.kept_caches.retain(|cache| {
            let place = cache.guest.as_os_str().as_encoded_bytes();
            let mut rests = mounts
                .iter()
                .filter_map(|it| it.guest.as_os_str().as_encoded_bytes().strip_prefix(place));
            rests.find(|rest| rest.is_empty() || rest[0] == b'/').is_none_or(<[u8]>::is_empty)
        });
        Ok(self.out)
    }

    /// Whether the mount around this one already gives the same. A mount on a file would
    /// needlessly stop it from being replaced by a rename.
    fn is_needless(&self, mount: &Mount) -> bool {
        let MountKind::Bind { source, access, .. } = &mount.kind else { return false };
        let is_layer = self.out.layers.iter().any(|layer| layer.lower == *source);
        self.tree.around(&mount.guest).is_some_and(|around| match &around.kind {
            MountKind::Bind { source: outer, access: outer_access, .. } => {
                !is_layer
                    && outer_access == access
                    && rebase(&mount.guest, &around.guest, outer).as_ref() == Some(source)
            }
            _ => false,
        })
    }

    /// Works out how the mount relates to the one around it, and checks that it can be made.
    fn settle(&mut self, mount: &mut Mount) -> Result<(), Error> {
        let own = mount.kind.host_access();
        mount.swappable = own.is_some_and(|(source, _)| self.writable_above(source).is_some());
        let Some(around) = self.tree.around(&mount.guest) else { return Ok(()) };
        let in_the_way = |what: &str| {
            Err(Error::invalid(
                format!(
                    "nothing can appear at {:?}, because {:?} is {what}",
                    mount.guest, around.guest
                ),
                "choose another place inside",
            ))
        };
        let (outer, outer_access) = match &around.kind {
            MountKind::Symlink { target } => return in_the_way(&format!("a link to {target:?}")),
            MountKind::File { .. } | MountKind::Socket { .. } => return in_the_way("a file"),
            MountKind::Proc { .. } => return in_the_way("the kernel's"),
            kind => match kind.host_access() {
                Some((outer, access)) if access > Access::None => (outer, access),
                _ => return Ok(()),
            },
        };
        // A workspace's own /tmp is sbx's to add mount points to, and so is a kept home.
        if around.guest == Path::new("/tmp")
            && self.policy.is_workspace()
            && !around.origin.is_explicit()
            || self.is_kept_home(around)
        {
            return Ok(());
        }
        let Some(beneath) = rebase(&mount.guest, &around.guest, outer) else { return Ok(()) };
        mount.on_host = true;
        mount.guard = match own {
            _ if matches!(mount.kind, MountKind::Socket { .. }) => false,
            Some((source, access)) => source == beneath && access < outer_access,
            None => matches!(mount.kind, MountKind::Pin { .. }),
        };
        let is_in_place = mount.guard || own.is_some_and(|(source, _)| source == beneath);
        if is_in_place { Ok(()) } else { self.check_mount_point(mount, &beneath) }
    }

    /// A mount point on a host folder must exist, since making one would leave a placeholder.
    fn check_mount_point(&mut self, mount: &Mount, beneath: &Path) -> Result<(), Error> {
        let wants_dir = !matches!(
            mount.kind,
            MountKind::Bind { is_dir: false, .. }
                | MountKind::Socket { .. }
                | MountKind::File { .. }
        );
        let found = self.lookup.existing(beneath);
        if found.is_some_and(|found| {
            found.links.is_empty() && (found.entry == Some(Entry::Dir)) == wants_dir
        }) {
            return Ok(());
        }
        let kind = if wants_dir { "folder" } else { "file" };
        Err(Error::new(
            ErrorKind::MissingPath,
            format!(
                "{:?} needs a real {kind} at {beneath:?} on the host to be mounted on",
                mount.guest
            ),
            format!(
                "create that {kind} (not a link), or choose a place outside the shared folders"
            ),
        ))
    }

    /// Renaming a folder above a guard would carry the guard away and free the guarded name.
    fn add_pins(&self, guard: &Mount, pins: &mut Vec<Mount>) {
        let Some(around) = self.tree.around(&guard.guest) else { return };
        let MountKind::Bind { source: outer, access: Access::Write, .. } = &around.kind else {
            return;
        };
        let between = guard.guest.ancestors().skip(1).take_while(|place| *place != around.guest);
        for guest in between {
            let source: PathBuf = rebase(guest, &around.guest, outer).unwrap_or_default();
            pins.push(Mount {
                guest: guest.to_owned(),
                kind: MountKind::Pin { source, is_dir: true },
                origin: guard.origin.clone(),
                guard: true,
                on_host: true,
                swappable: true,
            });
        }
    }
}
