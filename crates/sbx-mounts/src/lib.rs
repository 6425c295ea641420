#![doc = include_str!("../README.md")]
#![cfg(unix)]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// File systems for which a server answers, or fails to.
const SERVED: &[&str] =
    &["9p", "afs", "ceph", "cifs", "fuse", "fuseblk", "lustre", "nfs", "nfs4", "smb3", "virtiofs"];

/// One line of `/proc/PID/mountinfo`.
#[derive(Debug, Clone)]
pub struct Mount {
    /// The folder of its file system that it shows.
    pub root: PathBuf,
    /// Where it is.
    pub point: PathBuf,
    /// The type of its file system, such as `fuse.sshfs`.
    pub kind: String,
    options: String,
}

impl Mount {
    /// Whether its file system has this option.
    pub fn has_option(&self, name: &str) -> bool {
        self.options.split(',').any(|option| option == name)
    }

    /// Whether a call on it waits for another program or machine.
    pub fn has_server(&self) -> bool {
        self.kind.split('.').next().is_some_and(|kind| SERVED.contains(&kind))
    }
}

/// This process's mounts, of which a later one covers an earlier. None, except on Linux.
pub fn current() -> Vec<Mount> {
    parse(&std::fs::read("/proc/self/mountinfo").unwrap_or_default()).collect()
}

/// The mounts in the text of a `mountinfo` file.
pub fn parse(table: &[u8]) -> impl Iterator<Item = Mount> {
    table.split(|&byte| byte == b'\n').filter_map(|line| {
        let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
        let [_, _, _, root, point, .., b"-", kind, _, options] = fields[..] else { return None };
        let [kind, options] = [kind, options].map(|text| String::from_utf8_lossy(text).into());
        Some(Mount { root: unescape(root), point: unescape(point), kind, options })
    })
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
