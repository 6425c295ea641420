//! The paths by which a user picks changes.

use std::collections::BTreeSet;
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

/// Paths that stand for all at and below them. They and the files that are asked about are real
/// paths or relative to the project, and the empty path stands for every file, also outside it.
pub(crate) struct Named<'a> {
    project: &'a Path,
    paths: BTreeSet<PathBuf>,
}

impl<'a> Named<'a> {
    pub(crate) fn new(
        project: &'a Path,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Self {
        let real = |path: &Path| match path.as_os_str().is_empty() {
            true => PathBuf::from("/"),
            false => normalize(&project.join(path)),
        };
        Self { project, paths: paths.into_iter().map(|path| real(path.as_ref())).collect() }
    }

    /// Whether one of the paths is at or above `file`.
    pub(crate) fn covers(&self, file: &Path) -> bool {
        !self.paths.is_empty()
            && self.project.join(file).ancestors().any(|it| self.paths.contains(it))
    }

    /// Whether one of the paths is at or below `folder`.
    pub(crate) fn reaches_into(&self, folder: &Path) -> bool {
        let folder = normalize(&self.project.join(folder));
        self.paths.range(folder.clone()..).next().is_some_and(|path| path.starts_with(&folder))
    }
}

pub(crate) fn nothing_at(path: &Path) -> Error {
    let message = format!("no change is pending at {}", printable_path(path));
    Error::new(ErrorKind::MissingPath, message, "`sbx diff --stat` lists the paths")
}
