//! Every git directory that the host's git would enter from a project.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use sbx_protected::Usage;

use crate::tracked::Indexes;
use crate::work_tree::{configured_work_tree, is_missing, linked_work_tree};
use crate::{DotGit, config, path_from_bytes, pointer};

/// Past this many folders, all that is left of `modules` is guarded as a whole.
const MAX_FOLDERS: usize = 10_000;
/// Folders of a git directory that hold no other git directory.
const OWN_FOLDERS: &[&str] = &[
    "objects",
    "refs",
    "reftable",
    "logs",
    "hooks",
    "info",
    "branches",
    "remotes",
    "lfs",
    "rr-cache",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];

/// A project's git directories, with those of its linked worktrees and submodules.
#[derive(Debug, Default)]
pub struct Repositories {
    /// Where the project's own `.git` leads.
    pub dot_git: DotGit,
    /// Links in a git directory, through which the host's git would write to another place.
    pub links: Vec<PathBuf>,
    /// Folders that could not be searched for git directories.
    pub unsearched: Vec<PathBuf>,
    pub(crate) project: PathBuf,
    pub(crate) git_dirs: BTreeMap<PathBuf, GitDir>,
    /// The `.git` of each work tree in the project but its own, unless that is a folder.
    pub(crate) pointers: BTreeSet<PathBuf>,
    work_trees: BTreeSet<PathBuf>,
    searched: usize,
    indexes: Indexes,
    /// The protected folders that may have a tracked file.
    pub(crate) tracked_folders: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct GitDir {
    pub(crate) work_tree: Option<PathBuf>,
    /// For a linked worktree, the git directory whose configuration it shares.
    pub(crate) common: Option<PathBuf>,
    /// What git's everyday commands do to the folder itself.
    pub(crate) usage: Usage,
}

impl Repositories {
    /// Searches the project with the real path `project`.
    pub fn find(project: &Path) -> Self {
        Self::find_noting(project, None)
    }

    /// The same, keeping notes on large indexes in the file `notes`, which no command can write.
    pub fn find_noting(project: &Path, notes: Option<PathBuf>) -> Self {
        Self::search(project, Indexes::noted_in(notes))
    }

    /// The project that was searched.
    pub fn project(&self) -> &Path {
        &self.project
    }

    /// Each work tree in the project, with its git directory.
    pub fn work_trees(&self) -> impl Iterator<Item = (&Path, &Path)> {
        let inner = self.git_dirs.iter().filter_map(|(git_dir, found)| {
            Some((found.work_tree.as_deref().filter(|it| *it != self.project)?, &**git_dir))
        });
        self.dot_git.git_dir.iter().map(|git_dir| (&*self.project, &**git_dir)).chain(inner)
    }

    /// Searches the same project again, reading only the indexes that have changed.
    #[must_use]
    pub fn find_again(&self) -> Self {
        Self::search(&self.project, self.indexes.clone())
    }

    /// Whether `other` has the same [control files](Self::control_files).
    pub fn has_same_places(&self, other: &Self) -> bool {
        self.git_dirs.keys().eq(other.git_dirs.keys())
            && self.pointers == other.pointers
            && self.dot_git.is_pointer == other.dot_git.is_pointer
    }

    fn search(project: &Path, indexes: Indexes) -> Self {
        let dot_git = DotGit::of(project);
        let (shared, own) = (dot_git.shared.clone(), dot_git.git_dir.clone());
        let mut found = Self { project: project.to_owned(), dot_git, indexes, ..Self::default() };
        let is_bare =
            || ["HEAD", "objects", "refs"].iter().all(|it| !is_missing(&project.join(it)));
        match shared {
            Some(shared) => found.add(&shared, Some(project), Usage::Rewritten),
            None if is_bare() => found.add(project, None, Usage::Rewritten),
            None => {}
        }
        found.add_submodules(project, own.as_deref());
        found
    }

    fn add(&mut self, git_dir: &Path, work_tree: Option<&Path>, usage: Usage) {
        let work_tree = work_tree.map(Path::to_owned);
        self.add_git_dir(git_dir, GitDir { work_tree, common: None, usage });
    }

    fn add_git_dir(&mut self, path: &Path, git_dir: GitDir) {
        if self.git_dirs.contains_key(path) {
            return;
        }
        let usage = git_dir.usage;
        self.git_dirs.insert(path.to_owned(), git_dir);
        let is_module = path.iter().any(|name| name == "modules");
        for (inner, kind) in self.entries(path) {
            let is = |name: &&str| inner.ends_with(name);
            if kind.is_symlink() {
                self.links.push(inner);
            } else if !kind.is_dir() {
            } else if is(&"worktrees") {
                self.folders(&inner).iter().for_each(|linked| self.add_linked(linked, path, usage));
            } else if is(&"logs") {
                self.links.extend(Some(inner.join("HEAD")).filter(|log| log.is_symlink()));
            } else if is(&"modules") {
                self.add_modules(&inner, usage);
            // A planted `config` must not make a folder of real submodules pass for one.
            } else if is_module && !OWN_FOLDERS.iter().any(is) {
                self.add_module(&inner, usage);
            }
        }
    }

    fn add_linked(&mut self, git_dir: &Path, common: &Path, outer: Usage) {
        let tree = linked_work_tree(git_dir).and_then(|tree| tree.canonicalize().ok());
        let usage = match &tree {
            Some(tree) if *tree == self.project => Usage::Rewritten,
            Some(tree) if tree.starts_with(&self.project) => Usage::Removed,
            Some(_) => Usage::Read,
            None => outer.max(Usage::Removed),
        };
        let work_tree = tree.filter(|tree| tree.starts_with(&self.project));
        let common = Some(common.to_owned());
        self.add_git_dir(git_dir, GitDir { work_tree: work_tree.clone(), common, usage });
        work_tree.iter().for_each(|tree| self.add_work_tree(tree));
    }

    fn add_modules(&mut self, folder: &Path, usage: Usage) {
        self.folders(folder).iter().for_each(|module| self.add_module(module, usage));
    }

    /// A submodule's name may hold slashes, so its git directory can be at any depth.
    fn add_module(&mut self, module: &Path, usage: Usage) {
        if ["config", "HEAD"].iter().all(|name| is_missing(&module.join(name))) {
            return self.add_modules(module, usage);
        }
        let tree = configured_work_tree(module).and_then(|it| module.join(it).canonicalize().ok());
        self.add(module, tree.as_deref(), usage);
        tree.iter().for_each(|tree| self.add_work_tree(tree));
    }

    /// Git enters each submodule that the index lists, whatever `.gitmodules` says.
    fn add_submodules(&mut self, tree: &Path, git_dir: Option<&Path>) {
        let settings = config::read(&tree.join(".gitmodules"));
        let named = settings.iter().filter(|setting| setting.is("submodule.*.path"));
        let tracked = git_dir.map(|git_dir| self.indexes.of(git_dir)).unwrap_or_default();
        if tree == self.project {
            self.tracked_folders = tracked.folders;
        }
        for path in named.map(|setting| path_from_bytes(&setting.value)).chain(tracked.submodules) {
            if let Ok(module) = tree.join(path).canonicalize() {
                self.add_work_tree(&module);
            }
        }
    }

    fn add_work_tree(&mut self, tree: &Path) {
        let is_inner = tree.starts_with(&self.project) && tree != self.project;
        if !is_inner || !self.work_trees.insert(tree.to_owned()) {
            return;
        }
        let dot_git = tree.join(".git");
        let git_dir = match dot_git.symlink_metadata() {
            Ok(found) if found.is_dir() => Some(dot_git),
            _ => {
                let target = pointer::read(&dot_git, b"gitdir: ").map(|it| tree.join(it));
                self.pointers.insert(dot_git);
                target.and_then(|it| it.canonicalize().ok()).filter(|it| it.join("HEAD").exists())
            }
        };
        // One in the project's own git directory is found there, with more that is known about it.
        let is_elsewhere = |path: &&PathBuf| {
            path.starts_with(&self.project)
                && self.dot_git.shared.as_ref().is_none_or(|shared| !path.starts_with(shared))
        };
        if let Some(git_dir) = git_dir.as_ref().filter(is_elsewhere) {
            // `git rm` and `git mv` move it.
            self.add(git_dir, Some(tree), Usage::Removed);
        }
        self.add_submodules(tree, git_dir.as_deref());
    }

    fn folders(&mut self, folder: &Path) -> Vec<PathBuf> {
        let (links, others): (Vec<_>, _) =
            self.entries(folder).into_iter().partition(|(_, kind)| kind.is_symlink());
        self.links.extend(links.into_iter().map(|(path, _)| path));
        others.into_iter().filter(|(_, kind)| kind.is_dir()).map(|(path, _)| path).collect()
    }

    /// The folders and links in `folder`.
    fn entries(&mut self, folder: &Path) -> Vec<(PathBuf, fs::FileType)> {
        let listed = fs::read_dir(folder).map(|entries| {
            let typed = entries.flatten().filter_map(|it| Some((it.file_type().ok()?, it)));
            let kept = typed.filter(|(kind, _)| kind.is_dir() || kind.is_symlink());
            kept.take(MAX_FOLDERS).map(|(kind, entry)| (entry.path(), kind)).collect::<Vec<_>>()
        });
        self.searched += listed.as_ref().map_or(0, Vec::len);
        match listed {
            Ok(mut entries) if self.searched < MAX_FOLDERS => {
                entries.sort_by(|(a, _), (b, _)| a.cmp(b));
                return entries;
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            _ => self.unsearched.push(folder.to_owned()),
        }
        Vec::new()
    }
}
