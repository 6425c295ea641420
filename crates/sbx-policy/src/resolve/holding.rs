//! Guarding protected paths so that a change succeeds inside, and is held for review.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Resolver;
use super::caches::fnv1a;
use super::lookup::{Found, rebase};
use crate::{Access, Entry, Held, Holding, MountKind, Origin};

/// Where the copies of single files are inside. `/dev` is never part of an image.
const COPIES: &str = "/dev/.sbx";
/// A nested sandbox makes a `/dev` of its own.
const COPIES_IF_NESTED: &str = "/run/sbx/held";
/// Packages that a tool installs beside its settings. They are too many to copy.
const PACKAGES: &str = "node_modules";

/// One real path to hold.
pub(super) struct Wanted {
    name: PathBuf,
    entry: Option<Entry>,
    way: Way,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Way {
    /// The user has granted exactly this path.
    Lifted,
    /// A folder that only some protected names are in. It is copied, or else left to them.
    Shared,
    /// A file or folder of sbx's table. Tools that are not git would not follow a link.
    Listed,
    Asked(Holding),
}

impl Resolver<'_> {
    /// The folder for private copies, if this run holds changes.
    pub(super) fn copies(&self) -> Option<PathBuf> {
        let store = self.policy.protected_store.as_ref()?;
        // sbx could not read, or put back, what another user has written.
        (!self.engine.capabilities().profile && !self.policy.map_users)
            .then(|| store.join("copies"))
    }

    pub(super) fn want_held(&mut self, name: &Path, found: Found, way: Way, origin: &Origin) {
        // Replacing a link on the way would redirect the name.
        let links = found.links.into_iter().map(|link| {
            (link.at, Some(Entry::Symlink(link.target)), way.min(Way::Asked(Holding::Check)))
        });
        for (path, entry, way) in links.chain([(found.real, found.entry, way)]) {
            let wanted = Wanted { name: name.to_owned(), entry, way, origin: origin.clone() };
            self.wanted.push((path, wanted));
        }
    }

    pub(super) fn place_held(&mut self) {
        let Some(copies) = self.copies() else { return };
        let mut wanted = std::mem::take(&mut self.wanted);
        // Parents first, so that what a copy covers is seen to need nothing.
        wanted.sort_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
        let protected: Vec<_> = wanted.iter().map(|(path, _)| path.as_path()).collect();
        for (path, wanted) in &wanted {
            let roots = path.ancestors().filter(|it| self.writable.contains(it.as_os_str()));
            let Some(root) = roots.last() else { continue };
            let (name, root) = (wanted.name.clone(), root.to_owned());
            let (path, excepted) = (path.clone(), Vec::new());
            let (is_checked, is_lifted) = (false, wanted.way == Way::Lifted);
            let mut held = Held {
                name,
                path,
                root,
                copy: None,
                exists: wanted.entry.is_some(),
                is_checked,
                is_lifted,
                excepted,
            };
            for guest in self.directly_writable_at(&held.path) {
                self.hold(&mut held, guest, wanted, &copies, &protected);
            }
            self.out.held.push(held);
        }
    }

    /// The places inside where a write would change the host's `path`.
    fn directly_writable_at(&self, path: &Path) -> Vec<PathBuf> {
        let is_direct = |guest: &PathBuf| {
            let access = self.tree.showing(path, guest).and_then(|it| it.kind.host_access());
            access.is_some_and(|(_, access)| access == Access::Write)
        };
        self.places_of(path).filter(is_direct).collect()
    }

    fn hold(&mut self, held: &mut Held, guest: PathBuf, it: &Wanted, copies: &Path, all: &[&Path]) {
        let (can, is_dir) = (self.engine.capabilities(), it.entry == Some(Entry::Dir));
        let must_refuse = self.policy.strict
            || held.path == held.root
            || self.features.uncopyable.contains(&held.path);
        let can_mount =
            can.own_mounts && !self.host.removable.iter().any(|it| held.path.starts_with(it));
        let holding = match (it.way, &it.entry) {
            (Way::Lifted, _) => return,
            (Way::Shared, _) if !is_dir || must_refuse || !can_mount => return,
            (_, None) => Holding::Check,
            _ if must_refuse => Holding::Refuse,
            // The files in it that matter are checked each for itself.
            (Way::Asked(Holding::Refuse), _) if is_dir && !can.own_mounts => return,
            (_, Some(Entry::Symlink(_))) => Holding::Check,
            _ if !can_mount => Holding::Check,
            (Way::Asked(Holding::Copy), _) if can.oci && !is_dir => Holding::Check,
            (Way::Asked(holding), _) => holding,
            (Way::Shared | Way::Listed, _) if is_dir => Holding::Copy,
            (Way::Shared | Way::Listed, _) => Holding::Check,
        };
        let copy = || copies.join(format!("{:016x}", fnv1a(&held.path)));
        match holding {
            Holding::Refuse => self.protect(&held.path, guest, &it.entry, &it.origin),
            Holding::Copy if is_dir => self.copy_folder(guest, it, copy(), all, held),
            Holding::Copy => self.copy_file(guest, it, copy(), held),
            Holding::Check => self.check(&guest, it, held),
        }
    }

    fn check(&mut self, guest: &Path, wanted: &Wanted, held: &mut Held) {
        held.is_checked = true;
        let is_empty = || self.lookup.fs.list(&held.path).is_ok_and(|names| names.is_empty());
        match wanted.entry {
            None => self.out.watched.push(held.path.clone()),
            Some(Entry::Dir) if is_empty() => self.out.watched.push(held.path.clone()),
            Some(_) => self.out.exposed.push(held.path.clone()),
        }
        if wanted.entry == Some(Entry::Dir) {
            held.excepted.extend(self.ruled_below(guest, &held.path));
        }
    }

    /// The host paths in the folder `path`, which is at `guest`, that have a mount of their own.
    fn ruled_below(&self, guest: &Path, path: &Path) -> Vec<PathBuf> {
        let inner = self.tree.iter().filter(|mount| mount.guest != guest);
        inner.filter_map(|mount| rebase(&mount.guest, guest, path)).collect()
    }

    fn copy_file(&mut self, guest: PathBuf, wanted: &Wanted, copy: PathBuf, held: &mut Held) {
        let copies = if self.policy.allow_nested { COPIES_IF_NESTED } else { COPIES };
        let inside = Path::new(copies).join(copy.file_name().unwrap_or_default());
        let target = inside.join(held.path.file_name().unwrap_or_default());
        let folder = MountKind::Bind { source: copy.clone(), is_dir: true, access: Access::Write };
        self.tree.put(inside, folder, Origin::Default("a private copy, held for review"));
        let link = MountKind::HeldFile { source: held.path.clone(), target };
        self.tree.put(guest, link, wanted.origin.clone());
        held.copy = Some(copy);
    }

    fn copy_folder(
        &mut self,
        guest: PathBuf,
        wanted: &Wanted,
        copy: PathBuf,
        protected: &[&Path],
        held: &mut Held,
    ) {
        // A subfolder that nothing protects may be vast, so it stays the host's own.
        let mut own = BTreeMap::new();
        for (name, is_dir) in self.lookup.fs.list(&held.path).unwrap_or_default() {
            let path = held.path.join(&name);
            if is_dir && wanted.way == Way::Shared && !protected.contains(&&*path) {
                own.insert(path, Access::Write);
            } else if is_dir && name == PACKAGES {
                own.insert(path, Access::Read);
            }
        }
        // A rule of the user's is about the host's file, and would not fit on a copy.
        let is_in_own = |path: &PathBuf| own.keys().any(|folder| path.starts_with(folder));
        if !self.ruled_below(&guest, &held.path).iter().all(is_in_own) {
            return if wanted.way != Way::Shared {
                self.check(&guest, wanted, held)
            };
        }
        for (source, access) in own {
            let inner = guest.join(source.file_name().unwrap_or_default());
            if self.tree.at(&inner).is_none() {
                let kind = MountKind::Bind { source: source.clone(), is_dir: true, access };
                self.tree.put(inner, kind, wanted.origin.clone());
            }
            held.excepted.push(source);
        }
        let kind = MountKind::HeldFolder { source: held.path.clone(), copy: copy.clone() };
        self.tree.put(guest, kind, wanted.origin.clone());
        held.copy = Some(copy);
    }
}
