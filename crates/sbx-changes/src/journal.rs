//! Carrying out an apply so that it can be finished after a kill.
//!
//! The journal holds the request, not its progress: what has landed no longer differs from the
//! layer, so finishing is the same request made again. One that cannot be finished is given up,
//! and what it has not landed is held as before.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use sbx_policy::Error;
use serde::{Deserialize, Serialize};

use crate::entry::{Entry, JOURNAL};
use crate::review::Change;
use crate::row::{self, Row};
use crate::scope::Scope;
use crate::stored::{self, Found, Name};
use crate::{content, land};

#[derive(Debug, Serialize, Deserialize)]
struct Journal {
    /// The name under which each file is written before it is renamed into place.
    temporary: Name,
    /// Exactly the paths that passed the checks.
    paths: BTreeSet<Name>,
    /// Those that are empty for a moment, between a removal and a creation.
    replaced: BTreeSet<Name>,
    /// The folders that may be written in or passed through, with their modes.
    folders: BTreeMap<Name, u32>,
}

impl Journal {
    fn is_left(&self, row: &Row) -> bool {
        row.is_changed() && self.paths.contains(&*row.path)
    }

    /// Whether the project's side of `row` may be the apply's own work.
    fn is_half_made(&self, row: &Row) -> bool {
        let is_between = row.old.is_none() && self.replaced.contains(&*row.path);
        self.is_left(row) && (is_between || (row.was_dir() && row.is_dir()))
    }
}

/// What becomes of the rest of an interrupted apply.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unfinished {
    /// It lands if it can.
    Land,
    Hold,
}

impl Entry {
    /// Records that `chosen`, of the `rows` of `scope`, is to land, then lands it.
    pub(crate) fn commit(
        &self,
        scope: &Scope,
        rows: &[Row],
        chosen: &[&Row],
    ) -> Result<Vec<Change>, Error> {
        let journal = self.journal(rows, chosen)?;
        // Without a journal a kill loses nothing either, but leaves more to do by hand.
        stored::save_if_room(&self.dir.join(JOURNAL), &journal, !chosen.is_empty())?;
        self.execute(&journal, scope, rows, chosen)
    }

    fn journal(&self, rows: &[Row], chosen: &[&Row]) -> Result<Journal, Error> {
        let mut folders = BTreeMap::new();
        for path in chosen.iter().flat_map(|row| row.path.ancestors().skip(1)) {
            if !folders.contains_key(path) {
                let row = row::find(rows, path);
                let stamp = row.and_then(|row| if row.was_dir() { row.old } else { row.new });
                let mode =
                    stamp.map_or_else(|| land::root_mode(&self.trees), |s| Ok(s.permissions()))?;
                folders.insert(Name(path.to_owned()), mode);
            }
        }
        let unique = content::hash(format!("{:?}", std::time::SystemTime::now()).as_bytes());
        let name = |row: &&Row| Name(row.path.clone());
        Ok(Journal {
            temporary: Name(format!(".sbx-apply-{}", &unique[..16]).into()),
            paths: chosen.iter().map(name).collect(),
            replaced: chosen.iter().filter(|row| row.was_dir() != row.is_dir()).map(name).collect(),
            folders,
        })
    }

    /// Ends an interrupted apply, if there is one, and returns what that landed.
    pub(crate) fn resume(&self, rest: Unfinished) -> Result<Vec<Change>, Error> {
        let path = self.dir.join(JOURNAL);
        let journal: Journal = match stored::find(&path)? {
            Found::Missing => return Ok(Vec::new()),
            Found::Damaged => return stored::remove(&path).map(|()| Vec::new()),
            Found::Whole(journal) => journal,
        };
        land::clean_up(&self.trees, &journal.temporary.0, &journal.folders)?;
        let (rows, baseline) = self.rescan(&Scope::whole())?;
        let chosen: Vec<_> = rows.iter().filter(|row| journal.is_left(row)).collect();
        // What is new in a folder that has yet to go was made by the user.
        let in_the_way = |row: &Row| {
            let goes = |above| {
                journal.paths.contains(above)
                    && row::find(&rows, above).is_some_and(|r| !r.is_dir())
            };
            !journal.is_left(row) && row.is_changed() && row.path.parent().is_some_and(goes)
        };
        let edited =
            |row: &&Row| !journal.is_half_made(row) && baseline.conflicts(&self.trees.project, row);
        if rest == Unfinished::Land
            && !rows.iter().any(in_the_way)
            && !chosen.iter().any(edited)
            && let Ok(landed) = self.execute(&journal, &Scope::whole(), &rows, &chosen)
        {
            return Ok(landed);
        }
        self.give_up(&journal).map(|()| Vec::new())
    }

    /// Leaves things as an apply of only what has landed would have.
    fn give_up(&self, journal: &Journal) -> Result<(), Error> {
        land::clean_up(&self.trees, &journal.temporary.0, &journal.folders)?;
        let (rows, mut baseline) = self.rescan(&Scope::whole())?;
        let half_made: Vec<_> = rows.iter().filter(|row| journal.is_half_made(row)).collect();
        baseline.accept(&self.trees.project, &half_made);
        baseline.save(&self.dir)?;
        self.forget(&Scope::whole(), &journal.paths)
    }

    /// Clears away what an interrupted apply left lying in the project.
    pub(crate) fn abandon_journal(&self) -> Result<(), Error> {
        // Discarding is the way out of any entry, so it must not need the journal.
        let Ok(Found::<Journal>::Whole(journal)) = stored::find(&self.dir.join(JOURNAL)) else {
            return Ok(());
        };
        land::clean_up(&self.trees, &journal.temporary.0, &journal.folders)
    }

    fn execute(
        &self,
        journal: &Journal,
        scope: &Scope,
        rows: &[Row],
        chosen: &[&Row],
    ) -> Result<Vec<Change>, Error> {
        if let Err(error) = land::land(&self.trees, chosen, &journal.temporary.0) {
            // If this fails too, the journal stays for the next command.
            let _ = self.give_up(journal);
            let hint = "what has not landed is still held: put that right and run `sbx apply`, \
                        or keep a path held with `sbx apply --exclude PATH`";
            return Err(Error::new(error.kind(), error.message(), hint));
        }
        let is_all =
            scope.is_whole() && chosen.len() == rows.iter().filter(|row| row.is_changed()).count();
        if !is_all {
            self.forget(scope, &journal.paths)?;
        }
        if is_all || !self.has_changes()? {
            self.clear()?;
        }
        let landed = chosen.iter().map(|row| Change::new(row, None, false));
        Ok(landed.filter(|change| !change.is_implied()).collect())
    }

    /// Takes landed paths out of the layer, so that later runs see the user's edits to them.
    fn forget(&self, scope: &Scope, landed: &BTreeSet<Name>) -> Result<(), Error> {
        let mut gone: Option<&Path> = None;
        let (rows, _) = self.rescan(scope)?;
        for row in rows.iter().filter(|row| landed.contains(&*row.path)) {
            let spent = !row.is_changed() && !row.changed_below && !row.covered;
            if spent && !gone.is_some_and(|gone| row.path.starts_with(gone)) {
                self.remove_atomically(&self.trees.upper, &row.path)?;
                gone = Some(&row.path);
            }
        }
        self.trim_baseline(scope)?;
        stored::remove(&self.dir.join(JOURNAL))
    }
}
