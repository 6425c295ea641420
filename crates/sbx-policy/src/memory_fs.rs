//! A made-up file system, so that plans are the same on every machine.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use crate::{Entry, HostFs};

/// A made-up file system, for tests and examples. Its files are empty.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct MemoryFs(BTreeMap<PathBuf, Entry>);

impl MemoryFs {
    /// Adds `entry` at `path`, and the folders above it.
    pub fn with(mut self, path: impl Into<PathBuf>, entry: Entry) -> Self {
        let path = path.into();
        for parent in path.ancestors().skip(1) {
            self.0.entry(parent.to_owned()).or_insert(Entry::Dir);
        }
        self.0.insert(path, entry);
        self
    }
}

impl HostFs for MemoryFs {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        self.0.get(path).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<(OsString, bool)>> {
        self.entry(dir)?;
        let children = self.0.iter().filter(|(path, _)| path.parent() == Some(dir));
        Ok(children
            .filter_map(|(path, entry)| Some((path.file_name()?.to_owned(), *entry == Entry::Dir)))
            .collect())
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.entry(path).map(|_| Vec::new())
    }
}
