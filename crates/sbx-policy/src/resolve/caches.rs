//! How a cache is made writable inside without changing it on the host.

use std::path::{Path, PathBuf};

use super::Resolver;
use crate::{Access, CacheUse, Layer, MountKind, Network};

impl Resolver<'_> {
    /// An overlay on `source`, or the best stand-in for one. `usage` is known for detected caches.
    pub(super) fn cache_mount(&mut self, source: PathBuf, usage: Option<CacheUse>) -> MountKind {
        let has_mounts = self.engine.capabilities().overlays;
        let layerable = has_mounts && !self.features.unlayerable.contains(&source);
        if layerable && let Some(workspace) = &self.policy.workspace {
            let store = Some(workspace.layers.join(layer_name(&source)));
            self.out.layers.push(Layer { lower: source.clone(), store });
            return MountKind::Bind { source, is_dir: true, access: Access::Layered };
        }
        if layerable && self.features.overlays {
            return MountKind::Overlay { source };
        }
        let downloads = self.policy.network() == Network::Host || !self.policy.egress.is_empty();
        let must_write = usage.is_some_and(|usage| downloads || usage == CacheUse::AlwaysWrites);
        let shown = format!("{source:?}");
        let (kind, outcome) = if has_mounts && self.features.copyable.contains(&source) {
            (MountKind::Copy { source }, "is copied for this run")
        } else if must_write {
            (MountKind::Scratch { size: None, mode: 0o755 }, "starts empty")
        } else {
            (MountKind::Bind { source, is_dir: true, access: Access::Read }, "is read-only")
        };
        // An engine that never has overlays would repeat this for every default cache at every run.
        if has_mounts || usage.is_none() {
            self.out
                .notices
                .push(format!("the cache {shown} cannot be overlaid here, so it {outcome}"));
        }
        kind
    }
}

/// The folder that keeps a cache's layer. Stored workspaces depend on it, so it must not change.
fn layer_name(cache: &Path) -> String {
    let bytes = cache.as_os_str().as_encoded_bytes();
    let fnv1a = bytes.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    format!("cache-{fnv1a:016x}")
}

#[test]
fn layer_names_are_fixed() {
    assert_eq!(layer_name(Path::new("a")), "cache-af63dc4c8601ec8c");
}
