//! Deciding what stands in for a cache that cannot be overlaid.

use std::path::{Path, PathBuf};

use sbx_policy::{Access, Error, Features, MountKind, Plan};

/// Plans with `plan`, having found the caches to copy where this host cannot overlay them.
pub(crate) fn with_copies(
    features: &Features,
    plan: impl Fn(&Features) -> Result<Plan, Error>,
) -> Result<Plan, Error> {
    let mut features = features.clone();
    if !features.overlays || !features.unlayerable.is_empty() {
        let ideal = plan(&Features::default())?;
        // A copy is made last, so it can have no mount inside.
        let is_leaf = |cache: &Path| {
            let inside = |other: &Path| other != cache && other.starts_with(cache);
            !ideal
                .mounts()
                .iter()
                .any(|mount| mount.kind.host_access().is_some_and(|(path, _)| inside(path)))
        };
        let falls_back = |cache: &&Path| {
            !features.overlays || features.unlayerable.iter().any(|known| known == cache)
        };
        features.copyable = copyable(layered(&ideal).filter(falls_back).filter(|it| is_leaf(it)));
    }
    plan(&features)
}

/// The caches that the plan overlays.
fn layered(plan: &Plan) -> impl Iterator<Item = &Path> {
    plan.mounts().iter().filter_map(|mount| match &mount.kind {
        MountKind::Overlay { source } | MountKind::Stack { source, .. } => Some(source.as_path()),
        MountKind::Bind { source, access: Access::Layered, .. } if plan.policy().is_workspace() => {
            Some(source)
        }
        _ => None,
    })
}

/// The overlaid caches with a mount beneath them, which the kernel refuses; failing that, all.
#[cfg(unix)]
pub(crate) fn suspects(plan: &Plan) -> Vec<PathBuf> {
    let mounts = sbx_mounts::current();
    let has_mount =
        |cache: &&Path| mounts.iter().any(|it| it.point != *cache && it.point.starts_with(cache));
    let with_mounts: Vec<_> = layered(plan).filter(has_mount).map(Path::to_owned).collect();
    if with_mounts.is_empty() { layered(plan).map(Path::to_owned).collect() } else { with_mounts }
}

/// Those of `caches` that are small. A walk must not enter a mount whose server may be silent.
#[cfg(unix)]
fn copyable<'a>(caches: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    let mounts = std::cell::LazyCell::new(sbx_mounts::current);
    let has_served =
        |cache: &Path| mounts.iter().any(|it| it.has_server() && it.point.starts_with(cache));
    caches.filter(|it| !has_served(it) && sbx_caches::is_small(it)).map(Path::to_owned).collect()
}

#[cfg(not(unix))]
fn copyable<'a>(_: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    Vec::new()
}
