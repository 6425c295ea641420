//! The one-line files by which a work tree and its git directory find each other.

use std::path::{Path, PathBuf};

use super::path_from_bytes;
use crate::small_file;

/// The path that follows `prefix` in the file at `path`, as it is written.
pub(super) fn read(path: &Path, prefix: &[u8]) -> Option<PathBuf> {
    parse(&small_file::read(path)?, prefix)
}

pub(super) fn parse(text: &[u8], prefix: &[u8]) -> Option<PathBuf> {
    let mut path = text.strip_prefix(prefix)?;
    while let [rest @ .., b'\n' | b'\r'] = path {
        path = rest;
    }
    (!path.is_empty() && !path.contains(&0)).then(|| path_from_bytes(path))
}
