//! Finding where the layer has moved on from the baseline, with one `stat` for each of its names.

use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::baseline::Moment;
use crate::dir::{Dir, READ, unless_gone};
use crate::scan::{is_opaque, is_too_deep};
use crate::stamp::Mark;
use crate::table::{Cursor, Table};

/// The part of a record that is needed here.
#[derive(Deserialize)]
struct RecordHead {
    mark: Option<Mark>,
    #[serde(default)]
    noted: Moment,
}

/// The paths at which the layer `upper` is not as `table` has it, or was noted `after` a moment.
pub(crate) fn paths(upper: &Path, table: &Table, after: Moment) -> io::Result<Vec<PathBuf>> {
    let mut walk = Walk { records: table.cursor()?, after, found: Vec::new() };
    if let Some(root) = unless_gone(Dir::open(upper, READ))? {
        walk.folder(&root, Path::new(""), 1)?;
    }
    walk.pass_missing(|_| true)?;
    Ok(walk.found)
}

struct Walk<'a> {
    records: Cursor<'a>,
    after: Moment,
    found: Vec<PathBuf>,
}

impl Walk<'_> {
    fn folder(&mut self, dir: &Dir, above: &Path, depth: usize) -> io::Result<()> {
        let mut names = unless_gone(dir.names())?.unwrap_or_default();
        names.sort_unstable();
        for name in names {
            let Some(stamp) = dir.stamp(&name)? else { continue };
            let path = above.join(&name);
            let is_same = |recorded: &Path| recorded.as_os_str() == path.as_os_str();
            self.pass_missing(|recorded| !is_same(recorded) && recorded < path)?;
            let below = if stamp.is_dir() { unless_gone(dir.child(&name, READ))? } else { None };
            let mark = Some(stamp.mark(below.as_ref().is_some_and(is_opaque)));
            if self.next_if(is_same)?.is_none_or(|(_, it)| it.mark != mark || it.noted > self.after)
            {
                self.found.push(path);
            } else if let Some(below) = below.filter(|_| !is_too_deep(&path, depth)) {
                self.folder(&below, &path, depth + 1)?;
            }
        }
        Ok(())
    }

    /// Passes records of names that are not in the layer. One without a mark never was.
    fn pass_missing(&mut self, is_missing: impl Fn(&Path) -> bool) -> io::Result<()> {
        while let Some((path, record)) = self.next_if(&is_missing)? {
            let is_covered = self.found.last().is_some_and(|top| path.starts_with(top));
            if !is_covered && (record.mark.is_some() || record.noted > self.after) {
                self.found.push(path);
            }
        }
        Ok(())
    }

    fn next_if(
        &mut self,
        wanted: impl Fn(&Path) -> bool,
    ) -> io::Result<Option<(PathBuf, RecordHead)>> {
        let Some((name, record)) = self.records.next_if(wanted)? else { return Ok(None) };
        let glance = serde_json::from_str(&record).or(Err(io::ErrorKind::InvalidData))?;
        Ok(Some((name.0, glance)))
    }
}
