//! A work tree, and where its `.git` leads.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{config, path_from_bytes, pointer};

/// The work tree that `dir` is in. The home directory and its ancestors never count.
pub fn enclosing_work_tree<'d>(dir: &'d Path, home: &Path) -> Option<&'d Path> {
    let home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
    let mut candidates = dir.ancestors().take_while(|folder| !home.starts_with(folder));
    // A stray `.git` in a shared folder such as /tmp must not make all of it the project.
    candidates.find(|folder| {
        let dot_git = folder.join(".git");
        // A command can remove `HEAD` or close the folder, and must not move the project that way.
        let may_have = |name| !is_missing(&dot_git.join(name));
        dot_git.metadata().is_ok_and(|found| {
            (found.is_file() || may_have("HEAD") || may_have("config"))
                && is_same_owner(&found, folder)
        })
    })
}

pub(crate) fn is_missing(path: &Path) -> bool {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    path.symlink_metadata().is_err_and(|cause| matches!(cause.kind(), NotFound | NotADirectory))
}

#[cfg(unix)]
fn is_same_owner(dot_git: &fs::Metadata, folder: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    dot_git.uid() == nix::unistd::geteuid().as_raw()
        || folder.metadata().is_ok_and(|folder| folder.uid() == dot_git.uid())
}

#[cfg(not(unix))]
fn is_same_owner(_: &fs::Metadata, _: &Path) -> bool {
    true
}

/// Where a project's `.git` leads.
#[derive(Debug, Clone, Default)]
pub struct DotGit {
    /// The project's own git directory.
    pub git_dir: Option<PathBuf>,
    /// The folder outside the project that a commit writes to, in a linked worktree or submodule.
    pub outside: Option<PathBuf>,
    /// For a submodule, the relative paths from the project to `outside` and back.
    pub relative: Option<(PathBuf, PathBuf)>,
    /// Where a pointer leads that was not followed, because its target does not point back.
    pub unfollowed: Option<PathBuf>,
    /// The git directory with the objects and the configuration.
    pub(crate) shared: Option<PathBuf>,
    /// Whether `.git` is a file or a link.
    pub(crate) is_pointer: bool,
}

impl DotGit {
    /// Looks at the project with the real path `project`.
    pub fn of(project: &Path) -> Self {
        let dot_git = project.join(".git");
        let found =
            match dot_git.symlink_metadata() {
                Ok(found) if found.is_dir() => return Self::plain(dot_git),
                Ok(found) if found.is_symlink() => dot_git.canonicalize().ok().map(|target| {
                    match target.starts_with(project) && target.is_dir() {
                        true => Self::plain(target),
                        false => Self { unfollowed: Some(target), ..Self::default() },
                    }
                }),
                Ok(_) => Self::follow(project, &dot_git),
                Err(_) => return Self::default(),
            };
        Self { is_pointer: true, ..found.unwrap_or_default() }
    }

    fn plain(git_dir: PathBuf) -> Self {
        Self { shared: Some(git_dir.clone()), git_dir: Some(git_dir), ..Self::default() }
    }

    fn follow(project: &Path, dot_git: &Path) -> Option<Self> {
        let written = pointer::read(dot_git, b"gitdir: ")?;
        let git_dir = project.join(&written).canonicalize().ok()?;
        let is_project = |path: &Path| path.canonicalize().is_ok_and(|real| real == project);

        // The shared directory is taken from the position, never from `commondir`.
        let worktrees = git_dir.parent().filter(|parent| parent.ends_with("worktrees"));
        let linked_tree = linked_work_tree(&git_dir).filter(|tree| is_project(tree));
        let back = || configured_work_tree(&git_dir).filter(|back| is_project(&git_dir.join(back)));
        let mut relative = None;
        let shared = if let Some(common) = linked_tree.and(worktrees).and_then(Path::parent) {
            common.to_owned()
        } else if let Some(back) = back() {
            relative = Some((written, back)).filter(|(there, _)| there.is_relative());
            git_dir.clone()
        } else if git_dir.starts_with(project) {
            git_dir.clone()
        } else {
            return Some(Self { unfollowed: Some(git_dir), ..Self::default() });
        };
        let outside = Some(shared.clone()).filter(|shared| !shared.starts_with(project));
        Some(Self { shared: Some(shared), outside, relative, ..Self::plain(git_dir) })
    }

    /// The main work tree, for a project whose git directory lies in another's.
    pub fn main_work_tree(&self) -> Option<&Path> {
        let outside = self.outside.as_deref()?;
        let dot_git = outside.ancestors().filter(|folder| folder.ends_with(".git")).last();
        dot_git.and_then(Path::parent).or(Some(outside))
    }
}

/// The work tree that a linked worktree's git directory points back at.
pub(crate) fn linked_work_tree(git_dir: &Path) -> Option<PathBuf> {
    let dot_git = git_dir.join(pointer::read(&git_dir.join("gitdir"), b"")?);
    dot_git.parent().map(Path::to_owned)
}

/// `core.worktree`, as it is written.
pub(crate) fn configured_work_tree(git_dir: &Path) -> Option<PathBuf> {
    let settings =
        [config::read(&git_dir.join("config")), config::read(&git_dir.join("config.worktree"))]
            .concat();
    config::last(&settings, "core.worktree").map(|setting| path_from_bytes(&setting.value))
}
