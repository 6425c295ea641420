//! The files through which git would run code on the host.

use std::fs;
use std::path::{Path, PathBuf};

use sbx_protected::{GIT_COMMANDS, IN_GIT_DIR, Rule, Usage};

use crate::config::{self, Setting};
use crate::global::with_includes;
use crate::work_tree::linked_work_tree;
use crate::{Global, Repositories, enclosing_work_tree, pointer, small_file};

/// A file or folder that git obeys, whether or not it exists.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Guarded {
    /// Its path, which may pass through links.
    pub path: PathBuf,
    /// Which changes to it are harmless.
    pub rule: Rule,
    /// What git's everyday commands do to it.
    pub usage: Usage,
    /// The git directory that it is part of.
    pub git_dir: Option<PathBuf>,
}

impl Guarded {
    fn new(path: PathBuf, rule: Rule, usage: Usage) -> Self {
        Self { path, rule, usage, git_dir: None }
    }

    fn program(path: PathBuf) -> Self {
        Self::new(path, Rule::Program, Usage::Removed)
    }
}

impl Repositories {
    /// The control files of each git directory, and the pointers that lead there.
    pub fn control_files(&self) -> Vec<Guarded> {
        let dot_git = self.project.join(".git");
        let mut all = Vec::new();
        if self.dot_git.is_pointer {
            all.push(Guarded::new(dot_git, Rule::Pointer, Usage::Read));
        } else if self.dot_git.git_dir.is_none() {
            // Git on the host would obey a repository that the command creates.
            let config = Guarded::new(dot_git.join("config"), Rule::GitConfig, Usage::Removed);
            all.push(Guarded { git_dir: Some(dot_git), ..config });
        }
        let pointers = self.pointers.iter().cloned();
        all.extend(pointers.map(|path| Guarded::new(path, Rule::Pointer, Usage::Removed)));
        for (git_dir, found) in &self.git_dirs {
            all.extend(IN_GIT_DIR.iter().map(|&(name, rule, usage)| Guarded {
                path: git_dir.join(name),
                rule,
                usage: if found.usage == Usage::Removed { usage.max(found.usage) } else { usage },
                git_dir: Some(git_dir.clone()),
            }));
        }
        all
    }

    /// The git directories of the linked worktrees outside the project.
    pub fn elsewhere(&self) -> impl Iterator<Item = &PathBuf> {
        self.git_dirs.iter().filter(|(_, found)| found.usage == Usage::Read).map(|(path, _)| path)
    }

    /// The `.git` files of those worktrees, without which git would take them for deleted.
    pub fn pointers_elsewhere(&self) -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
        self.elsewhere().filter_map(|git_dir| {
            let tree = linked_work_tree(git_dir)?.canonicalize().ok()?;
            let dot_git = Some(tree.join(".git")).filter(|it| pointer::points_at(it, git_dir))?;
            Some((dot_git, [b"gitdir: ", git_dir.as_os_str().as_encoded_bytes(), b"\n"].concat()))
        })
    }

    /// The protected folders that `git stash -u` and `git clean -d` remove, since nothing in them
    /// is tracked or ignored. Any mention among the ignore rules counts as ignoring.
    pub fn untracked_folders(&self, global: &Global) -> Vec<PathBuf> {
        let Some(shared) = &self.dot_git.shared else { return Vec::new() };
        let rules = std::cell::LazyCell::new(|| {
            let own = [self.project.join(".gitignore"), shared.join("info/exclude")];
            let files = own.into_iter().chain([global.excludes_file()]);
            files.filter_map(|file| small_file::read(&file)).collect::<Vec<_>>().concat()
        });
        let is_named = |name: &[u8]| memchr::memmem::find(&rules, name).is_some();
        let is_removable = |name: &&str| {
            let may_ignore = |entry: fs::DirEntry| {
                entry.file_name() == ".gitignore" || is_named(entry.file_name().as_encoded_bytes())
            };
            !self.tracked_folders.iter().any(|tracked| tracked == name)
                && fs::read_dir(self.project.join(name)).is_ok_and(|entries| {
                    !is_named(name.as_bytes()) && !entries.flatten().any(may_ignore)
                })
        };
        sbx_protected::folders().filter(is_removable).map(|name| self.project.join(name)).collect()
    }

    /// The [control files](Self::control_files), and all that the configuration names.
    pub fn guarded(&self, global: &Global) -> Vec<Guarded> {
        let mut all = self.control_files();
        all.extend(self.named(global));
        // A repository around this one may keep its hooks in here.
        let trees = std::iter::successors(Some(&*self.project), |inner| {
            enclosing_work_tree(inner.parent()?, &global.home)
        });
        for outer in trees.skip(1) {
            let named = Self::find(outer).named(global).into_iter();
            all.extend(
                named.filter(|it| it.path.starts_with(&self.project) && it.path != self.project),
            );
        }
        // With a `HEAD` of its own the project is a git directory, once `.git` is spoiled.
        let head = self.project.join("HEAD");
        if !self.git_dirs.contains_key(&self.project) && !head.is_dir() {
            all.push(Guarded::program(head));
        }
        all
    }

    /// Included files, folders of hooks, the targets of linked hooks, and programs.
    fn named(&self, global: &Global) -> Vec<Guarded> {
        let mut all: Vec<_> = global.files.keys().cloned().map(Guarded::program).collect();
        for (git_dir, found) in &self.git_dirs {
            let shared = found.common.as_ref().unwrap_or(git_dir);
            let roots = vec![shared.join("config"), git_dir.join("config.worktree")];
            let files = with_includes(roots.clone(), &global.home);
            all.extend(
                files.keys().filter(|it| !roots.contains(it)).cloned().map(Guarded::program),
            );
            all.extend(linked_hooks(&git_dir.join("hooks")));
            // A relative path names another file in each work tree.
            let tree = found.work_tree.as_deref().unwrap_or(git_dir);
            for setting in global.files.values().chain(files.values()).flatten() {
                if setting.is("core.hookspath") && !setting.value.is_empty() {
                    let hooks = setting.path(tree, &global.home);
                    all.extend(linked_hooks(&hooks));
                    all.push(Guarded::new(hooks, Rule::Hooks, Usage::Rewritten));
                } else {
                    all.extend(self.programs(setting, tree, &global.home));
                }
            }
        }
        all
    }

    /// The project's files that `setting` runs, by themselves or with an interpreter.
    fn programs(&self, setting: &Setting, tree: &Path, home: &Path) -> Vec<Guarded> {
        if !GIT_COMMANDS.iter().any(|key| setting.is(key)) {
            return Vec::new();
        }
        let words =
            setting.value.split(|byte| b" \t!\"'".contains(byte)).filter(|it| !it.is_empty());
        let paths = words.take(2).map(|word| config::expand(word, tree, home));
        let is_file = |path: &PathBuf| path.starts_with(&self.project) && path.is_file();
        paths.filter(is_file).map(Guarded::program).collect()
    }
}

/// A hook may be a link to a script in the work tree.
fn linked_hooks(folder: &Path) -> impl Iterator<Item = Guarded> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.map(|link| Guarded::program(link.path()))
}
