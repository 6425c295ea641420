//! How a cache is made writable inside without changing it on the host.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Resolver;
use crate::{Access, CacheUse, KeptCache, MountKind, Network};

/// A folder of kept caches, and the names in it.
pub(super) type Store = (PathBuf, Vec<OsString>);

impl Resolver<'_> {
    pub(super) fn find_cache_stores(&mut self) {
        let (policy, has_layers) = (self.policy, self.engine.capabilities().overlays);
        for store in policy.cache_stores.iter().filter(|_| has_layers && !policy.is_workspace()) {
            let Ok(found) = self.lookup.find(&self.host.cwd.join(store)) else { continue };
            let names = self.lookup.fs.list(&found.real).unwrap_or_default();
            self.cache_stores.push((found.real, names.into_iter().map(|(name, _)| name).collect()));
        }
    }

    /// The mount for the cache `source`, which may not exist, and which appears at `guest`. `None`
    /// if a private folder will do. `usage` is known for detected caches.
    pub(super) fn cache_mount(
        &mut self,
        (source, exists): (PathBuf, bool),
        guest: &Path,
        usage: Option<CacheUse>,
    ) -> Option<MountKind> {
        let has_overlays = self.engine.capabilities().overlays;
        let layerable = has_overlays && !self.features.unlayerable.contains(&source);
        let name = layer_name(&source);
        if layerable
            && exists
            && let Some(workspace) = &self.policy.workspace
        {
            let store = Some(workspace.layers.join(name));
            self.out.layers.push(self.layer(&source, store));
            return Some(MountKind::Bind { source, is_dir: true, access: Access::Layered });
        }
        let is_whole = !layerable || !self.features.overlays;
        let name = if is_whole { name + ".whole" } else { name };
        let has_it = |(_, names): &&Store| names.iter().any(|known| *known == *name);
        let mut layers: Vec<_> =
            self.cache_stores.iter().filter(has_it).map(|(dir, _)| dir.join(&name)).collect();
        let keeping = self.cache_stores.first().filter(|_| !self.policy.is_read_only());
        if let Some(kept) = keeping.map(|(dir, _)| dir.join(&name)) {
            if is_whole && layers.first() == Some(&kept) {
                return Some(MountKind::Bind { source: kept, is_dir: true, access: Access::Write });
            }
            let (path, guest) = (source.clone(), guest.to_owned());
            self.out.kept_caches.push(KeptCache { path, guest, kept, is_whole });
        }
        if is_whole {
            return exists.then(|| self.stand_in(source, usage));
        }
        if self.cache_stores.is_empty() {
            return exists.then_some(MountKind::Overlay { source });
        }
        layers.extend(exists.then(|| source.clone()));
        (!layers.is_empty()).then_some(MountKind::Stack { source, layers, name })
    }

    /// The best that can be done without an overlay.
    fn stand_in(&mut self, source: PathBuf, usage: Option<CacheUse>) -> MountKind {
        let has_overlays = self.engine.capabilities().overlays;
        let downloads = self.policy.network() == Network::Host || !self.policy.egress.is_empty();
        let must_write = usage.is_some_and(|usage| downloads || usage == CacheUse::AlwaysWrites);
        let shown = format!("{source:?}");
        let (kind, outcome) = if has_overlays && self.features.copyable.contains(&source) {
            (MountKind::Copy { source }, "is copied for this run")
        } else if must_write {
            (MountKind::Scratch { size: None, mode: 0o755 }, "starts empty")
        } else {
            (MountKind::Bind { source, is_dir: true, access: Access::Read }, "is read-only")
        };
        // An engine that never has overlays would repeat this for every default cache at every run.
        if has_overlays || usage.is_none() {
            self.out
                .notices
                .push(format!("the cache {shown} cannot be overlaid here, so it {outcome}"));
        }
        kind
    }
}

/// The folder that keeps a cache's layer. Stored workspaces depend on it, so it must not change.
fn layer_name(cache: &Path) -> String {
    format!("cache-{:016x}", fnv1a(cache))
}

/// A hash that no later release will compute differently.
pub(super) fn fnv1a(path: &Path) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    path.as_os_str().as_encoded_bytes().iter().fold(0xcbf2_9ce4_8422_2325, step)
}

#[test]
fn layer_names_are_fixed() {
    assert_eq!(layer_name(Path::new("a")), "cache-af63dc4c8601ec8c");
}
