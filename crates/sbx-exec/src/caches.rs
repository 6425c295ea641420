//! Deciding what stands in for a cache that cannot be overlaid.

use std::path::Path;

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
        features.copyable = layered(&ideal)
            .filter(falls_back)
            .filter(|cache| is_leaf(cache) && is_copyable(cache))
            .map(Path::to_owned)
            .collect();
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
pub(crate) fn suspects(plan: &Plan) -> Vec<std::path::PathBuf> {
    let with_mounts: Vec<_> =
        layered(plan).filter(|it| has_mount_beneath(it)).map(Path::to_owned).collect();
    if with_mounts.is_empty() { layered(plan).map(Path::to_owned).collect() } else { with_mounts }
}

#[cfg(unix)]
fn has_mount_beneath(cache: &Path) -> bool {
    sbx_mounts::current().iter().any(|mount| mount.point != cache && mount.point.starts_with(cache))
}

/// A walk must not enter a mount whose server may be dead or silent.
#[cfg(unix)]
fn is_copyable(cache: &Path) -> bool {
    let is_served = |it: &sbx_mounts::Mount| it.has_server() && it.point.starts_with(cache);
    !sbx_mounts::current().iter().any(is_served) && sbx_caches::is_small(cache)
}

#[cfg(not(unix))]
fn is_copyable(_: &Path) -> bool {
    false
}
