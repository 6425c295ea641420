//! A path inside the project, and what else may lead to it.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use sbx_protected::IN_PROJECT;

pub(crate) struct InnerPath<'a> {
    project: &'a Path,
    relative: &'a Path,
    real: PathBuf,
}

impl<'a> InnerPath<'a> {
    /// `None` unless `path` goes straight down from `project`, with no link and no `..`.
    pub(crate) fn new(project: &'a Path, path: &'a Path) -> Option<Self> {
        let relative = path.strip_prefix(project).ok()?;
        let mut below = path.ancestors().take_while(|place| *place != project);
        if climbs(relative) || below.any(Path::is_symlink) {
            return None;
        }
        let real = project.canonicalize().ok()?.join(relative);
        Some(Self { project, relative, real: real.canonicalize().unwrap_or(real) })
    }

    /// Whether a rule on `outer` may cover this path.
    pub(crate) fn is_under(&self, outer: &Path) -> bool {
        // A relative path may start in any folder that the user stands in.
        let tail = outer.strip_prefix(".").unwrap_or(outer);
        if outer.is_relative()
            && (climbs(outer) || self.real.ancestors().any(|place| place.ends_with(tail)))
        {
            return true;
        }
        let found = [outer.canonicalize(), self.project.join(outer).canonicalize()];
        self.project.join(self.relative).starts_with(outer)
            || found.iter().flatten().any(|outer| self.real.starts_with(outer))
    }

    pub(crate) fn has_special_name(&self) -> bool {
        self.relative.iter().any(is_special)
    }
}

fn climbs(path: &Path) -> bool {
    path.components().any(|part| part == Component::ParentDir)
}

/// Whatever the default sandbox protects by name is, or is directly inside, one of these.
fn is_special(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
        || IN_PROJECT.iter().any(|(listed, _)| name.eq_ignore_ascii_case(listed))
}

/// The links through which a protected name may lead to an ordinary one. `None` if unknown.
pub(crate) fn special_links(project: &Path) -> Option<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in project.read_dir().ok()? {
        let path = Some(entry.ok()?).filter(|entry| is_special(&entry.file_name()));
        let Some(path) = path.map(|entry| entry.path()) else { continue };
        if path.is_dir() {
            for inner in path.read_dir().ok()? {
                paths.push(inner.ok()?.path());
            }
        }
        paths.push(path);
    }
    paths.retain(|path| path.is_symlink());
    Some(paths)
}
