//! What the project held at each name when the layer first took it over.

use std::collections::BTreeMap;
use std::path::Path;

use sbx_git::index;
use serde::{Deserialize, Serialize};

use crate::content;
use crate::dir::{Dir, READ};
use crate::row::{Row, State};
use crate::stamp::Stamp;
use crate::stored::Name;

/// Files up to this size are hashed, so that a save of the same content is no conflict.
const MAX_HASHED: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Base {
    Absent,
    Present {
        stamp: Stamp,
        hash: Option<String>,
    },
    /// The user changed it before it could be recorded.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    base: Base,
    /// The layer's entry, for as long as it holds no change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    idle: Option<Stamp>,
    hides: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Baseline {
    records: BTreeMap<Name, Record>,
    #[serde(skip)]
    pub(crate) doubt: Option<Doubt>,
}

/// Why nothing is known of what the project held, so that every change counts as a conflict.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Doubt {
    /// The record of it cannot be read.
    Damaged,
    /// Another folder has taken the project's path.
    OtherFolder,
}

impl std::fmt::Display for Doubt {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Damaged => "sbx's record of what the project held is damaged",
            Self::OtherFolder => "these changes were held for an earlier folder at this path",
        })
    }
}

impl Baseline {
    pub(crate) fn doubted(doubt: Doubt) -> Self {
        Self { doubt: Some(doubt), ..Self::default() }
    }

    pub(crate) fn is_idle(&self, path: &Path, new: Stamp) -> bool {
        let idle = self.records.get(path).and_then(|record| record.idle);
        idle.is_some_and(|idle| if new.is_dir() { new.same_mode(idle) } else { new == idle })
    }

    /// The baseline for `rows`. Names that are new to it are believed only `after_run`.
    pub(crate) fn updated(&self, project: &Path, rows: &[Row], after_run: bool) -> Self {
        let record = |row: &Row| {
            let known = self.records.get(&*row.path);
            // Below a name that an earlier run hid, anything unrecorded was made by the user.
            let nearest = || row.path.ancestors().skip(1).find_map(|path| self.records.get(path));
            let unseen = || row.old.is_some() && nearest().is_some_and(|above| above.hides);
            let base = match (row.state, known) {
                (State::Same, _) => observe(project, row),
                (_, Some(known)) => known.base.clone(),
                _ if row.disturbed || unseen() || !after_run => Base::Unknown,
                _ => observe(project, row),
            };
            let idle = row.new.filter(|_| !row.is_changed());
            (Name(row.path.clone()), Record { base, idle, hides: row.hides })
        };
        Self { records: rows.iter().map(record).collect(), doubt: self.doubt }
    }

    /// This baseline, with what the project now holds at `rows` as the base of any in conflict.
    pub(crate) fn accepting(&self, project: &Path, rows: &[&Row]) -> Self {
        let mut accepted = self.clone();
        for row in rows.iter().filter(|row| self.conflicts(project, row)) {
            let record = Record { base: observe(project, row), idle: None, hides: row.hides };
            accepted.records.insert(Name(row.path.clone()), record);
        }
        accepted
    }

    /// Whether landing `row` would undo something that the user did.
    pub(crate) fn conflicts(&self, project: &Path, row: &Row) -> bool {
        match (self.records.get(&*row.path).map(|record| &record.base), row.old) {
            (Some(Base::Absent), None) => false,
            (Some(Base::Present { stamp, hash }), Some(old)) => {
                let emptied = old.is_dir() && stamp.is_dir() && !row.is_dir();
                let rewritten = || hash.is_some() && *hash == hash_of(project, &row.path, old);
                !(emptied || old.untouched_since(*stamp) || (old.same_mode(*stamp) && rewritten()))
            }
            _ => true,
        }
    }
}

fn observe(project: &Path, row: &Row) -> Base {
    let Some(stamp) = row.old else { return Base::Absent };
    // A deleted subtree can be vast, so its files are known by their stamps alone.
    let worth_it = row.new.is_some() || !row.covered;
    Base::Present { stamp, hash: worth_it.then(|| hash_of(project, &row.path, stamp)).flatten() }
}

/// The hash of a small file or a link, provided that it is still what `stamp` saw.
fn hash_of(project: &Path, path: &Path, stamp: Stamp) -> Option<String> {
    if stamp.is_dir() {
        return None;
    }
    let (dir, name) = Dir::holding(project, path, READ).ok()?;
    let is_index = path.ends_with("index") && path.iter().any(|name| name == ".git");
    let most = if is_index { index::MAX_BYTES } else { MAX_HASHED };
    let bytes = match stamp.is_link() {
        true => dir.link(name).ok()?.into_encoded_bytes(),
        false => content::read(&dir.file(name).ok()?, most).ok()??,
    };
    // `git status`, which editors and prompts run all day, rewrites the index's cache of file
    // times. Only a change to what is staged is the user's work.
    let bytes = is_index.then(|| index::staged(&bytes)).flatten().unwrap_or(bytes);
    dir.stamp(name).ok()??.looks_like(stamp).then(|| content::hash(&bytes))
}
