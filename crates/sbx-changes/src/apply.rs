//! Choosing what lands, checking it, and the journal that lets a killed apply finish.
//!
//! The journal holds the request, not its progress: what has landed no longer differs from the
//! layer, so finishing is the same request made again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sbx_policy::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use crate::guard::{Guard, guards};
use crate::pending::{BASELINE, JOURNAL, Pending};
use crate::review::Change;
use crate::scan::{self, Row};
use crate::stored::{self, Name};
use crate::text::{list, printable};
use crate::{content, land};

/// What to land, and which refusals to lift.
#[derive(Debug, Clone, Default)]
pub struct Apply {
    paths: Vec<PathBuf>,
    force: bool,
    allow_protected: bool,
    allow_special: bool,
    skip_guarded: bool,
}

impl Apply {
    /// Every change.
    pub fn all() -> Self {
        Self::paths([""])
    }

    /// The changes at and below these paths, which are real paths or relative to the project.
    pub fn paths(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Whether to overwrite what the user changed in the meantime.
    #[must_use]
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Whether [`Guard::Protected`] changes land.
    #[must_use]
    pub fn allow_protected(self, allow_protected: bool) -> Self {
        Self { allow_protected, ..self }
    }

    /// Whether [`Guard::Special`] changes land.
    #[must_use]
    pub fn allow_special(self, allow_special: bool) -> Self {
        Self { allow_special, ..self }
    }

    /// Whether to leave guarded changes pending and land the rest, instead of refusing all.
    #[must_use]
    pub fn skip_guarded(self, skip_guarded: bool) -> Self {
        Self { skip_guarded, ..self }
    }

    fn allows(&self, guard: Guard) -> bool {
        match guard {
            Guard::Protected => self.allow_protected,
            Guard::Special => self.allow_special,
            Guard::TooDeep => false,
        }
    }
}

/// What an apply did.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Applied {
    /// What it wrote to the project, the rest of an interrupted apply included.
    pub landed: Vec<Change>,
    /// The guarded changes that it left pending.
    pub skipped: Vec<Change>,
}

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

impl Pending {
    /// Lands changes in the project. A conflict or a guard refuses before anything is written.
    pub fn apply(&self, request: &Apply) -> Result<Applied, Error> {
        if !self.entry.exists() {
            return self.select(request, &[], &[]).map(|_| Applied::default());
        }
        let _turn = self.take_turn()?;
        self.refuse_if_live()?;
        let mut landed = self.resume(request.force)?;
        let (rows, baseline) = self.settle()?;
        let mut chosen = self.select(request, &rows, &landed)?;
        let skipped = self.hold_back(request, &rows, &mut chosen)?;
        land::check_access(&self.trees, &chosen)?;
        if request.force {
            // The user has agreed to lose what is there now, also if this has to be resumed.
            let agreed = baseline.accepting(&self.trees.project, &chosen);
            stored::save(&self.entry.join(BASELINE), &agreed, false)?;
        } else {
            refuse_conflicts(
                chosen.iter().filter(|row| baseline.conflicts(&self.trees.project, row)),
            )?;
        }
        let journal = self.journal(&rows, &chosen)?;
        stored::save(&self.entry.join(JOURNAL), &journal, !chosen.is_empty())?;
        landed.extend(self.carry_out(&journal, &rows, &chosen)?);
        Ok(Applied { landed, skipped })
    }

    fn select<'a>(
        &self,
        request: &Apply,
        rows: &'a [Row],
        landed: &[Change],
    ) -> Result<Vec<&'a Row>, Error> {
        let mut chosen = BTreeMap::new();
        for named in &request.paths {
            let unknown = || {
                let message = format!("no change is pending at {}", printable(named));
                Error::new(ErrorKind::MissingPath, message, "`sbx diff --stat` lists the paths")
            };
            let path = self.relative(named).ok_or_else(unknown)?;
            let from = &rows[rows.partition_point(|row| row.path < path)..];
            let below = from.iter().take_while(|row| row.path.starts_with(&path));
            let mut below = below.filter(|row| row.is_changed()).peekable();
            let just_landed = || landed.iter().any(|change| change.path().starts_with(&path));
            if below.peek().is_none() && path.file_name().is_some() && !just_landed() {
                return Err(unknown());
            }
            let above = path.ancestors().filter_map(|above| scan::find(rows, above));
            let needed = above.filter(|row| row.is_changed() && !row.was_dir());
            chosen.extend(below.chain(needed).map(|row| (&row.path, row)));
        }
        Ok(chosen.into_values().collect())
    }

    /// Takes the guarded rows out of `chosen`, with those that cannot land without them.
    fn hold_back(
        &self,
        request: &Apply,
        rows: &[Row],
        chosen: &mut Vec<&Row>,
    ) -> Result<Vec<Change>, Error> {
        let barred = |row| guards(row, rows, self).find(|&guard| !request.allows(guard));
        let held: Vec<_> = chosen.iter().filter_map(|&row| Some((row, barred(row)?))).collect();
        let changes: Vec<_> =
            held.iter().map(|&(row, why)| Change::new(row, Some(why), false)).collect();
        if !held.is_empty() && !request.skip_guarded {
            let message =
                format!("nothing was applied: {}", list(changes.iter().map(Change::to_string)));
            let hint = "read them in `sbx diff`, then add --allow-protected or --allow-special to \
                        land them, or --skip-guarded to land the rest";
            return Err(Error::new(ErrorKind::Forbidden, message, hint));
        }
        let paths: BTreeSet<_> = held.iter().map(|(row, _)| &*row.path).collect();
        let above: BTreeSet<_> = paths.iter().flat_map(|path| path.ancestors()).collect();
        let unmade =
            |path| paths.contains(path) && scan::find(rows, path).is_some_and(|row| !row.was_dir());
        chosen.retain(|&row| {
            let must_stay = above.contains(&*row.path) && !row.is_dir();
            !must_stay && !paths.contains(&*row.path) && !row.path.ancestors().any(unmade)
        });
        Ok(changes)
    }

    fn journal(&self, rows: &[Row], chosen: &[&Row]) -> Result<Journal, Error> {
        let mut folders = BTreeMap::new();
        for path in chosen.iter().flat_map(|row| row.path.ancestors().skip(1)) {
            if !folders.contains_key(path) {
                let row = scan::find(rows, path);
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
        let Some(journal) = stored::load::<Journal>(&self.entry.join(JOURNAL))? else {
            return Ok(Vec::new());
        };
        land::tidy(&self.trees, &journal.temporary.0, &journal.folders)?;
        let (rows, baseline) = self.settle()?;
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
                    && scan::find(&rows, above).is_some_and(|r| !r.is_dir())
            };
            !in_journal(&row) && row.is_changed() && row.path.parent().is_some_and(goes)
        };
        if let Some(row) = rows.iter().find(|row| in_the_way(row)) {
            let message = format!(
                "{} is new in a folder that an apply has yet to remove",
                printable(&row.path)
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
        self.carry_out(&journal, &rows, &chosen)
    }

    /// Clears away what an interrupted apply left lying in the project.
    pub(crate) fn abandon_journal(&self) -> Result<(), Error> {
        match stored::load::<Journal>(&self.entry.join(JOURNAL)) {
            Ok(Some(journal)) => land::tidy(&self.trees, &journal.temporary.0, &journal.folders),
            // Discarding is the way out of a damaged entry, so it must not need the journal.
            _ => Ok(()),
        }
    }

    fn carry_out(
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
        let (rows, _) = self.settle()?;
        for row in rows.iter().filter(|row| landed.contains(&*row.path)) {
            let spent = !row.is_changed() && !row.changed_below && !row.covered;
            if spent && !gone.is_some_and(|gone| row.path.starts_with(gone)) {
                self.throw_away(&self.trees.upper, &row.path)?;
                gone = Some(&row.path);
            }
        }
        let (rows, baseline) = self.settle()?;
        let updated = baseline.updated(&self.trees.project, &rows, false);
        stored::save(&self.entry.join(BASELINE), &updated, false)?;
        stored::remove(&self.entry.join(JOURNAL))
    }
}

fn refuse_conflicts<'a>(rows: impl Iterator<Item = &'a &'a Row>) -> Result<(), Error> {
    let names = list(rows.map(|row| printable(&row.path)));
    if names.is_empty() {
        return Ok(());
    }
    let message = format!("conflict, so nothing was written: the project's {names} changed too");
    let hint = "apply other paths by name, add --force to overwrite, or run `sbx discard`";
    Err(Error::new(ErrorKind::Invalid, message, hint))
}
