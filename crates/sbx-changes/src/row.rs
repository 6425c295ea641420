//! How one name differs between the layer and the project.

use std::path::{Path, PathBuf};

use crate::stamp::{Mark, Stamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// The layer and the project agree.
    Same,
    /// They once agreed and the layer has not moved since, so any difference is the user's.
    Idle,
    Changed,
}

/// One name that the layer holds or hides. Rows are sorted by path, so parents come first.
#[derive(Debug, Clone)]
pub(crate) struct Row {
    pub(crate) path: PathBuf,
    pub(crate) old: Option<Stamp>,
    pub(crate) new: Option<Stamp>,
    /// Of the layer's entry, if it has one.
    pub(crate) mark: Option<Mark>,
    pub(crate) state: State,
    /// The project's entries below this name do not show through.
    pub(crate) hides: bool,
    /// An ancestor hides the project's version of this name.
    pub(crate) covered: bool,
    /// The project's version was edited, moved or removed after the run began.
    pub(crate) disturbed: bool,
    /// What is below it and was not scanned counts as changed.
    pub(crate) changed_below: bool,
    pub(crate) too_deep: bool,
}

impl Row {
    pub(crate) fn was_dir(&self) -> bool {
        self.old.is_some_and(Stamp::is_dir)
    }

    pub(crate) fn is_dir(&self) -> bool {
        self.new.is_some_and(Stamp::is_dir)
    }

    pub(crate) fn is_changed(&self) -> bool {
        self.state == State::Changed
    }
}

/// The row of `path`, and those below it.
pub(crate) fn tree<'a>(rows: &'a [Row], path: &'a Path) -> impl Iterator<Item = &'a Row> {
    let first = rows.partition_point(|row| row.path.as_path() < path);
    rows[first..].iter().take_while(move |row| row.path.starts_with(path))
}

pub(crate) fn find<'a>(rows: &'a [Row], path: &Path) -> Option<&'a Row> {
    rows.binary_search_by(|row| row.path.as_path().cmp(path)).ok().map(|index| &rows[index])
}
