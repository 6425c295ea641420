//! Links that a command could have made, to have sbx read something else for it.

use std::path::{Path, PathBuf};

use crate::enclosing_work_tree;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// Whether the way to `path` has a link in `project`, or in any work tree, and ends outside that.
pub fn is_redirected(path: &Path, project: Option<&Path>, home: &Path) -> bool {
    let Some(real) = path.canonicalize().ok().filter(|real| real != path) else { return false };
    let mut way = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Some(link) = way.ancestors().filter(|step| step.is_symlink()).last() else {
            return false;
        };
        let folder = link.parent().and_then(|it| it.canonicalize().ok()).unwrap_or_default();
        let tree = project
            .filter(|it| folder.starts_with(it))
            .or_else(|| enclosing_work_tree(&folder, home));
        let Ok(target) = link.read_link() else { return true };
        if tree.is_some_and(|tree| !real.starts_with(tree)) {
            return true;
        }
        let rest = way.strip_prefix(link).unwrap_or(&way).components();
        way = folder.join(target).components().chain(rest).collect::<PathBuf>();
    }
    true
}
