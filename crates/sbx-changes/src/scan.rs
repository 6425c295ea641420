//! Walks the upper layer beside the project and says how each name differs.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{fgetxattr, fstat};
use sbx_policy::Error;

use crate::baseline::Baseline;
use crate::content;
use crate::dir::{Dir, READ, unless_gone};
use crate::refreshed::is_refreshed_index;
use crate::row::{Row, State};
use crate::scope::Scope;
use crate::stamp::{Stamp, Time};
use crate::text::Context;

/// Bounds the stack, and the descriptors at two a level.
const MAX_DEPTH: usize = 256;
/// Bounds the memory for each name, since every row holds its whole path.
const MAX_PATH_BYTES: usize = 4096;
/// Marks a folder of the layer through which the project's does not show.
pub(crate) const OPAQUE: &str = "user.overlay.opaque";
/// Marks an entry of the layer that began as a copy of the project's.
pub(crate) const ORIGIN: &str = "user.overlay.origin";

#[derive(Debug, Clone, Default)]
pub(crate) struct Trees {
    pub(crate) project: PathBuf,
    pub(crate) upper: PathBuf,
}

impl Trees {
    /// Whether either tree has the name `path`, or may have.
    pub(crate) fn has(&self, path: &Path) -> bool {
        let held = Dir::holding(&self.upper, path, READ).and_then(|(dir, name)| dir.stamp(name));
        !unless_gone(held).is_ok_and(|held| held.flatten().is_none())
            || self.project.join(path).symlink_metadata().is_ok()
    }
}

/// Whether the folder `path`, which has `depth` names, is not looked into.
pub(crate) fn is_too_deep(path: &Path, depth: usize) -> bool {
    depth >= MAX_DEPTH || path.as_os_str().len() > MAX_PATH_BYTES
}

/// `since` is when the earliest run that is not yet in `baseline` began.
pub(crate) fn scan(
    trees: &Trees,
    scope: &Scope,
    baseline: &Baseline,
    since: Option<Time>,
    was_replaced: &dyn Fn(&Path) -> bool,
) -> Result<Vec<Row>, Error> {
    let Some(upper) = unless_gone(Dir::open(&trees.upper, READ)).at("open", &trees.upper)? else {
        return Ok(Vec::new());
    };
    let lower = Dir::open(&trees.project, READ).at("open", &trees.project)?;
    let mut scan = Scan { trees, baseline, since, was_replaced, rows: Vec::new() };
    let (upper, lower) = (Some(upper), Some(lower));
    let root = Level { path: PathBuf::new(), upper, lower, depth: 1, hidden: false, moved: false };
    scan.level(&root, (!scope.is_whole()).then(|| scope.tops()))?;
    Ok(scan.rows)
}

struct Scan<'a> {
    trees: &'a Trees,
    baseline: &'a Baseline,
    since: Option<Time>,
    was_replaced: &'a dyn Fn(&Path) -> bool,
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

/// What a scan has learnt of all that is in a directory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Contents {
    Unchanged,
    Unknown,
    Changed,
}

/// The tops of the scope that are below a folder, or `None` if all of the folder is in scope.
type Wanted<'a> = Option<&'a [PathBuf]>;

impl Level {
    /// The names to scan, sorted, and whether there are others.
    fn names<'a>(&self, wanted: Wanted<'a>) -> io::Result<(Vec<(OsString, Wanted<'a>)>, bool)> {
        let dirs = self.upper.iter().chain(self.lower.iter().filter(|_| self.hidden));
        let mut names = Vec::new();
        let Some(tops) = wanted else {
            for dir in dirs {
                names.extend(unless_gone(dir.names())?.into_iter().flatten().map(|it| (it, None)));
            }
            names.sort_unstable();
            names.dedup();
            return Ok((names, false));
        };
        let name_in = |top: &'a PathBuf| top.iter().nth(self.depth - 1).unwrap_or_default();
        let mut rest = tops;
        while let Some(first) = rest.first() {
            let name = name_in(first);
            let same = rest.iter().take_while(|&top| name_in(top) == name).count();
            let is_top = first.iter().nth(self.depth).is_none();
            names.push((name.to_owned(), (!is_top).then_some(&rest[..same])));
            rest = &rest[same..];
        }
        let is_wanted = |name: &OsString| names.binary_search_by(|(it, _)| it.cmp(name)).is_ok();
        let has_others = |dir: &Dir| {
            let all = dir.list(|_| true);
            !all.is_ok_and(|mut all| all.all(|name| name.is_ok_and(|name| is_wanted(&name))))
        };
        // No row stands for the project's own folder.
        let has_others = self.depth > 1 && dirs.into_iter().any(has_others);
        Ok((names, has_others))
    }
}

impl Scan<'_> {
    fn level(&mut self, level: &Level, wanted: Wanted) -> Result<Contents, Error> {
        let (names, has_others) = level.names(wanted).at("list", &level.path)?;
        let mut all = if has_others { Contents::Unknown } else { Contents::Unchanged };
        for (name, wanted) in names {
            let path = level.path.join(&name);
            let Some((row, below)) = self.entry(level, &name, &path).at("read", &path)? else {
                continue;
            };
            let index = self.rows.len();
            self.rows.push(row);
            let below =
                below.map_or(Ok(Contents::Unchanged), |below| self.level(&below, wanted))?;
            let row = &mut self.rows[index];
            row.changed_below = below != Contents::Unchanged;
            if row.too_deep || (below == Contents::Changed && row.was_dir() != row.is_dir()) {
                row.state = State::Changed;
            }
            all = all.max(if row.is_changed() { Contents::Changed } else { below });
        }
        Ok(all)
    }

    fn entry(
        &self,
        level: &Level,
        name: &OsStr,
        path: &Path,
    ) -> io::Result<Option<(Row, Option<Level>)>> {
        let stamp = |dir: &Option<Dir>| dir.as_ref().map_or(Ok(None), |dir| dir.stamp(name));
        let (old, held) = (stamp(&level.lower)?, stamp(&level.upper)?);
        if held.is_none() && !(level.hidden && old.is_some()) {
            return Ok(None);
        }
        let new = held.filter(|stamp| !stamp.is_whiteout());
        let state = if new.is_some_and(|new| self.baseline.is_idle(path, new)) {
            State::Idle
        } else if agree(self.trees, level, name, old, new) {
            State::Same
        } else {
            State::Changed
        };
        let open = |dir: &Option<Dir>, stamp: Option<Stamp>| match dir {
            Some(dir) if stamp.is_some_and(Stamp::is_dir) => unless_gone(dir.child(name, READ)),
            _ => Ok(None),
        };
        let (upper, lower) = (open(&level.upper, new)?, open(&level.lower, old)?);
        let is_opaque = upper.as_ref().is_some_and(is_opaque);
        let hides = level.hidden || upper.is_none() || is_opaque;
        let mark = held.map(|held| held.mark(is_opaque));
        // New entries move both times of a directory; a rename moves only one. So does the `chmod`
        // with which a scan opens one that its owner may not read.
        let moved = level.moved
            || old.is_some_and(|old| {
                let is_open = old.is_dir() && old.permissions() & READ == READ;
                is_open && self.is_recent(old) && old.changed != old.modified
            });
        let disturbed = moved
            || match old {
                Some(old) => self.is_recent(old) && (!old.is_dir() || upper.is_some()),
                None => self.was_removed(level, name, upper.as_ref()),
            };
        let has_entries = upper.is_some() || lower.is_some();
        let too_deep = has_entries && is_too_deep(path, level.depth);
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
        let row =
            Row { path, old, new, mark, state, hides, covered, disturbed, changed_below, too_deep };
        Ok(Some((row, below)))
    }

    fn is_recent(&self, stamp: Stamp) -> bool {
        self.since.is_some_and(|since| stamp.changed > since)
    }

    /// Whether the layer's entry took the place of something, in a folder that has since lost or
    /// gained an entry in the project.
    fn was_removed(&self, level: &Level, name: &OsStr, opened: Option<&Dir>) -> bool {
        let (Some(upper), Some(lower)) = (&level.upper, &level.lower) else { return false };
        fstat(lower).is_ok_and(|stat| self.is_recent(Stamp::new(&stat)))
            && match opened {
                Some(dir) => fgetxattr(dir, ORIGIN, &mut [0u8; 256]).is_ok(),
                None if (self.was_replaced)(&level.path.join(name)) => true,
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
fn agree(
    trees: &Trees,
    level: &Level,
    name: &OsStr,
    old: Option<Stamp>,
    new: Option<Stamp>,
) -> bool {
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
    let is_refreshed = || is_refreshed_index(&trees.project, &trees.upper, &level.path.join(name));
    old.same_mode(new) && (same_content().unwrap_or(false) || is_refreshed())
}
