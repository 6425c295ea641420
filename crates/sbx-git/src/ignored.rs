//! Which paths `git status` leaves out: untracked ones that an ignore rule matches.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gix_ignore::Search;
use gix_ignore::glob::pattern::Case;
use gix_index::State;

use crate::{DotGit, Global, index, small_file};

/// The ignore rules and the index of one work tree. Its `.gitignore` files are read as needed.
pub struct Ignored {
    project: PathBuf,
    rules: Search,
    /// `None` if an index cannot be read, so that any file may be tracked.
    indexes: Option<Vec<State>>,
    folders: HashMap<PathBuf, Folder>,
}

#[derive(Clone, Copy, PartialEq)]
enum Folder {
    Searched,
    Ignored,
    /// It has its own rules and index.
    Repository,
}

impl Ignored {
    /// For the work tree with the real path `project`.
    pub fn of(project: &Path, global: &Global) -> Self {
        let dot_git = DotGit::of(project);
        let is_part_of_another =
            dot_git.git_dir.is_none() && project.ancestors().any(|dir| dir.join(".git").exists());
        let indexes = (!is_part_of_another).then(Vec::new);
        let (project, rules, folders) = (project.to_owned(), Search::default(), HashMap::new());
        let mut ignored = Self { project, rules, indexes, folders };
        let own = dot_git.shared.map(|git_dir| git_dir.join("info/exclude"));
        for file in [global.excludes_file()].into_iter().chain(own) {
            ignored.read_rules(file, None);
        }
        if let Some(file) = dot_git.git_dir.map(|dir| dir.join("index")).filter(|it| it.exists()) {
            ignored.track(&small_file::read_up_to(&file, index::MAX_BYTES).unwrap_or_default());
        }
        ignored
    }

    /// Counts what this index lists as tracked too.
    pub fn track(&mut self, index: &[u8]) {
        let state = index::decode(index).filter(|state| state.link().is_none());
        self.indexes = self.indexes.take().zip(state).map(|(mut all, state)| {
            all.push(state);
            all
        });
    }

    /// Whether git ignores `path`, which is relative to the work tree and need not exist.
    pub fn has(&mut self, path: &Path, is_dir: bool) -> bool {
        let is_matched = match path.parent().map(|parent| self.folder(parent)) {
            Some(Folder::Ignored) => true,
            Some(Folder::Searched) => self.matches(path, is_dir),
            Some(Folder::Repository) | None => false,
        };
        // An index lists a submodule, and not what is in it.
        let names = || path.ancestors().map(|path| path.as_os_str().as_encoded_bytes());
        let lacks = |index: &State| names().all(|name| index.entry_range(name.into()).is_none());
        is_matched && self.indexes.as_ref().is_some_and(|all| all.iter().all(lacks))
    }

    fn folder(&mut self, path: &Path) -> Folder {
        if let Some(&known) = self.folders.get(path) {
            return known;
        }
        let real = self.project.join(path);
        let folder = match path.parent().map(|parent| self.folder(parent)) {
            Some(Folder::Searched) if self.matches(path, true) => Folder::Ignored,
            Some(Folder::Searched) if real.join(".git").exists() => Folder::Repository,
            Some(above) => above,
            None => Folder::Searched,
        };
        if folder == Folder::Searched {
            self.read_rules(real.join(".gitignore"), Some(self.project.clone()));
        }
        self.folders.insert(path.to_owned(), folder);
        folder
    }

    /// Later rules win, so those of a folder are read after those above it.
    fn read_rules(&mut self, file: PathBuf, root: Option<PathBuf>) {
        if let Some(text) = small_file::read(&file) {
            let _ = self.rules.add_patterns_buffer(&text, file, root.as_deref(), <_>::default());
        }
    }

    fn matches(&self, path: &Path, is_dir: bool) -> bool {
        let name = path.as_os_str().as_encoded_bytes().into();
        let rule = self.rules.pattern_matching_relative_path(name, Some(is_dir), Case::Sensitive);
        rule.is_some_and(|rule| !rule.pattern.is_negative())
    }
}
