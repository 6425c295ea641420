//! The checkout that a held change was made in. The user may leave it without touching the file.

use std::cell::LazyCell;
use std::path::Path;

use sbx_escape::printable_path;
use sbx_git::index::Index;

use super::record::{Checkout, Hold};
use super::session::Session;
use crate::origin::birth;

impl Session<'_> {
    /// Calls `visit` with each change that this project's commands made, and its checkout now.
    fn each_hold(&mut self, mut visit: impl FnMut(&Path, &mut Hold, Checkout)) {
        let project = &self.store.project;
        let index = LazyCell::new(|| Index::of(project));
        for (file, record) in &mut self.state.records {
            let Some(hold) = record.hold.as_mut().filter(|it| *it.project == *project) else {
                continue;
            };
            let git_dir = record.origin.git_dir.as_deref();
            let in_tree = file.strip_prefix(project).ok().filter(|_| git_dir.is_none());
            let staged = in_tree.and_then(|path| index.object(path));
            visit(file, hold, Checkout { born: birth(git_dir.unwrap_or(project)), staged });
        }
    }

    /// Records the checkout as a command has left it.
    pub(super) fn note_checkouts(&mut self) {
        self.each_hold(|_, hold, now| hold.checkout = Some(now));
    }

    /// Keeps from later commands what would end up in a commit of another branch or repository.
    pub(super) fn mark_left_checkouts(&mut self) {
        if self.others.iter().any(|other| *other.reach.project == self.store.project) {
            return;
        }
        let (store, mut left) = (self.store, Vec::new());
        self.each_hold(|file, hold, now| {
            // A folder that has gone is no other checkout.
            let is_other =
                |then: &Checkout| *then != now && then.born.is_some() == now.born.is_some();
            if !hold.is_left && hold.checkout.as_ref().is_some_and(is_other) {
                hold.is_left = true;
                left.push(printable_path(store.shown(file)));
            }
        });
        self.notices.extend(left.first().map(|_| format!(
            "the held change to {} was made in another checkout, so runs see your version now; `sbx diff` shows it, and `sbx discard` drops it",
            left.join(", ")
        )));
    }
}
