//! The contents of versions, by their hashes.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::record::Version;
use crate::content;

pub(super) const FOLDER: &str = "blobs";

pub(super) struct Blobs(PathBuf);

impl Blobs {
    pub(super) fn of(store: &Path) -> Self {
        Self(store.join(FOLDER))
    }

    pub(super) fn path(&self, version: &Version) -> PathBuf {
        self.0.join(&version.hash)
    }

    pub(super) fn put(&self, bytes: &[u8], mode: u32) -> io::Result<Version> {
        let version = Version { hash: content::hash(bytes), mode };
        let path = self.path(&version);
        // A write that was cut short left another length.
        if !fs::metadata(&path).is_ok_and(|found| found.len() == bytes.len() as u64) {
            fs::write(path, bytes)?;
        }
        Ok(version)
    }

    /// The contents of `version`, which are empty if there is no file.
    pub(super) fn get(&self, version: Option<&Version>) -> io::Result<Vec<u8>> {
        let Some(version) = version else { return Ok(Vec::new()) };
        let bytes = fs::read(self.path(version))?;
        match content::hash(&bytes) == version.hash {
            true => Ok(bytes),
            false => Err(io::Error::other("sbx's copy of it is damaged")),
        }
    }

    /// Makes sure that `version` outlasts a power cut, before the only other copy is replaced.
    pub(super) fn sync(&self, version: &Version) -> io::Result<()> {
        File::open(self.path(version))?.sync_all()
    }

    /// Puts `version` of `file` where the user can find it, among the latest hundred such.
    pub(super) fn keep_as_earlier(&self, file: &Path, version: &Version) -> io::Result<PathBuf> {
        let folder = self.0.with_file_name("earlier");
        let name = file.file_name().unwrap_or_default();
        let kept =
            folder.join(name).with_added_extension(version.hash.get(..12).unwrap_or_default());
        fs::create_dir_all(&folder)?;
        fs::write(&kept, self.get(Some(version))?)?;
        let mut all: Vec<_> = fs::read_dir(&folder)?.flatten().collect();
        all.sort_by_cached_key(|entry| entry.metadata().and_then(|it| it.modified()).ok());
        all.iter().rev().skip(100).try_for_each(|entry| fs::remove_file(entry.path()))?;
        Ok(kept)
    }

    pub(super) fn keep_only<'v>(&self, needed: impl Iterator<Item = &'v Version>) {
        let needed: HashSet<_> = needed.map(|version| version.hash.as_str()).collect();
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            if !entry.file_name().to_str().is_some_and(|name| needed.contains(name)) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
