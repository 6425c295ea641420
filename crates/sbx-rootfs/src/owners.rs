//! Who owns an image's files. On disk all are the builder's, and none has a set-id bit.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result};

pub(crate) const FILE_NAME: &str = "owners";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Owner {
    pub(crate) uid: u64,
    pub(crate) gid: u64,
    pub(crate) mode: u32,
}

/// The entries that are not root's or have another mode than on disk, by their paths in the root.
#[derive(Debug, Default)]
pub(crate) struct Owners(pub(crate) BTreeMap<PathBuf, Owner>);

impl Owners {
    pub(crate) fn note(&mut self, path: &Path, owner: Owner, stored_mode: u32) {
        let owner = Owner { mode: owner.mode & 0o7777, ..owner };
        match owner == (Owner { uid: 0, gid: 0, mode: stored_mode }) {
            true => self.0.remove(path),
            false => self.0.insert(path.to_owned(), owner),
        };
    }

    /// Each entry is `UID GID MODE PATH` and a NUL, with the mode in octal.
    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let mut table = Vec::new();
        for (path, Owner { uid, gid, mode }) in &self.0 {
            table.extend(format!("{uid} {gid} {mode:o} ").bytes());
            table.extend(path.as_os_str().as_bytes().iter().chain(&[0]));
        }
        let path = folder.join(FILE_NAME);
        fs::write(&path, table).cannot("write", &path)
    }

    #[cfg(feature = "oci")]
    pub(crate) fn read(folder: &Path) -> Result<Self> {
        let parse = |entry: &[u8]| {
            let mut fields = entry.splitn(4, |byte| *byte == b' ');
            let mut number =
                |radix| u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, radix).ok();
            let owner = Owner { uid: number(10)?, gid: number(10)?, mode: number(8)? as u32 };
            Some((std::ffi::OsStr::from_bytes(fields.next()?).into(), owner))
        };
        let path = folder.join(FILE_NAME);
        let table = fs::read(&path).cannot("read", &path)?;
        Ok(Self(table.split(|byte| *byte == 0).filter_map(parse).collect()))
    }
}

impl Owner {
    /// In a root that an ordinary user has packed, that user stands for root.
    pub(crate) fn packed_by(self, packer: Self) -> Self {
        let id = |id, packers| if id == packers { 0 } else { id };
        Self { uid: id(self.uid, packer.uid), gid: id(self.gid, packer.gid), ..self }
    }
}
