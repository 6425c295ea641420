//! The checkout that a held change was made in. The user may leave it without touching the file.

use std::cell::LazyCell;
use std::path::Path;

use sbx_escape::printable_path;
use sbx_git::index::Index;
use sbx_git::{DotGit, small_file};

use super::record::{Checkout, Hold};
use super::session::Session;
use crate::origin::birth;

/// Like a dirty file of git's, a change goes along to a branch that has the same version.
fn are_apart(then: &Checkout, now: &Checkout) -> bool {
    fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
        a.is_some() && b.is_some() && a != b
    }
    differ(&then.born, &now.born) || differ(&then.head, &now.head) && then.staged != now.staged
}

impl Session<'_> {
    /// Calls `visit` with each change that this project's commands made, and its checkout now.
    fn each_hold(&mut self, mut visit: impl FnMut(&Path, &mut Hold, Checkout)) {
        let project = &self.store.project;
        let git = LazyCell::new(|| {
            let git_dir = DotGit::of(project).git_dir?;
            let head = small_file::read(&git_dir.join("HEAD"))?;
            Some((crate::content::hash(&head), Index::of(&git_dir)))
        });
        for (file, record) in &mut self.state.records {
            let Some(hold) = record.hold.as_mut().filter(|it| *it.project == *project) else {
                continue;
            };
            let git_dir = record.origin.git_dir.as_deref();
            let in_tree = file.strip_prefix(project).ok().filter(|_| git_dir.is_none());
            let in_git =
                |path| git.as_ref().map(|(head, index)| (head.clone(), index.object(path)));
            let (head, staged) = in_tree.and_then(in_git).unzip();
            let born = birth(git_dir.unwrap_or(project));
            visit(file, hold, Checkout { born, head, staged: staged.flatten() });
        }
    }

    /// Records the checkout as a command has left it.
    pub(super) fn note_checkouts(&mut self) {
        self.each_hold(|_, hold, now| {
            if !hold.is_left {
                hold.checkout = Some(now);
            }
        });
    }

    /// Keeps a change from commands for as long as the user is in another checkout.
    pub(super) fn mark_left_checkouts(&mut self) {
        // A command that runs, or was killed, may have made the difference.
        if self.others.iter().any(|other| *other.reach.project == self.store.project) {
            return;
        }
        let (store, mut left) = (self.store, Vec::new());
        self.each_hold(|file, hold, now| {
            let is_left = hold.checkout.as_ref().is_some_and(|then| are_apart(then, &now));
            if is_left && !hold.is_left {
                left.push(printable_path(store.shown(file)));
            }
            hold.is_left = is_left;
        });
        if !left.is_empty() {
            self.notices.push(format!(
                "the held change to {} was made in another checkout, so runs see your version now; `sbx diff` shows it, and `sbx discard` drops it",
                left.join(", ")
            ));
        }
    }
}
