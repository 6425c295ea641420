//! `git status` rewrites the index's cache of file times, which is no change.

use std::io;
use std::path::{Component, Path, PathBuf};

use sbx_git::index;

use crate::content;
use crate::dir::{Dir, READ};

fn read(root: &Path, path: &Path) -> io::Result<Vec<u8>> {
    let (dir, name) = Dir::holding(root, path, READ)?;
    content::read(&dir.file(name)?, index::MAX_BYTES)?.ok_or(io::ErrorKind::FileTooLarge.into())
}

/// Whether `path` is an index that stages the same in the layer `upper` as in `project`.
pub(crate) fn is_refreshed_index(project: &Path, upper: &Path, path: &Path) -> bool {
    let Some(git_dir) = path.parent().filter(|_| index::is_at(path)) else { return false };
    let is_rewritten = |file: &PathBuf| match read(upper, file) {
        Ok(held) => !read(project, file).is_ok_and(|own| own == held),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    };
    let staged = |root| index::staged(&read(root, path).ok()?);
    // Beside another commit it must land, or conflict, with that.
    !files_of_head(project, git_dir).iter().any(is_rewritten)
        && staged(project).is_some_and(|own| staged(upper) == Some(own))
}

/// The files that say which commit is checked out in `git_dir`.
fn files_of_head(project: &Path, git_dir: &Path) -> Vec<PathBuf> {
    let worktrees = git_dir.parent().filter(|it| it.ends_with("worktrees"));
    let common = worktrees.and_then(Path::parent).unwrap_or(git_dir);
    let branch = sbx_git::branch(&project.join(git_dir)).map(|it| Path::new("refs/heads").join(it));
    let is_plain = |it: &PathBuf| it.components().all(|name| matches!(name, Component::Normal(_)));
    let shared = ["packed-refs".into(), "reftable/tables.list".into()].into_iter();
    let shared = shared.chain(branch.filter(is_plain)).map(|name| common.join(name));
    shared.chain([git_dir.join("HEAD")]).collect()
}
