//! What the project held at each name when the layer first took it over.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sbx_git::index;
use sbx_policy::Error;
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;

use crate::content;
use crate::dir::{Dir, READ, unless_gone};
use crate::row::{Row, State};
use crate::scope::Scope;
use crate::stamp::{Mark, Stamp};
use crate::stored::Name;
use crate::table::Table;

/// Files up to this size are hashed, so that a save of the same content is no conflict.
const MAX_HASHED: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Base {
    Absent,
    Present {
        stamp: Box<Stamp>,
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
    idle: Option<Box<Stamp>>,
    hides: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mark: Option<Mark>,
    #[serde(default)]
    noted: Moment,
}

impl Record {
    fn parse(text: &str) -> io::Result<Self> {
        serde_json::from_str(text).or(Err(io::ErrorKind::InvalidData.into()))
    }
}

/// Nanoseconds since the epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct Moment(u64);

impl Moment {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    pub(crate) fn now() -> Self {
        Self(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64)
    }
}

/// The runs whose writes a baseline lacks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Runs {
    /// So a name that is new to it is not believed.
    None,
    Live,
    Ended,
}

/// The records of one scope.
#[derive(Debug, Default)]
pub(crate) struct Baseline {
    records: BTreeMap<Name, Record>,
    unsaved: Vec<Name>,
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

    pub(crate) fn load(table: &Table, scope: &Scope) -> io::Result<Self> {
        let (mut cursor, mut records) = (table.cursor()?, Vec::new());
        for top in scope.tops() {
            for path in top.ancestors().collect::<Vec<_>>().into_iter().rev() {
                cursor.skip_to(path)?;
                let wanted = |name: &Path| name == path || name.starts_with(top);
                while let Some((name, text)) = cursor.next_if(wanted)? {
                    records.push((name, Record::parse(&text)?));
                }
            }
        }
        Ok(Self { records: records.into_iter().collect(), ..Self::default() })
    }

    pub(crate) fn is_idle(&self, path: &Path, new: Stamp) -> bool {
        let idle = self.records.get(path).and_then(|record| record.idle.as_deref().copied());
        idle.is_some_and(|idle| if new.is_dir() { new.same_mode(idle) } else { new == idle })
    }

    /// When sbx first saw the layer's entry at `path` as it is now.
    pub(crate) fn noted(&self, path: &Path) -> Moment {
        self.records.get(path).map(|record| record.noted).unwrap_or_default()
    }

    /// Makes this the baseline for `rows`, which are all of its scope.
    pub(crate) fn update(&mut self, project: &Path, rows: &[Row], runs: Runs) {
        let now = Moment::now();
        let record = |row: &Row| {
            let known = self.records.get(&*row.path);
            // Below a name that an earlier run hid, anything unrecorded was made by the user.
            let nearest = || row.path.ancestors().skip(1).find_map(|path| self.records.get(path));
            let unseen = || row.old.is_some() && nearest().is_some_and(|above| above.hides);
            let base = match (row.state, known) {
                (State::Same, _) => observe(project, row),
                (_, Some(known)) => known.base.clone(),
                _ if row.disturbed || unseen() || runs == Runs::None => Base::Unknown,
                _ => observe(project, row),
            };
            // A write through a mapping may leave the times as they are.
            let is_settled = runs != Runs::Live
                || row.state != State::Same
                || !row.new.is_some_and(Stamp::is_file);
            let idle = row.new.filter(|_| is_settled && !row.is_changed()).map(Box::new);
            let mark = row.mark.filter(|_| is_settled);
            let noted = known.filter(|known| known.mark == mark).map_or(now, |it| it.noted);
            let record = Record { base, idle, hides: row.hides, mark, noted };
            if known != Some(&record) {
                self.unsaved.push(Name(row.path.clone()));
            }
            (Name(row.path.clone()), record)
        };
        let updated = rows.iter().map(record).collect();
        let earlier = std::mem::replace(&mut self.records, updated);
        self.unsaved.extend(earlier.into_keys().filter(|name| !self.records.contains_key(name)));
    }

    /// Takes what the project now holds at `rows` as the base of any in conflict.
    pub(crate) fn accept(&mut self, project: &Path, rows: &[&Row]) {
        for row in rows {
            if self.conflicts(project, row) {
                let (base, hides, mark) = (observe(project, row), row.hides, row.mark);
                let record = Record { base, idle: None, hides, mark, noted: self.noted(&row.path) };
                self.records.insert(Name(row.path.clone()), record);
                self.unsaved.push(Name(row.path.clone()));
            }
        }
    }

    /// Tells whether there was room in the entry `dir`.
    pub(crate) fn save(&mut self, dir: &Path) -> Result<bool, Error> {
        if self.unsaved.is_empty() && self.doubt.is_none() {
            return Ok(true);
        }
        let table = Table::open(dir)?.filter(|_| self.doubt.is_none());
        let edit = |name: &Name| {
            (name.clone(), self.records.get(name).and_then(|record| to_raw_value(record).ok()))
        };
        let had_room =
            table.unwrap_or_else(|| Table::empty(dir)).save(self.unsaved.iter().map(edit))?;
        self.unsaved.retain(|_| !had_room);
        Ok(had_room)
    }

    /// Whether landing `row` would undo something that the user did.
    pub(crate) fn conflicts(&self, project: &Path, row: &Row) -> bool {
        match (self.records.get(&*row.path).map(|record| &record.base), row.old) {
            (Some(Base::Absent), None) => false,
            (Some(Base::Present { stamp, hash }), Some(old)) => {
                let emptied = old.is_dir() && stamp.is_dir() && !row.is_dir();
                let rewritten = || hash.is_some() && *hash == hash_of(project, &row.path, old);
                !(emptied
                    || old.untouched_since(**stamp)
                    || (old.same_mode(**stamp) && rewritten()))
            }
            _ => true,
        }
    }
}

fn observe(project: &Path, row: &Row) -> Base {
    let Some(stamp) = row.old else { return Base::Absent };
    // A deleted subtree can be vast, so its files are known by their stamps alone.
    let worth_it = row.new.is_some() || !row.covered;
    let hash = worth_it.then(|| hash_of(project, &row.path, stamp)).flatten();
    Base::Present { stamp: Box::new(stamp), hash }
}

/// The hash of a small file or a link, provided that it is still what `stamp` saw.
fn hash_of(project: &Path, path: &Path, stamp: Stamp) -> Option<String> {
    if stamp.is_dir() {
        return None;
    }
    let (dir, name) = Dir::holding(project, path, READ).ok()?;
    let is_index = index::is_at(path);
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

/// A path that held a change when it was last recorded, with nothing below it.
pub(crate) fn likely_change(table: &Table) -> io::Result<Option<PathBuf>> {
    let mut cursor = table.cursor()?;
    while let Some((name, text)) = cursor.next_if(|_| true)? {
        let Record { idle, hides, .. } = Record::parse(&text)?;
        if idle.is_none() && hides && !cursor.is_at(|next| next.starts_with(&name.0)) {
            return Ok(Some(name.0));
        }
    }
    Ok(None)
}

/// The names that the layer holds with no change, and that the user has changed since.
pub(crate) fn outdated(table: &Table, project: &Path) -> io::Result<Vec<PathBuf>> {
    let has_changed = |path: &Path, base: Stamp| {
        let now = Dir::holding(project, path, READ).and_then(|(dir, name)| dir.stamp(name));
        let is_kept = |now: Stamp| now == base || now.is_dir() && now.same_mode(base);
        unless_gone(now).is_ok_and(|now| !now.flatten().is_some_and(is_kept))
    };
    let (mut cursor, mut found) = (table.cursor()?, Vec::new());
    while let Some((name, text)) = cursor.next_if(|_| true)? {
        // Parsing the others would take most of the time.
        if text.contains(r#""idle""#)
            && let Record { base: Base::Present { stamp, .. }, .. } = Record::parse(&text)?
            && has_changed(&name.0, *stamp)
        {
            found.push(name.0);
        }
    }
    Ok(found)
}
