//! Deciding what stands in for a cache that cannot be overlaid.

use std::path::Path;

#[cfg(unix)]
use sbx_caches::is_small;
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
            .filter(|cache| is_leaf(cache) && is_small(cache))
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
    use std::os::unix::ffi::OsStrExt;

    let table = std::fs::read("/proc/self/mounts").unwrap_or_default();
    let points = table
        .split(|&byte| byte == b'\n')
        .filter_map(|line| line.split(|&byte| byte == b' ').nth(1));
    let points: Vec<_> =
        points.map(|point| Path::new(std::ffi::OsStr::from_bytes(point))).collect();
    let has_mount =
        |cache: &&Path| points.iter().any(|point| point != cache && point.starts_with(cache));
    let with_mounts: Vec<_> = layered(plan).filter(has_mount).map(Path::to_owned).collect();
    if with_mounts.is_empty() { layered(plan).map(Path::to_owned).collect() } else { with_mounts }
}

#[cfg(not(unix))]
fn is_small(_: &Path) -> bool {
    false
}
