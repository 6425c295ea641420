//! File systems beneath a read-only folder, which Docker before version 25 leaves writable.

use std::path::PathBuf;

use sbx_policy::{Access, MountKind, Plan};

/// Each such mount point of the host, with its place inside.
pub(super) fn beneath_read_only(plan: &Plan) -> Vec<(PathBuf, PathBuf)> {
    let mut points: Vec<_> = sbx_mounts::current().into_iter().map(|mount| mount.point).collect();
    points.sort();
    points.dedup();
    let mut found = Vec::new();
    for mount in plan.mounts() {
        let MountKind::Bind { source, is_dir: true, access: Access::Read } = &mount.kind else {
            continue;
        };
        for point in points.iter().filter(|point| *point != source) {
            let Ok(rest) = point.strip_prefix(source) else { continue };
            let guest = mount.guest.join(rest);
            if plan.mount_at(&guest) == Some(mount) && point.exists() {
                found.push((point.clone(), guest));
            }
        }
    }
    found
}
