//! What a list for people puts first, and what it sums up.

use std::collections::BTreeMap;
use std::path::Path;

use sbx_escape::printable_path;
use sbx_git::{Global, Ignored, index};

use crate::content;
use crate::dir::{Dir, READ};
use crate::guard::in_dot_git;
use crate::review::{Change, Review, Weight};

impl Review {
    /// Puts last the untracked files that the host's ignore rules match, and only counts them
    /// unless they are `listed`. What a run does to those rules has no say.
    #[must_use]
    pub fn ignoring(mut self, settings: &Global, listed: bool) -> Self {
        let may_fold = |change: &Change| {
            change.guard().is_none()
                && !change.conflicts()
                && in_dot_git(change.path()).is_none()
                && (change.is_dir() || change.path().iter().nth(1).is_some())
        };
        if !self.changes.iter().any(may_fold) {
            return self;
        }
        let mut ignored = Ignored::of(&self.trees.project, settings);
        let held_index = Dir::holding(&self.trees.upper, Path::new(".git/index"), READ);
        if let Ok(file) = held_index.and_then(|(dir, name)| dir.file(name)) {
            ignored
                .track(&content::read(&file, index::MAX_BYTES).ok().flatten().unwrap_or_default());
        }
        for change in self.changes.iter_mut().filter(|change| may_fold(change)) {
            if ignored.has(change.path(), change.is_dir()) {
                change.weight = if listed { Weight::Ignored } else { Weight::Folded };
            }
        }
        self
    }

    /// The changes that get a line of their own, source first.
    pub fn shown(&self) -> impl Iterator<Item = &Change> {
        self.weighing(Weight::Source).chain(self.weighing(Weight::Ignored))
    }

    /// One line for each group of changes that is not [`shown`](Self::shown).
    pub fn summaries(&self) -> Vec<String> {
        let mut folders = BTreeMap::new();
        for top in self.weighing(Weight::Folded).filter_map(|change| change.path().iter().next()) {
            *folders.entry(Path::new(top)).or_insert(0) += 1;
        }
        let ignored = folders
            .into_iter()
            .map(|(top, count)| (format!("ignored files in {}/", printable_path(top)), count));
        let git_data = ("git's own data".to_owned(), self.weighing(Weight::GitData).count());
        let groups = ignored.chain([git_data]).filter(|(_, count)| *count > 0);
        groups.map(|(what, count)| format!("{what} (changed paths: {count})")).collect()
    }

    fn weighing(&self, weight: Weight) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(move |change| change.weight == weight)
    }
}
