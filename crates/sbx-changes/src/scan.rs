//! Walks the upper layer beside the project and says how each name differs.

use std::ffi::OsStr;
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use rustix::fs::{fgetxattr, fstat};
use sbx_policy::Error;

use crate::baseline::Baseline;
use crate::content;
use crate::dir::{Dir, READ};
use crate::row::{Row, State};
use crate::stamp::{Stamp, Time};
use crate::text::Context;

/// Bounds the stack, and the descriptors at two a level.
const MAX_DEPTH: usize = 256;
/// Bounds the memory for each name, since every row holds its whole path.
const MAX_PATH_BYTES: usize = 4096;
/// Marks a folder of the layer through which the project's does not show.
pub(crate) const OPAQUE: &str = "user.overlay.opaque";

#[derive(Debug, Clone, Default)]
pub(crate) struct Trees {
    pub(crate) project: PathBuf,
    pub(crate) upper: PathBuf,
}

/// `since` is when the earliest run that is not yet in `baseline` began.
pub(crate) fn scan(
    trees: &Trees,
    baseline: &Baseline,
    since: Option<Time>,
) -> Result<Vec<Row>, Error> {
    let Some(upper) = unless_gone(Dir::open(&trees.upper, READ)).at("open", &trees.upper)? else {
        return Ok(Vec::new());
    };
    let lower = Dir::open(&trees.project, READ).at("open", &trees.project)?;
    let mut scan = Scan { baseline, since, rows: Vec::new() };
    let (upper, lower) = (Some(upper), Some(lower));
    let root = Level { path: PathBuf::new(), upper, lower, depth: 1, hidden: false, moved: false };
    scan.level(&root)?;
    Ok(scan.rows)
}

/// A live run or the user may remove or replace a name at any moment.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

struct Scan<'a> {
    baseline: &'a Baseline,
    since: Option<Time>,
    rows: Vec<Row>,
}

/// One directory, on both sides.
struct Level {
    path: PathBuf,
    upper: Option<Dir>,
    lower: Option<Dir>,
    depth: usize,
    hidden: bool,
    /// The project's directory was put here during the run, so its files' times prove nothing.
    moved: bool,
}

impl Scan<'_> {
    /// Tells whether anything in the directory changed.
    fn level(&mut self, level: &Level) -> Result<bool, Error> {
        let mut names = Vec::new();
        for dir in level.upper.iter().chain(level.lower.iter().filter(|_| level.hidden)) {
            names.extend(unless_gone(dir.names()).at("list", &level.path)?.unwrap_or_default());
        }
        names.sort_unstable();
        names.dedup();
        let mut any_changed = false;
        for name in names {
            let path = level.path.join(&name);
            let Some((row, below)) = self.entry(level, &name, &path).at("read", &path)? else {
                continue;
            };
            let index = self.rows.len();
            self.rows.push(row);
            let changed_below = below.map_or(Ok(false), |below| self.level(&below))?;
            let row = &mut self.rows[index];
            row.changed_below = changed_below;
            if row.too_deep || (changed_below && row.was_dir() != row.is_dir()) {
                row.state = State::Changed;
            }
            any_changed |= changed_below || row.is_changed();
        }
        Ok(any_changed)
    }

    fn entry(
        &self,
        level: &Level,
        name: &OsStr,
        path: &Path,
    ) -> io::Result<Option<(Row, Option<Level>)>> {
        let stamp = |dir: &Option<Dir>| dir.as_ref().map_or(Ok(None), |dir| dir.stamp(name));
        let (old, held) = (stamp(&level.lower)?, stamp(&level.upper)?);
        if held.is_none() && !level.hidden {
            return Ok(None);
        }
        let new = held.filter(|stamp| !stamp.is_whiteout());
        let state = if new.is_some_and(|new| self.baseline.is_idle(path, new)) {
            State::Idle
        } else if agree(level, name, old, new) {
            State::Same
        } else {
            State::Changed
        };
        let open = |dir: &Option<Dir>, stamp: Option<Stamp>| match dir {
            Some(dir) if stamp.is_some_and(Stamp::is_dir) => unless_gone(dir.child(name, READ)),
            _ => Ok(None),
        };
        let (upper, lower) = (open(&level.upper, new)?, open(&level.lower, old)?);
        let hides = level.hidden || upper.as_ref().is_none_or(is_opaque);
        // New entries move both times of a directory; a rename moves only one.
        let moved = level.moved
            || old.is_some_and(|old| {
                old.is_dir() && self.is_recent(old) && old.changed != old.modified
            });
        let disturbed = moved
            || match old {
                Some(old) => self.is_recent(old) && (!old.is_dir() || upper.is_some()),
                None => self.was_removed(level, name, upper.as_ref()),
            };
        let has_entries = upper.is_some() || lower.is_some();
        let too_deep =
            has_entries && (level.depth >= MAX_DEPTH || path.as_os_str().len() > MAX_PATH_BYTES);
        let (path, covered, depth) = (path.to_owned(), level.hidden, level.depth + 1);
        let below = (has_entries && !too_deep).then(|| Level {
            path: path.clone(),
            upper,
            lower,
            depth,
            hidden: hides,
            moved,
        });
        let changed_below = false;
        let row = Row { path, old, new, state, hides, covered, disturbed, changed_below, too_deep };
        Ok(Some((row, below)))
    }

    fn is_recent(&self, stamp: Stamp) -> bool {
        self.since.is_some_and(|since| stamp.changed > since)
    }

    /// Whether the layer's entry is a copy of something, in a folder that has since lost or gained
    /// an entry in the project.
    fn was_removed(&self, level: &Level, name: &OsStr, opened: Option<&Dir>) -> bool {
        const ORIGIN: &str = "user.overlay.origin";
        let (Some(upper), Some(lower)) = (&level.upper, &level.lower) else { return false };
        fstat(lower).is_ok_and(|stat| self.is_recent(Stamp::new(&stat)))
            && match opened {
                Some(dir) => fgetxattr(dir, ORIGIN, &mut [0u8; 256]).is_ok(),
                None => {
                    upper.file(name).is_ok_and(|f| fgetxattr(f, ORIGIN, &mut [0u8; 256]).is_ok())
                }
            }
    }
}

pub(crate) fn is_opaque(dir: &Dir) -> bool {
    let mut value = [0u8; 1];
    fgetxattr(dir, OPAQUE, &mut value).is_ok() && value == *b"y"
}

/// What cannot be read counts as different.
fn agree(level: &Level, name: &OsStr, old: Option<Stamp>, new: Option<Stamp>) -> bool {
    let (Some(old), Some(new), Some(lower), Some(upper)) = (old, new, &level.lower, &level.upper)
    else {
        return old.is_none() && new.is_none();
    };
    let same_content = || -> io::Result<bool> {
        Ok(if new.is_file() {
            old.size == new.size
                && content::equal(&lower.file(name)?, &upper.file(name)?, new.size)?
        } else if new.is_link() {
            lower.link(name)? == upper.link(name)?
        } else {
            old.device == new.device
        })
    };
    old.same_mode(new) && same_content().unwrap_or(false)
}
