//! `git status` rewrites the index's cache of file times, which is no change.

use std::io;
use std::path::{Component, Path};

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
    let outside = |file: &Path| read(project, file).ok();
    let inside = |file: &Path| match read(upper, file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => outside(file),
        held => held.ok(),
    };
    let staged = |root| index::staged(&read(root, path).ok()?);
    // Beside another commit it must land, or conflict, with that.
    head(git_dir, inside) == head(git_dir, outside)
        && staged(project).is_some_and(|own| staged(upper) == Some(own))
}

/// The commit that is checked out in `git_dir`. Of a reftable, only the list of its tables.
fn head(git_dir: &Path, read: impl Fn(&Path) -> Option<Vec<u8>>) -> Option<String> {
    let text = |file: &Path| Some(String::from_utf8_lossy(&read(file)?).trim().to_owned());
    let head = text(&git_dir.join("HEAD"))?;
    let is_plain =
        |name: &&str| Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
    let Some(branch) = head.strip_prefix("ref: ").filter(is_plain) else { return Some(head) };
    let worktrees = git_dir.parent().filter(|it| it.ends_with("worktrees"));
    let shared = |name| text(&worktrees.and_then(Path::parent).unwrap_or(git_dir).join(name));
    let packed = || {
        let id_in = |line: &str| Some(line.strip_suffix(branch)?.strip_suffix(' ')?.to_owned());
        shared("packed-refs")?.lines().find_map(id_in)
    };
    shared(branch).or_else(packed).or_else(|| shared("reftable/tables.list"))
}
