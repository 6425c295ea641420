//! Where a project's git directory is, and through which of its files git would run code.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::config::{self, MAX_INCLUDE_DEPTH, Setting};
use super::{path_from_bytes, pointer};
use crate::Environment;

/// Past this many folders, all that is left of `modules` is guarded as a whole.
const MAX_MODULE_FOLDERS: usize = 10_000;
/// Folders of a git directory that hold no other git directory.
const OWN_FOLDERS: &[&str] = &[
    "objects",
    "refs",
    "reftable",
    "logs",
    "hooks",
    "info",
    "branches",
    "lfs",
    "worktrees",
    "rr-cache",
];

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

fn is_missing(path: &Path) -> bool {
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
        let mut scan = Scan {
            project,
            home,
            global_hooks: Vec::new(),
            budget: MAX_MODULE_FOLDERS,
            layout: Self::default(),
        };
        for path in config::global_files(env, home) {
            let hooks = scan.guard_config(&path, MAX_INCLUDE_DEPTH);
            scan.global_hooks.extend(hooks);
        }
        let dot_git = project.join(".git");
        match dot_git.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                scan.layout.git_dir = Some(dot_git.clone());
                scan.guard_repository(&dot_git, Some(project));
            }
            Ok(found) if found.is_symlink() => scan.follow_link(&dot_git),
            Ok(_) => scan.follow_pointer(&dot_git),
            // Git on the host would obey a repository that the command creates.
            Err(_) => scan.layout.guarded.push(dot_git.join("config")),
        }
        scan.guard_embedded(project);
        // A repository around this one may keep its hooks in here.
        if let Some(outer) = project.parent().and_then(|dir| enclosing_work_tree(dir, home)) {
            let guarded = Self::detect_with(env, outer, home).guarded.into_iter();
            scan.layout
                .guarded
                .extend(guarded.filter(|it| it.starts_with(project) && it != project));
        }
        // With a `HEAD` of its own the project is a git directory, once `.git` is spoiled.
        scan.layout.guarded.extend(Some(project.join("HEAD")).filter(|head| is_missing(head)));
        scan.layout
    }

    /// The branch that is checked out.
    pub fn branch(&self) -> Option<String> {
        let name = pointer::read(&self.git_dir.as_ref()?.join("HEAD"), b"ref: refs/heads/")?;
        Some(name.to_string_lossy().into_owned())
    }
}

struct Scan<'a> {
    project: &'a Path,
    home: &'a Path,
    /// Each `core.hooksPath` that applies to every repository.
    global_hooks: Vec<Setting>,
    budget: usize,
    layout: Layout,
}

impl Scan<'_> {
    fn follow_link(&mut self, dot_git: &Path) {
        match dot_git.canonicalize() {
            Ok(target) if target.starts_with(self.project) && target.is_dir() => {
                self.guard_repository(dot_git, Some(self.project));
                self.layout.git_dir = Some(target);
            }
            target => {
                self.layout.guarded.push(dot_git.to_owned());
                self.layout.unfollowed = target.ok();
            }
        }
    }

    fn follow_pointer(&mut self, dot_git: &Path) {
        self.layout.guarded.push(dot_git.to_owned());
        let Some(written) = pointer::read(dot_git, b"gitdir: ") else { return };
        let Ok(git_dir) = self.project.join(&written).canonicalize() else { return };
        let is_project = |path: &Path| path.canonicalize().is_ok_and(|real| real == self.project);

        // The shared directory is taken from the position, never from `commondir`.
        let worktrees = git_dir.parent().filter(|parent| parent.ends_with("worktrees"));
        let linked_tree = linked_work_tree(&git_dir).filter(|tree| is_project(tree));
        let back = configured_work_tree(&git_dir).filter(|back| is_project(&git_dir.join(back)));
        let shared =
            match (worktrees.and_then(Path::parent).filter(|_| linked_tree.is_some()), back) {
                (Some(common), _) => common.to_owned(),
                (None, Some(back)) => {
                    self.layout.relative =
                        Some((written, back)).filter(|(there, _)| there.is_relative());
                    git_dir.clone()
                }
                (None, None) if git_dir.starts_with(self.project) => git_dir.clone(),
                (None, None) => return self.layout.unfollowed = Some(git_dir),
            };
        self.layout.git_dir = Some(git_dir);
        self.guard_repository(&shared, Some(self.project));
        self.layout.outside = Some(shared).filter(|shared| !shared.starts_with(self.project));
    }

    fn guard_repository(&mut self, git_dir: &Path, work_tree: Option<&Path>) {
        self.guard_hooks(git_dir.join("hooks"));
        self.layout.guarded.push(git_dir.join("commondir"));
        let mut hooks = self.guard_config(&git_dir.join("config"), MAX_INCLUDE_DEPTH);
        hooks.extend_from_slice(&self.global_hooks);
        self.guard_work_tree(git_dir, work_tree.unwrap_or(git_dir), &hooks);
        for linked in self.subfolders(&git_dir.join("worktrees")) {
            self.guard_linked(&linked, &hooks);
        }
        self.guard_modules(&git_dir.join("modules"));
    }

    /// Guards a configuration file and those that it includes, and gives each `core.hooksPath`.
    fn guard_config(&mut self, path: &Path, depth: usize) -> Vec<Setting> {
        self.layout.guarded.push(path.to_owned());
        let folder = path.parent().unwrap_or(path);
        let mut hooks = Vec::new();
        for setting in config::read(path).into_iter().filter(|setting| !setting.value.is_empty()) {
            if setting.key == "core.hookspath" {
                hooks.push(setting);
            } else if setting.is_include() && depth > 0 && self.spend() {
                hooks.extend(self.guard_config(&setting.path(folder, self.home), depth - 1));
            }
        }
        hooks
    }

    /// A relative `core.hooksPath` names another folder in each work tree.
    fn guard_work_tree(&mut self, git_dir: &Path, tree: &Path, shared_hooks: &[Setting]) {
        let own = self.guard_config(&git_dir.join("config.worktree"), MAX_INCLUDE_DEPTH);
        for setting in shared_hooks.iter().chain(&own) {
            self.guard_hooks(setting.path(tree, self.home));
        }
    }

    /// A hook may be a link to a script in the work tree.
    fn guard_hooks(&mut self, folder: PathBuf) {
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        self.layout.guarded.push(folder);
        self.layout.guarded.extend(links.map(|link| link.path()));
    }

    /// A submodule that was added from an existing repository keeps its own `.git` folder.
    fn guard_embedded(&mut self, tree: &Path) {
        let settings = config::read(&tree.join(".gitmodules"));
        let is_path = |it: &&Setting| it.key.starts_with("submodule.") && it.key.ends_with(".path");
        let real = |it: &Setting| tree.join(path_from_bytes(&it.value)).canonicalize().ok();
        let modules: BTreeSet<_> = settings.iter().filter(is_path).filter_map(real).collect();
        for module in modules.iter().filter(|module| module.starts_with(tree) && *module != tree) {
            if !self.spend() {
                return;
            }
            if module.join(".git").is_dir() {
                self.guard_repository(&module.join(".git"), Some(module));
            }
            self.guard_embedded(module);
        }
    }

    fn guard_linked(&mut self, git_dir: &Path, hooks: &[Setting]) {
        let tree = linked_work_tree(git_dir).and_then(|tree| tree.canonicalize().ok());
        // From inside, a worktree elsewhere looks deleted, and `git gc` would prune its record.
        let Some(tree) = tree.filter(|tree| tree.starts_with(self.project)) else {
            return self.layout.guarded.push(git_dir.to_owned());
        };
        self.layout.guarded.extend([
            git_dir.join("commondir"),
            git_dir.join("gitdir"),
            tree.join(".git"),
        ]);
        self.guard_work_tree(git_dir, &tree, hooks);
        self.guard_modules(&git_dir.join("modules"));
    }

    /// A submodule's name may hold slashes, so its git directory can be at any depth.
    fn guard_modules(&mut self, folder: &Path) {
        for module in self.subfolders(folder) {
            if module.join("config").symlink_metadata().is_err() {
                self.guard_modules(&module);
                continue;
            }
            let tree = configured_work_tree(&module).map(|tree| module.join(tree));
            self.layout.guarded.extend(tree.iter().map(|tree| tree.join(".git")));
            self.guard_repository(&module, tree.as_deref());
            // A planted `config` must not make a folder of real submodules pass for one.
            for inner in self.subfolders(&module) {
                if !OWN_FOLDERS.iter().chain(&["modules"]).any(|name| inner.ends_with(name)) {
                    self.layout.guarded.push(inner);
                }
            }
        }
    }

    fn spend(&mut self) -> bool {
        self.budget = self.budget.saturating_sub(1);
        self.budget > 0
    }

    /// The folders in `folder`. One that cannot be searched in full is guarded as a whole.
    fn subfolders(&mut self, folder: &Path) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let is_complete = match fs::read_dir(folder) {
            Ok(entries) => entries.flatten().all(|entry| {
                found.extend(
                    entry.file_type().is_ok_and(|kind| kind.is_dir()).then(|| entry.path()),
                );
                self.spend()
            }),
            Err(error) => error.kind() == std::io::ErrorKind::NotFound,
        };
        if !is_complete {
            self.layout.guarded.push(folder.to_owned());
            found.clear();
        }
        found.sort();
        found
    }
}

/// The work tree that a linked worktree's git directory points back at.
fn linked_work_tree(git_dir: &Path) -> Option<PathBuf> {
    let dot_git = git_dir.join(pointer::read(&git_dir.join("gitdir"), b"")?);
    dot_git.parent().map(Path::to_owned)
}

/// `core.worktree`, as it is written.
fn configured_work_tree(git_dir: &Path) -> Option<PathBuf> {
    let settings =
        [config::read(&git_dir.join("config")), config::read(&git_dir.join("config.worktree"))]
            .concat();
    config::last(&settings, "core.worktree").map(|setting| path_from_bytes(&setting.value))
}
