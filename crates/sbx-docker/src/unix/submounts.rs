//! File systems beneath a read-only folder, which Docker before version 25 leaves writable.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use sbx_policy::{Access, MountKind, Plan};

/// Each such mount point of the host, with its place inside.
pub(super) fn beneath_read_only(plan: &Plan) -> Vec<(PathBuf, PathBuf)> {
    let table = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    let mut points = mount_points(&table);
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

fn mount_points(table: &[u8]) -> Vec<PathBuf> {
    let lines = table.split(|&byte| byte == b'\n');
    lines.filter_map(|line| line.split(|&byte| byte == b' ').nth(4)).map(unescape).collect()
}

/// The kernel writes white space and backslashes as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        bytes.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

#[test]
fn mount_points_are_unescaped() {
    let table = b"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:9 / /a\\040b\\134 rw - tmpfs x rw\n";
    assert_eq!(mount_points(table), ["/", "/a b\\"].map(PathBuf::from));
}
