//! Choosing what lands, and checking it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sbx_escape::printable_path;
use sbx_policy::{Error, ErrorKind};

use crate::baseline::Doubt;
use crate::guard::{Guard, guards};
use crate::journal::Unfinished;
use crate::land;
use crate::named::{Named, normalize, nothing_at};
use crate::pending::Pending;
use crate::review::Change;
use crate::row::{self, Row};
use crate::text::list;

/// What to land, and which refusals to lift.
#[derive(Debug, Clone, Default)]
pub struct Apply {
    paths: Vec<PathBuf>,
    excluded: Vec<PathBuf>,
    pub(crate) force: bool,
    pub(crate) allow_protected: bool,
    allow_special: bool,
    skip_guarded: bool,
    /// The real paths of changes that are held apart from the layer.
    beside: Vec<PathBuf>,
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

    /// Leaves the changes at and below these paths pending.
    #[must_use]
    pub fn excluding(self, excluded: Vec<PathBuf>) -> Self {
        Self { excluded, ..self }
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

    /// Lets its paths also name these `changes`, which are held apart from the layer.
    #[must_use]
    pub fn beside(self, project: &Path, changes: &[Change]) -> Self {
        Self { beside: changes.iter().map(|change| project.join(change.path())).collect(), ..self }
    }

    /// Tells whether a file, real or relative to `project`, is among those that it is for.
    pub fn naming<'a>(&self, project: &'a Path) -> impl Fn(&Path) -> bool + use<'a> {
        let [paths, excluded] = [&self.paths, &self.excluded].map(|it| Named::new(project, it));
        move |file| paths.covers(file) && !excluded.covers(file)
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

impl Pending {
    /// Lands changes in the project. A conflict or a guard refuses before anything is written.
    pub fn apply(&self, request: &Apply) -> Result<Applied, Error> {
        if !self.is_known() {
            return self.select(request, &[], &[]).map(|_| Applied::default());
        }
        let _lock = self.entry.lock()?;
        self.entry.refuse_if_live()?;
        let rest = if request.excluded.is_empty() { Unfinished::Land } else { Unfinished::Hold };
        let mut landed = self.entry.resume(rest)?;
        let scope = self.scope(&request.paths);
        let (rows, mut baseline) = self.entry.rescan(&scope)?;
        let mut chosen = self.select(request, &rows, &landed)?;
        let skipped = self.hold_back(request, &rows, &mut chosen)?;
        land::check_access(&self.entry.trees, &chosen)?;
        if request.force {
            // The user has agreed to lose what is there now, also if this has to be resumed.
            baseline.accept(self.project(), &chosen);
            baseline.save(&self.entry.dir)?;
        } else {
            let conflicts = chosen.iter().filter(|row| baseline.conflicts(self.project(), row));
            refuse_conflicts(conflicts.map(|row| &*row.path), baseline.doubt)?;
        }
        drop(baseline);
        landed.extend(self.entry.commit(&scope, &rows, &chosen)?);
        Ok(Applied { landed, skipped })
    }

    fn select<'a>(
        &self,
        request: &Apply,
        rows: &'a [Row],
        landed: &[Change],
    ) -> Result<Vec<&'a Row>, Error> {
        let mut chosen = BTreeMap::new();
        let just_landed = Named::new(self.project(), landed.iter().map(Change::path));
        for named in &request.paths {
            let unknown = || nothing_at(named);
            let whole = normalize(&self.project().join(named));
            let is_beside = request.beside.iter().any(|path| path.starts_with(&whole));
            let Some(path) = self.relative(named) else {
                is_beside.then_some(()).ok_or_else(unknown)?;
                continue;
            };
            let from = &rows[rows.partition_point(|row| row.path < path)..];
            let below = from.iter().take_while(|row| row.path.starts_with(&path));
            let mut below = below.filter(|row| row.is_changed()).peekable();
            if below.peek().is_none()
                && path.file_name().is_some()
                && !just_landed.reaches_into(&path)
                && !is_beside
            {
                return Err(unknown());
            }
            let above = path.ancestors().filter_map(|above| row::find(rows, above));
            let needed = above.filter(|row| row.is_changed() && !row.was_dir());
            chosen.extend(below.chain(needed).map(|row| (&row.path, row)));
        }
        Ok(chosen.into_values().collect())
    }

    /// Takes the excluded and guarded rows out of `chosen`, with those that cannot land without them.
    fn hold_back(
        &self,
        request: &Apply,
        rows: &[Row],
        chosen: &mut Vec<&Row>,
    ) -> Result<Vec<Change>, Error> {
        let barred = |row| {
            guards(row, &self.entry.trees, &self.protected).find(|&guard| !request.allows(guard))
        };
        let named = Named::new(self.project(), &request.excluded);
        let is_excluded = |row: &&Row| named.covers(&row.path);
        let (excluded, wanted): (Vec<&Row>, Vec<&Row>) =
            chosen.iter().copied().partition(is_excluded);
        let held: Vec<_> = wanted.iter().filter_map(|&row| Some((row, barred(row)?))).collect();
        let changes: Vec<_> =
            held.iter().map(|&(row, why)| Change::new(row, Some(why), false)).collect();
        if !held.is_empty() && !request.skip_guarded {
            let message =
                format!("nothing was applied: {}", list(changes.iter().map(Change::to_string)));
            let hint = "read them in `sbx diff`, then add --allow-protected or --allow-special to \
                        land them, or --skip-guarded to land the rest";
            return Err(Error::new(ErrorKind::Forbidden, message, hint));
        }
        let left = held.iter().map(|&(row, _)| row).chain(excluded);
        let paths: BTreeSet<_> = left.map(|row| &*row.path).collect();
        let above: BTreeSet<_> = paths.iter().flat_map(|path| path.ancestors()).collect();
        let unmade =
            |path| paths.contains(path) && row::find(rows, path).is_some_and(|row| !row.was_dir());
        chosen.retain(|&row| {
            let must_stay = above.contains(&*row.path) && !row.is_dir();
            !must_stay && !paths.contains(&*row.path) && !row.path.ancestors().any(unmade)
        });
        Ok(changes)
    }
}

fn refuse_conflicts<'a>(
    paths: impl Iterator<Item = &'a Path>,
    doubt: Option<Doubt>,
) -> Result<(), Error> {
    let names = list(paths.map(printable_path));
    let (cause, hint) = match doubt {
        _ if names.is_empty() => return Ok(()),
        Some(doubt) => {
            (doubt.to_string(), "read `sbx diff`, then add --force or run `sbx discard`")
        }
        None => (
            format!("the project's {names} changed too"),
            "leave it out with --exclude PATH, add --force to overwrite, or run `sbx discard PATH`",
        ),
    };
    Err(Error::new(ErrorKind::Invalid, format!("conflict, so nothing was written: {cause}"), hint))
}
