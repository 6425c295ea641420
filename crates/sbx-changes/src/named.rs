//! The paths by which a user picks changes.

use std::path::{Component, Path, PathBuf};

use sbx_escape::printable_path;
use sbx_policy::{Error, ErrorKind};

/// `path` without `..`, by its text alone.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = whole.pop(),
            part => whole.push(part),
        }
    }
    whole
}

/// Whether `file` is at or below one of `paths`. All are real paths or relative to `project`, and
/// the empty path stands for every file, also those outside it.
pub(crate) fn is_among(project: &Path, paths: &[PathBuf], file: &Path) -> bool {
    let is_above = |path: &PathBuf| project.join(file).starts_with(normalize(&project.join(path)));
    paths.iter().any(|path| path.as_os_str().is_empty() || is_above(path))
}

pub(crate) fn nothing_at(path: &Path) -> Error {
    let message = format!("no change is pending at {}", printable_path(path));
    Error::new(ErrorKind::MissingPath, message, "`sbx diff --stat` lists the paths")
}
