//! The time in which one command can change protected paths.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use sbx_policy::Error;
use sbx_protected::Rule;

use super::item::Item;
use super::observe::Place;
use super::record::Version;
use super::session::Session;
use super::slot::{self, Reach, Slot};
use super::survey::{Phase, Visited};
use super::{Hidden, Protected};
use crate::review::Change;
use crate::stored::Escaped;
use crate::text::Context;

/// The time in which one command can change protected paths. If it is dropped or its process is
/// killed, the next run warns of what has changed.
pub struct Window {
    store: Protected,
    slot: Slot,
    reach: Reach,
    held_before: BTreeMap<Escaped, Option<Version>>,
    shows_held: bool,
    exposed: Option<PathBuf>,
    is_checked: bool,
    has_skipped: bool,
    notices: Vec<String>,
}

/// Whether a command finds the held version of a file that has no copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Showing {
    /// It is put on the host until the window closes.
    Held,
    /// The host keeps the user's.
    Trusted,
}

/// Why no window was opened.
#[derive(Debug)]
pub enum Refusal {
    /// Some items are too large to hold, or cannot be read.
    Unfit {
        /// Those items.
        paths: Vec<PathBuf>,
        /// What the user must be told of the others.
        notices: Vec<String>,
    },
    /// The store cannot be used.
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Protected {
    /// Readies `items` for a command, from which the files `hidden` are kept.
    pub fn open(
        &self,
        items: Vec<Item>,
        hidden: &[Hidden],
        showing: Showing,
    ) -> Result<Window, Refusal> {
        let mut session = self.lock(None)?;
        let reach = Reach { project: Escaped(self.project.clone()), items };
        session.mark_left_checkouts();
        session.catch_up(|other| !other.is_live)?;
        let (visited, unfit) = session.survey(&reach, Phase::Before);
        if !unfit.is_empty() {
            session.save()?;
            return Err(Refusal::Unfit { paths: unfit, notices: session.notices });
        }
        for killed in session.others.extract_if(.., |other| !other.is_live) {
            slot::clear(&self.dir, killed.number).at("write in", &self.dir)?;
        }
        if session.is_alone() {
            remove_stale_locks(&reach.items);
        }
        let is_free = |number: &u32| session.others.iter().all(|other| other.number != *number);
        let number = (0..).find(is_free).unwrap_or_default();
        let slot = Slot::take(&self.dir, number, &reach).at("write in", &self.dir)?;
        let (held_before, mut shows_held) = (session.held_versions(), false);
        for (file, record) in session.state.records.iter_mut().filter(|(_, it)| it.hold.is_some()) {
            if showing == Showing::Held && reach.checks(file) && !record.conflicts() {
                record.shown_for.insert(number);
                shows_held = true;
            }
        }
        session.settle(&visited)?;
        hidden.iter().for_each(|hidden| session.skip_hidden(hidden));
        let exposed = session.state.records.iter().find_map(|(file, record)| {
            (record.outside().is_some() && reach.checks(file)).then(|| self.shown(file).to_owned())
        });
        let notices = std::mem::take(&mut session.notices);
        let (store, is_checked, has_skipped) = (self.clone(), false, false);
        Ok(Window {
            store,
            slot,
            reach,
            held_before,
            shows_held,
            exposed,
            is_checked,
            has_skipped,
            notices,
        })
    }
}

/// Git leaves its lock behind when it is killed, and in a copy nobody would look for it.
fn remove_stale_locks(items: &[Item]) {
    for item in items.iter().filter(|item| item.is_linked()) {
        if let Some((copy, name)) = item.copy.as_ref().zip(item.path.file_name()) {
            let _ = std::fs::remove_file(copy.join(name).with_added_extension("lock"));
        }
    }
}

impl Session<'_> {
    /// Attends to what the other commands that `are_chosen` have changed.
    pub(super) fn catch_up(&mut self, is_chosen: fn(&slot::Open) -> bool) -> Result<(), Error> {
        self.forget_ended(None);
        if self.others.iter().any(|other| !other.is_live) {
            for (file, record) in &self.state.records {
                let _ = Place::host(&record.origin.root).remove_draft(file);
            }
        }
        let chosen = self.others.iter().filter(|other| is_chosen(other));
        let mut reaches: Vec<_> = chosen.map(|other| other.reach.clone()).collect();
        // A crowd of commands has only a few.
        reaches.dedup_by(|a, b| Rc::ptr_eq(a, b));
        for reach in reaches {
            let (visited, _) = self.survey(&reach, Phase::Before);
            self.settle(&visited)?;
        }
        Ok(())
    }

    /// The notices reach `told` even if this fails, since they say where files have gone.
    fn settle_and_tell(
        &mut self,
        visited: &[Visited<'_>],
        told: &mut Vec<String>,
    ) -> Result<(), Error> {
        let settled = self.settle(visited);
        for notice in self.notices.drain(..) {
            if !told.contains(&notice) {
                told.push(notice);
            }
        }
        settled
    }

    fn held_versions(&self) -> BTreeMap<Escaped, Option<Version>> {
        let records = self.state.records.iter();
        records.filter_map(|(file, it)| Some((file.clone(), it.hold.clone()?.version))).collect()
    }

    /// Keeps a held version on the host only for commands that run, `own` among them.
    fn forget_ended(&mut self, own: Option<u32>) {
        let is_live = |number: &u32| {
            own == Some(*number) || self.others.iter().any(|it| it.is_live && it.number == *number)
        };
        self.state.records.values_mut().for_each(|record| record.shown_for.retain(is_live));
    }
}

impl Window {
    /// What the user must be told so far.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Whether commands reach the host's own file of `change`, so that it may be the user's.
    pub fn was_on_host(&self, change: &Change) -> bool {
        self.reach.checks(&self.store.project.join(change.path()))
    }

    /// Whether a change is held to the file that the project calls `name`.
    pub fn holds(&self, name: &str) -> bool {
        self.held_before.contains_key(&*self.store.project.join(name))
    }

    /// Whether a held version is on the host for the sake of this command.
    pub fn shows_held(&self) -> bool {
        self.shows_held
    }

    /// One of the host's protected files that the command can write to.
    pub fn exposed(&self) -> Option<&Path> {
        self.exposed.as_deref()
    }

    /// Lets the command see what the user has changed, and the user what is harmless of its own.
    /// It `is_last` once the sandbox has no process left.
    pub fn refresh(&mut self, is_last: bool) -> Result<(), Error> {
        let mut session = self.store.lock(Some(self.slot.number))?;
        session.forget_ended(Some(self.slot.number));
        if is_last && session.is_alone() {
            self.reach
                .items
                .iter()
                .for_each(|item| session.hand_over_bulk(item, &self.reach.items));
        }
        let (visited, _) = session.survey(&self.reach, Phase::During(self.slot.number));
        session.settle_and_tell(&visited, &mut self.notices)
    }

    /// Holds what the command has changed, also in the items `new` that it brought about, and gives
    /// the host the user's versions back. The result is what is newly held.
    pub fn check(&mut self, new: Vec<Item>) -> Result<Vec<Change>, Error> {
        self.is_checked = false;
        let mut session = self.store.lock(Some(self.slot.number))?;
        session.forget_ended(None);
        let known: HashSet<_> = self.reach.items.iter().map(|item| item.path.0.clone()).collect();
        for item in new.into_iter().filter(|item| !known.contains(item.path())) {
            // It has landed from a copy before it was known to be part of a repository.
            let landed = session.state.records.iter_mut().filter(|(file, record)| {
                record.origin.rule == Rule::Unprotected && item.covers(file)
            });
            landed.for_each(|(_, record)| (record.trusted, record.on_host) = (None, None));
            self.reach.items.push(item);
        }
        let (visited, unfit) = session.survey(&self.reach, Phase::After);
        let is_checked = |path: &&PathBuf| {
            self.reach.items.iter().any(|item| item.is_checked && item.path() == *path)
        };
        session.notices.extend(unfit.iter().filter(is_checked).map(|path| {
            format!(
                "{path:?} could not be checked; read it before you use this project on the host"
            )
        }));
        session.note_checkouts();
        session.settle_and_tell(&visited, &mut self.notices)?;
        let held = session.changes(|file, record| {
            let version = record.hold.as_ref().map(|hold| &hold.version);
            self.held_before.get(file) != version
                && self.reach.items.iter().any(|it| it.covers(file))
        });
        self.held_before = session.held_versions();
        self.has_skipped = !session.state.skipped.is_empty();
        self.is_checked = true;
        Ok(held)
    }

    /// Says that no process of the command is left. Call it after the last [`check`](Self::check).
    pub fn close(self) -> Result<(), Error> {
        if !self.is_checked {
            return Ok(());
        }
        self.slot.close().at("write in", &self.store.dir)?;
        if self.has_skipped { self.store.lock(None)?.unskip_hidden() } else { Ok(()) }
    }
}
