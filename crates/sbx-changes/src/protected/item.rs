//! One protected file or folder, and how a command reaches it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sbx_protected::Rule;
use serde::{Deserialize, Serialize};

use crate::stored::Escaped;

/// One protected file or folder. With neither a copy nor a check, it only lends its rule.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub(super) path: Escaped,
    pub(super) origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) copy: Option<Escaped>,
    pub(super) is_checked: bool,
    /// Whether it is known not to exist when the window opens.
    #[serde(skip)]
    pub(super) is_missing: bool,
    /// The inode of the host's folder on which the copy is mounted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) covered: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) excepted: Vec<Escaped>,
}

/// What a file's record keeps of its item.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Origin {
    pub(super) rule: Rule,
    /// A folder above it that no command can replace. Below it, no link is followed.
    pub(super) root: Escaped,
    /// The git directory without which it means nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) git_dir: Option<Escaped>,
}

impl Item {
    /// The real `path` under `rule`, below the granted folder `root`, perhaps in a git directory.
    pub fn new(path: PathBuf, rule: Rule, root: PathBuf, git_dir: Option<PathBuf>) -> Self {
        let git_dir = git_dir.filter(|dir| path.starts_with(dir) && dir.starts_with(&root));
        let origin = Origin { rule, root: Escaped(root), git_dir: git_dir.map(Escaped) };
        Self {
            path: Escaped(path),
            origin,
            copy: None,
            is_checked: false,
            is_missing: false,
            covered: None,
            excepted: Vec::new(),
        }
    }

    /// Commands get the folder `copy` in its place, or for a file one with its copy.
    #[must_use]
    pub fn copied(self, copy: Option<PathBuf>) -> Self {
        Self { copy: copy.map(Escaped), ..self }
    }

    /// The copy is mounted on the folder with this inode, which the caller keeps from being reused.
    #[must_use]
    pub fn covering(self, inode: u64) -> Self {
        Self { covered: Some(inode), ..self }
    }

    /// Whether commands reach the host's own by now. A mount goes with the folder that it is on.
    pub(super) fn is_exposed(&self) -> bool {
        let is_there = |inode| self.path.symlink_metadata().is_ok_and(|it| it.ino() == inode);
        self.is_checked || self.covered.is_some_and(|inode| !is_there(inode))
    }

    /// Whether commands reach the host's own.
    #[must_use]
    pub fn checked(self, is_checked: bool) -> Self {
        Self { is_checked, ..self }
    }

    /// Whether the caller has just seen that it does not exist, which spares a second look.
    #[must_use]
    pub fn missing(self, is_missing: bool) -> Self {
        Self { is_missing, ..self }
    }

    /// Leaves out these paths below it.
    #[must_use]
    pub fn except(self, paths: &[PathBuf]) -> Self {
        Self { excepted: paths.iter().cloned().map(Escaped).collect(), ..self }
    }

    /// Its real path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a command can change it or its copy.
    pub fn is_active(&self) -> bool {
        self.is_checked || self.copy.is_some()
    }

    /// Whether `file` is this, below it, or a link on the way to it.
    pub(super) fn covers(&self, file: &Path) -> bool {
        (is_within(file, &self.path) || is_within(&self.path, file))
            && !self.excepted.iter().any(|excepted| is_within(file, excepted))
    }

    /// Whether a command could have brought it about, as it can a submodule.
    pub(super) fn can_be_new(&self) -> bool {
        self.origin.git_dir.is_some() || self.origin.rule == Rule::Pointer
    }

    /// Whether `file` is one of the samples that git puts among the hooks.
    pub(super) fn is_sample(&self, file: &Path) -> bool {
        self.origin.rule == Rule::Hooks
            && file.as_os_str().as_encoded_bytes().ends_with(b".sample")
            && file.parent() == Some(&self.path)
    }

    /// Whether the copy is a single file in a folder of its own.
    pub(super) fn is_linked(&self) -> bool {
        self.copy.is_some() && self.origin.rule == Rule::GitConfig
    }
}

/// [`Path::starts_with`] for normalised paths, at a fraction of its cost.
fn is_within(path: &Path, folder: &Path) -> bool {
    let rest =
        path.as_os_str().as_encoded_bytes().strip_prefix(folder.as_os_str().as_encoded_bytes());
    rest.is_some_and(|rest| rest.first().is_none_or(|&next| next == b'/'))
}

/// The strictest rule of `items` for `file`. Case is ignored, since some file systems ignore it.
pub(super) fn rule_for(items: &[Item], file: &Path) -> Rule {
    let may_be_same = |(a, b): (&std::ffi::OsStr, &std::ffi::OsStr)| {
        let folded = |name: &std::ffi::OsStr| name.to_string_lossy().to_uppercase().to_lowercase();
        a == b || folded(a) == folded(b)
    };
    let rule = |item: &Item| {
        let is_related = item.path.iter().zip(file).all(may_be_same);
        // Only the file itself can be of one of git's formats.
        let is_above = file.iter().count() < item.path.iter().count();
        let is_below = file.iter().count() > item.path.iter().count();
        is_related.then_some(match item.origin.rule {
            Rule::Unprotected => Rule::Unprotected,
            Rule::Hooks | Rule::Program if !is_above => item.origin.rule,
            _ if is_above || is_below => Rule::Permissions,
            rule => rule,
        })
    };
    items.iter().filter_map(rule).max().unwrap_or(Rule::Permissions)
}
