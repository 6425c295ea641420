//! The list of held changes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sbx_escape::{printable, printable_path};
use sbx_policy::Error;

use crate::baseline::{Baseline, Doubt};
use crate::entry::{Entry, JOURNAL};
use crate::git_data::is_git_data;
use crate::guard::{Guard, guards};
use crate::named::{Named, nothing_at};
use crate::row::Row;
use crate::scan::Trees;
use crate::stamp::Stamp;
use crate::text::list;

/// What happened to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is not in the project.
    Added,
    /// Its content, mode or type differs.
    Modified,
    /// It is only in the project.
    Deleted,
}

impl ChangeKind {
    /// The name used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }
}

/// How much a change needs to be read, most first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Weight {
    Source,
    Ignored,
    /// Ignored, and only counted.
    Folded,
    GitData,
}

/// One changed path. It displays as one line that is safe for a terminal.
#[derive(Debug, Clone)]
pub struct Change {
    path: PathBuf,
    pub(crate) old: Option<Stamp>,
    pub(crate) new: Option<Stamp>,
    pub(crate) changed_below: bool,
    guard: Option<Guard>,
    conflict: bool,
    pub(crate) weight: Weight,
    pub(crate) stored: Option<Arc<Stored>>,
}

/// The two sides of a change that is not in a layer.
#[derive(Debug)]
pub(crate) struct Stored {
    pub(crate) before: Vec<u8>,
    pub(crate) after: Vec<u8>,
    /// Whether both could be read.
    pub(crate) is_whole: bool,
    /// For git's configuration, the keys that differ.
    pub(crate) keys: Vec<String>,
}

impl Change {
    pub(crate) fn new(row: &Row, guard: Option<Guard>, conflict: bool) -> Self {
        let Row { old, new, changed_below, .. } = *row;
        let (path, weight) = (row.path.clone(), Weight::Source);
        Self { path, old, new, changed_below, guard, conflict, weight, stored: None }
    }

    pub(crate) fn stored(
        path: PathBuf,
        [old, new]: [Option<Stamp>; 2],
        stored: Stored,
        conflict: bool,
    ) -> Self {
        let (guard, stored) = (Some(Guard::Protected), Some(Arc::new(stored)));
        Self {
            path,
            old,
            new,
            changed_below: false,
            guard,
            conflict,
            weight: Weight::Source,
            stored,
        }
    }

    /// The path, and for git's configuration the keys, fit for a terminal.
    pub fn name(&self) -> String {
        let path = printable_path(&self.path);
        match self.stored.as_ref().filter(|stored| !stored.keys.is_empty()) {
            Some(it) => {
                format!("{} in {path}", list(it.keys.iter().map(|key| printable(key))))
            }
            None => path.to_string(),
        }
    }

    /// A folder that comes or goes with its contents needs no line of its own.
    pub(crate) fn is_implied(&self) -> bool {
        let remarkable = self.conflict || self.kind() == ChangeKind::Modified;
        self.changed_below && !remarkable
    }

    /// The path, relative to the project unless it lies outside. It may hold control characters, which `Display` escapes.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What happened to it.
    pub fn kind(&self) -> ChangeKind {
        match (self.old, self.new) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        }
    }

    /// Why it needs an explicit option to land, if it does.
    pub fn guard(&self) -> Option<Guard> {
        self.guard
    }

    /// Whether the project's version has changed too.
    pub fn conflicts(&self) -> bool {
        self.conflict
    }

    pub(crate) fn is_dir(&self) -> bool {
        self.new.or(self.old).is_some_and(Stamp::is_dir)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.is_dir() { "/" } else { "" };
        write!(f, "{} {}{slash}", self.kind().as_str(), printable_path(&self.path))?;
        let notes =
            self.guard.map(Guard::in_words).into_iter().chain(self.conflict.then_some("conflict"));
        notes.into_iter().try_for_each(|note| write!(f, " ({note})"))
    }
}

/// The changes that were held at one moment. It keeps no lock.
#[derive(Debug, Clone)]
pub struct Review {
    pub(crate) trees: Trees,
    pub(crate) changes: Vec<Change>,
    interrupted: bool,
    doubt: Option<Doubt>,
}

impl Review {
    pub(crate) fn new(
        entry: &Entry,
        protected: &[PathBuf],
        rows: &[Row],
        baseline: &Baseline,
    ) -> Self {
        let change = |row| {
            let guard = guards(row, &entry.trees, protected).next();
            let mut change = Change::new(row, guard, baseline.conflicts(&entry.trees.project, row));
            if guard.is_none() && !change.conflict && is_git_data(row, &entry.trees) {
                change.weight = Weight::GitData;
            }
            change
        };
        let changes = rows.iter().filter(|row| row.is_changed()).map(change);
        Self {
            trees: entry.trees.clone(),
            changes: changes.filter(|change| !change.is_implied()).collect(),
            interrupted: entry.dir.join(JOURNAL).exists(),
            doubt: baseline.doubt.filter(|_| !rows.is_empty()),
        }
    }

    /// A review of only these changes, which plain runs hold.
    pub fn of(changes: Vec<Change>) -> Self {
        Self { trees: Trees::default(), changes, interrupted: false, doubt: None }
    }

    /// This review, with the changes that plain runs hold.
    #[must_use]
    pub fn with(mut self, changes: Vec<Change>) -> Self {
        self.changes.extend(changes);
        self.changes.sort_by(|a, b| a.path.cmp(&b.path));
        self
    }

    /// Only the changes at and below `paths`, which are real paths or relative to the project. No
    /// paths stand for all.
    #[must_use]
    pub fn only(mut self, paths: &[PathBuf]) -> Self {
        let named = Named::new(&self.trees.project, paths);
        // Landing a path also replaces a file that is where its folder must be.
        let is_in_the_way = |change: &Change| {
            change.old.is_some_and(|old| !old.is_dir()) && named.reaches_into(&change.path)
        };
        self.changes.retain(|change| {
            paths.is_empty() || named.covers(&change.path) || is_in_the_way(change)
        });
        self
    }

    /// Fails unless there is a change at or below each of `paths`.
    pub fn require(&self, paths: &[PathBuf]) -> Result<(), Error> {
        if paths.is_empty() {
            return Ok(());
        }
        let changed = Named::new(&self.trees.project, self.changes.iter().map(Change::path));
        paths
            .iter()
            .find(|path| !changed.reaches_into(path))
            .map_or(Ok(()), |it| Err(nothing_at(it)))
    }

    /// Why every change counts as a conflict, if that is so.
    pub fn doubt(&self) -> Option<Doubt> {
        self.doubt
    }

    /// The changes, sorted by path.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Whether an `apply` stopped half-way. The next `apply` or run finishes it.
    pub fn is_half_applied(&self) -> bool {
        self.interrupted
    }
}
