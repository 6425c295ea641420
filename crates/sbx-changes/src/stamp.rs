//! What `stat` says of one name.

use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

/// Seconds and nanoseconds since the epoch.
pub(crate) type Time = (i64, i64);

/// A digest of one of the layer's entries, which changes when a run writes to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark(u64);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    mode: u32,
    pub(crate) size: u64,
    inode: u64,
    links: u64,
    pub(crate) device: u64,
    pub(crate) owner: (u32, u32),
    pub(crate) modified: Time,
    pub(crate) changed: Time,
}

impl Stamp {
    #[allow(clippy::unnecessary_cast)] // The fields' types differ between architectures.
    pub(crate) fn new(stat: &Stat) -> Self {
        Self {
            mode: stat.st_mode,
            size: stat.st_size as u64,
            inode: stat.st_ino as u64,
            links: stat.st_nlink as u64,
            device: stat.st_rdev as u64,
            owner: (stat.st_uid, stat.st_gid),
            modified: (stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: (stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }

    /// A stand-in for a file of which only the type and permissions are known.
    pub(crate) fn with_mode(mode: u32) -> Self {
        Self { mode, ..Self::default() }
    }

    pub(crate) fn mark(self, is_opaque: bool) -> Mark {
        let (mode, (seconds, nanoseconds)) = (u64::from(self.mode), self.changed);
        let parts: &[u64] = match self {
            // All whiteouts share an inode, whose time moves with each new one.
            _ if self.is_whiteout() => &[],
            // A folder's entries have marks of their own.
            _ if self.is_dir() => &[mode, self.inode, is_opaque.into()],
            _ => &[mode, self.inode, self.size, seconds as u64, nanoseconds as u64],
        };
        // It is stored, so it must not depend on the standard library's choice of hash.
        let mix =
            |sum: u64, part: &u64| (sum.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Mark(parts.iter().fold(0, mix))
    }

    pub(crate) fn has_other_names(self) -> bool {
        self.links > 1
    }

    pub(crate) fn kind(self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub(crate) fn permissions(self) -> u32 {
        self.mode & 0o7777
    }

    pub(crate) fn is_dir(self) -> bool {
        self.kind() == FileType::Directory
    }

    pub(crate) fn is_file(self) -> bool {
        self.kind() == FileType::RegularFile
    }

    pub(crate) fn is_link(self) -> bool {
        self.kind() == FileType::Symlink
    }

    pub(crate) fn is_whiteout(self) -> bool {
        self.kind() == FileType::CharacterDevice && self.device == 0
    }

    /// Whether kind and permissions agree.
    pub(crate) fn same_mode(self, other: Self) -> bool {
        self.mode == other.mode
    }

    /// Whether all but the change time and the link count agree.
    pub(crate) fn looks_like(self, other: Self) -> bool {
        self == Self { links: self.links, changed: self.changed, ..other }
    }

    /// Whether this is still what `earlier` saw. A directory's entries are judged on their own,
    /// and a link made or removed elsewhere moves the change time without changing the file.
    pub(crate) fn untouched_since(self, earlier: Self) -> bool {
        match self.is_dir() {
            true => self.same_mode(earlier),
            // Reading a file that its owner may not read takes a `chmod` there and back.
            false if self.links != earlier.links || self.mode & 0o400 == 0 => {
                self.looks_like(earlier)
            }
            false => self == earlier,
        }
    }
}
