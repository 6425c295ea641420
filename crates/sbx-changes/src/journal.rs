//! Carrying out an apply so that it can be finished after a kill.
//!
//! The journal holds the request, not its progress: what has landed no longer differs from the
//! layer, so finishing is the same request made again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use sbx_escape::printable_path;
use sbx_policy::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use crate::entry::{BASELINE, Entry, JOURNAL};
use crate::review::Change;
use crate::row::{self, Row};
use crate::stored::{self, Name};
use crate::text::list;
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

impl Entry {
    /// Records that `chosen` is to land, then lands it.
    pub(crate) fn commit(&self, rows: &[Row], chosen: &[&Row]) -> Result<Vec<Change>, Error> {
        let journal = self.journal(rows, chosen)?;
        stored::save(&self.dir.join(JOURNAL), &journal, !chosen.is_empty())?;
        self.execute(&journal, rows, chosen)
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

    /// Finishes an interrupted apply, if there is one.
    pub(crate) fn resume(&self, force: bool) -> Result<Vec<Change>, Error> {
        let Some(journal) = stored::load::<Journal>(&self.dir.join(JOURNAL), stored::damaged)?
        else {
            return Ok(Vec::new());
        };
        land::clean_up(&self.trees, &journal.temporary.0, &journal.folders)?;
        let (rows, baseline) = self.rescan()?;
        let in_journal = |row: &&Row| row.is_changed() && journal.paths.contains(&*row.path);
        let chosen: Vec<_> = rows.iter().filter(in_journal).collect();
        let half_made = |row: &Row| {
            (row.old.is_none() && journal.replaced.contains(&*row.path))
                || (row.was_dir() && row.is_dir())
        };
        // What is new in a folder that has yet to go was made by the user.
        let in_the_way = |row: &Row| {
            let goes = |above| {
                journal.paths.contains(above)
                    && row::find(&rows, above).is_some_and(|r| !r.is_dir())
            };
            !in_journal(&row) && row.is_changed() && row.path.parent().is_some_and(goes)
        };
        if let Some(row) = rows.iter().find(|row| in_the_way(row)) {
            let message = format!(
                "{} is new in a folder that an apply has yet to remove",
                printable_path(&row.path)
            );
            return Err(Error::new(
                ErrorKind::Invalid,
                message,
                "move it away and run `sbx apply`",
            ));
        }
        if !force {
            let edited =
                |row: &&&Row| !half_made(row) && baseline.conflicts(&self.trees.project, row);
            refuse_conflicts(chosen.iter().filter(edited))?;
        }
        self.execute(&journal, &rows, &chosen)
    }

    /// Clears away what an interrupted apply left lying in the project.
    pub(crate) fn abandon_journal(&self) -> Result<(), Error> {
        match stored::load::<Journal>(&self.dir.join(JOURNAL), stored::damaged) {
            Ok(Some(journal)) => {
                land::clean_up(&self.trees, &journal.temporary.0, &journal.folders)
            }
            // Discarding is the way out of a damaged entry, so it must not need the journal.
            _ => Ok(()),
        }
    }

    fn execute(
        &self,
        journal: &Journal,
        rows: &[Row],
        chosen: &[&Row],
    ) -> Result<Vec<Change>, Error> {
        land::land(&self.trees, chosen, &journal.temporary.0).map_err(|error| {
            let hint = "put that right and run `sbx apply` to finish; the changes are still held";
            Error::new(error.kind(), error.message(), hint)
        })?;
        if chosen.len() == rows.iter().filter(|row| row.is_changed()).count() {
            self.clear()?;
        } else {
            self.forget(&journal.paths)?;
        }
        let landed = chosen.iter().map(|row| Change::new(row, None, false));
        Ok(landed.filter(|change| !change.is_implied()).collect())
    }

    /// Takes landed paths out of the layer, so that later runs see the user's edits to them.
    fn forget(&self, landed: &BTreeSet<Name>) -> Result<(), Error> {
        let mut gone: Option<&Path> = None;
        let (rows, _) = self.rescan()?;
        for row in rows.iter().filter(|row| landed.contains(&*row.path)) {
            let spent = !row.is_changed() && !row.changed_below && !row.covered;
            if spent && !gone.is_some_and(|gone| row.path.starts_with(gone)) {
                self.remove_atomically(&self.trees.upper, &row.path)?;
                gone = Some(&row.path);
            }
        }
        let (rows, baseline) = self.rescan()?;
        let updated = baseline.updated(&self.trees.project, &rows, false);
        stored::save(&self.dir.join(BASELINE), &updated, false)?;
        stored::remove(&self.dir.join(JOURNAL))
    }
}

pub(crate) fn refuse_conflicts<'a>(rows: impl Iterator<Item = &'a &'a Row>) -> Result<(), Error> {
    let names = list(rows.map(|row| printable_path(&row.path)));
    if names.is_empty() {
        return Ok(());
    }
    let message = format!("conflict, so nothing was written: the project's {names} changed too");
    let hint = "apply other paths by name, add --force to overwrite, or run `sbx discard`";
    Err(Error::new(ErrorKind::Invalid, message, hint))
}
