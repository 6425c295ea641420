//! Keeping what a sandbox adds to package caches.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sbx_caches::{Content, InUse, RunDir, Store};
use sbx_launch::setup::Lent;
use sbx_policy::{Access, Engine, KeptCache, Mount, MountKind, Origin, Plan};

use crate::engines::{Lasting, ending};
use crate::host::Caller;

const CACHE: Origin = Origin::Default("package cache");

/// The stores that one sandbox uses.
pub(super) struct KeptCaches {
    store: Option<Store>,
    pub(super) run_dir: Option<RunDir>,
    pub(super) lasting: Vec<Lasting>,
    began: SystemTime,
    _in_use: Vec<InUse>,
}

fn not_kept(what: &Path, cause: &io::Error) -> String {
    format!("what is added to {what:?} is not kept: {cause}; --fresh-caches does without")
}

impl KeptCaches {
    /// Readies the stores for `plan`. A run goes on without what fails, and says so in `notices`.
    pub(super) fn prepare(plan: &Plan, caller: &Caller, notices: &mut Vec<String>) -> Self {
        let dirs = plan.policy().cache_stores().iter();
        let stores: Vec<_> =
            dirs.map(|dir| Store::new(caller.cwd.join(dir), plan.project())).collect();
        let (store, began) = (stores.first().cloned(), SystemTime::now());
        let mut kept =
            Self { store, run_dir: None, lasting: Vec::new(), began, _in_use: Vec::new() };
        let mut names = Vec::new();
        for mount in plan.mounts() {
            if let MountKind::Stack { source, layers, name } = &mount.kind {
                let over_host = layers.split_last().filter(|(last, _)| *last == source);
                for layer in over_host.into_iter().flat_map(|(_, upper)| upper) {
                    let _ = Store::refresh(layer, source);
                }
                names.push(name);
            }
        }
        let ready = match plan.engine() {
            Engine::Bwrap if !names.is_empty() && !plan.kept_caches().is_empty() => {
                kept.make_run_dir(&names)
            }
            Engine::Landlock | Engine::Seatbelt => kept.make_lasting(plan, caller),
            _ => Ok(()),
        };
        notices.extend(ready.err().map(|cause| not_kept(plan.home(), &cause)));
        kept._in_use = stores.iter().filter_map(Store::in_use).collect();
        kept
    }

    /// bubblewrap gives no way to an overlay's writes but a folder of the host's.
    fn make_run_dir(&mut self, names: &[&String]) -> io::Result<()> {
        let Some(dir) = self.store.as_ref().map(Store::run_dir).transpose()? else { return Ok(()) };
        for (name, part) in names.iter().flat_map(|name| [(name, "upper"), (name, "work")]) {
            std::fs::create_dir_all(dir.path().join(name).join(part))?;
        }
        self.run_dir = Some(dir);
        Ok(())
    }

    /// Without mounts, each tool gets a folder of the project's own, always at the same path.
    fn make_lasting(&mut self, plan: &Plan, caller: &Caller) -> io::Result<()> {
        let policy = plan.policy();
        if let Some(dir) = policy.kept_home().map(|dir| caller.cwd.join(dir)) {
            let lasting = Lasting { guest: plan.home().to_owned(), dir: dir.canonicalize()? };
            self.lasting.push(lasting.clone());
            return fill(
                &Store::new(dir.with_added_extension("drafts"), plan.project()),
                &lasting,
                plan,
            );
        }
        let keeps = policy.exposes_toolchains() && !policy.is_read_only() && !policy.is_lenient();
        let Some(store) = self.store.as_ref().filter(|_| keeps && !policy.is_workspace()) else {
            return Ok(());
        };
        for (_, path) in sbx_detect::cache_homes(&caller.env, &caller.user.home) {
            let first =
                path.strip_prefix(&caller.user.home).ok().and_then(|rest| rest.iter().next());
            let written = first.map_or(path.clone(), |name| plan.home().join(name));
            let guest = match plan.mount_at(&written).map(|mount| &mount.kind) {
                Some(MountKind::Symlink { .. }) => {
                    written.canonicalize().unwrap_or(written.clone())
                }
                _ => written.clone(),
            };
            let around = plan.mount_at(&guest);
            let is_users = |it: &Mount| it.origin.is_explicit() && it.guest.starts_with(&guest);
            if around.is_some_and(|mount| !matches!(mount.kind, MountKind::Scratch { .. }))
                || plan.mounts().iter().any(is_users)
                || self.lasting.iter().any(|known| guest.starts_with(&known.guest))
            {
                continue;
            }
            let is_cache =
                around.is_some_and(|mount| mount.guest == guest && mount.origin == CACHE);
            store.make_own(&guest, is_cache)?;
            let lasting = Lasting { dir: store.own(&guest), guest };
            fill(store, &lasting, plan)?;
            let by_link = Lasting { guest: written, ..lasting.clone() };
            self.lasting.extend((by_link.guest != lasting.guest).then_some(by_link));
            self.lasting.push(lasting);
        }
        Ok(())
    }

    /// Adds the sandbox's writes to the store, once it has no process left. Gives what failed.
    pub(super) fn save(&self, plan: &Plan, lent: &[(Lent, OwnedFd)]) -> Vec<String> {
        // Most caches are not in use, which one look at the home shows.
        let home = Lent::Path(plan.home().into());
        let listed = folder(lent, &home).and_then(|home| std::fs::read_dir(home).ok());
        let made: Option<Vec<_>> =
            listed.map(|it| it.flatten().map(|it| plan.home().join(it.file_name())).collect());
        let may_exist = |cache: &&KeptCache| {
            made.as_ref().is_none_or(|made| {
                made.iter().any(|it| cache.guest.starts_with(it))
                    || !cache.guest.starts_with(plan.home())
            })
        };
        let save = |cache: &KeptCache| {
            let (store, mount) = self.store.as_ref().zip(plan.mount_at(&cache.guest))?;
            let written = self.written(cache, mount, lent)?;
            std::fs::read_dir(&written).ok()?.next()?.ok()?;
            let layers =
                if let MountKind::Stack { layers, .. } = &mount.kind { &layers[..] } else { &[] };
            let below: Vec<_> = layers.iter().filter(|it| **it != cache.kept).cloned().collect();
            let added = match cache.is_whole {
                true => store.add_whole(&written, &cache.kept, &cache.path),
                false => store.add((&written, self.began), &cache.kept, &cache.path, &below),
            };
            added.err().map(|cause| not_kept(&cache.path, &cause))
        };
        plan.kept_caches().iter().filter(may_exist).filter_map(save).collect()
    }

    /// The folder with the writes to `cache`, which is on `mount`.
    fn written(
        &self,
        cache: &KeptCache,
        mount: &Mount,
        lent: &[(Lent, OwnedFd)],
    ) -> Option<PathBuf> {
        let wanted = ending::writes_of(mount)?;
        let top = match (&self.run_dir, &wanted) {
            (Some(dir), Lent::OverlayWrites) => dir.path().to_owned(),
            _ => folder(lent, &wanted)?,
        };
        if let MountKind::Stack { name, .. } = &mount.kind {
            return Some(top.join(name).join("upper"));
        }
        // A link there would lead to the host's files.
        cache.guest.strip_prefix(&mount.guest).ok()?.iter().try_fold(top, |path, name| {
            Some(path.join(name)).filter(|next| next.symlink_metadata().is_ok_and(|it| it.is_dir()))
        })
    }
}

fn folder(lent: &[(Lent, OwnedFd)], wanted: &Lent) -> Option<PathBuf> {
    let (_, fd) = lent.iter().find(|(it, _)| it == wanted)?;
    Some(format!("/proc/self/fd/{}", fd.as_raw_fd()).into())
}

/// Gives a lasting folder what the plan has there.
fn fill(store: &Store, Lasting { guest, dir }: &Lasting, plan: &Plan) -> io::Result<()> {
    let mut linked: Option<&Path> = None;
    for mount in plan.mounts() {
        let Ok(name) = mount.guest.strip_prefix(guest) else { continue };
        let content = match (&mount.kind, mount.kind.host_access()) {
            _ if linked.is_some_and(|link| name.starts_with(link)) => continue,
            (MountKind::Scratch { .. }, _) if mount.origin == CACHE => {
                Content::Folder(&mount.guest)
            }
            (MountKind::File { contents }, _) => Content::File(contents),
            (MountKind::Symlink { .. }, _) => Content::Link(&mount.guest),
            (_, Some((source, access)))
                if access > Access::None && !source.starts_with(store.dir()) =>
            {
                Content::Link(source)
            }
            _ => continue,
        };
        linked = matches!(content, Content::Link(_)).then_some(name);
        store.put(dir, name, content)?;
    }
    Ok(())
}
