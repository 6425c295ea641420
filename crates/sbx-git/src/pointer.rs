//! The one-line files by which a work tree and its git directory find each other.

use std::path::{Component, Path, PathBuf};

use crate::{path_from_bytes, small_file};

/// The path that follows `prefix` in the file at `path`, as it is written.
pub(crate) fn read(path: &Path, prefix: &[u8]) -> Option<PathBuf> {
    parse(&small_file::read(path)?, prefix)
}

pub(crate) fn parse(text: &[u8], prefix: &[u8]) -> Option<PathBuf> {
    let mut path = text.strip_prefix(prefix)?;
    while let [rest @ .., b'\n' | b'\r'] = path {
        path = rest;
    }
    (!path.is_empty() && !path.contains(&0)).then(|| path_from_bytes(path))
}

/// The real path that `written` names from the real folder `base`, unless it passes through a link,
/// or through a folder that it leaves again and that could so become one.
pub(crate) fn direct(base: &Path, written: &Path) -> Option<PathBuf> {
    let mut rest = written.components().skip_while(|part| *part == Component::ParentDir).peekable();
    let up = written.components().count() - rest.clone().count();
    let mut path = base.ancestors().nth(up)?.to_owned();
    while let Some(part) = rest.next_if(|part| *part != Component::ParentDir) {
        path.push(part);
    }
    (rest.next().is_none() && path.canonicalize().ok()? == path).then_some(path)
}

/// Whether the file `dot_git` leads to the real folder `git_dir`.
pub(crate) fn points_at(dot_git: &Path, git_dir: &Path) -> bool {
    let target = || dot_git.parent()?.join(read(dot_git, b"gitdir: ")?).canonicalize().ok();
    target().is_some_and(|target| target == git_dir)
}
