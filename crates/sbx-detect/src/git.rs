//! A repository's layout and the user's git identity, found without running git: git obeys the
//! repository's configuration, which a sandbox may have written.

use std::path::{Path, PathBuf};

use sbx_git::{DotGit, Global, Inside, Repositories};
use sbx_protected::Usage;

use crate::Environment;

/// The work tree that `dir` is in. The home directory and its ancestors never count.
pub fn enclosing_work_tree<'d>(dir: &'d Path, home: &Path) -> Option<&'d Path> {
    sbx_git::enclosing_work_tree(dir, home)
}

/// Files for a private home, by their path within it, with which git commits under the user's
/// name and ignores what it ignores outside. `git_dir` selects conditional includes.
pub fn home_files(
    env: &Environment,
    home: &Path,
    git_dir: Option<&Path>,
) -> Vec<(PathBuf, Vec<u8>)> {
    Global::read(|name| env.get(name), home).carried(Inside { git_dir, ..Inside::default() }).files
}

/// How git is laid out in and around a project.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The project's own git directory.
    pub git_dir: Option<PathBuf>,
    /// The folder outside the project that a commit writes to, in a linked worktree or submodule.
    pub outside: Option<PathBuf>,
    /// For a submodule, the relative paths from the project to `outside` and back.
    pub relative: Option<(PathBuf, PathBuf)>,
    /// Hooks, configuration and pointers, whether or not each exists.
    pub guarded: Vec<PathBuf>,
    /// Where a `.git` pointer leads that was not followed, because its target does not point back.
    pub unfollowed: Option<PathBuf>,
}

impl Layout {
    /// Looks at the project with the real path `project`, for a user who sets no git variable.
    pub fn detect(project: &Path, home: &Path) -> Self {
        Self::detect_with(&Environment::default(), project, home)
    }

    /// As [`detect`](Self::detect), with the variables that say where git's global settings are.
    pub fn detect_with(env: &Environment, project: &Path, home: &Path) -> Self {
        let found = Repositories::find(project);
        let guarded = found.guarded(&Global::read(|name| env.get(name), home)).into_iter();
        let lasting = guarded.filter(|it| it.usage != Usage::Transient).map(|it| it.path);
        let guarded = lasting.chain(found.elsewhere().chain(&found.unsearched).cloned()).collect();
        let DotGit { git_dir, outside, relative, unfollowed, .. } = found.dot_git;
        Self { git_dir, outside, relative, guarded, unfollowed }
    }

    /// The branch that is checked out.
    pub fn branch(&self) -> Option<String> {
        sbx_git::branch(self.git_dir.as_ref()?)
    }
}
