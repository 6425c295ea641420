//! Records by path, on disk. Reading or changing a few costs the same however many there are.
//!
//! The latest are in a JSON file, where `null` marks a removal. When that grows, it is merged into
//! a file of sorted lines, `PATH TAB JSON`, which is searched and never loaded whole. A damaged
//! line is an error of the kind `InvalidData`.

use std::collections::{BTreeMap, btree_map};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::iter::Peekable;
use std::ops::Bound;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use sbx_policy::Error;
use serde_json::value::RawValue;

use crate::dir::unless_gone;
use crate::stored::{self, Escaped, Found, Name, Versioned};
use crate::text::Context;

const LATEST: &str = "baseline.json";
const SORTED: &str = "baseline.sorted";
/// The version of a JSON file that is not whole without the sorted one.
const WITH_SORTED: u32 = 2;
/// Ends the sorted file, so that one that was cut is not taken for a shorter one.
const LAST_LINE: &[u8] = b"end\n";
const MOST_LATEST: usize = 512;
/// A path that is this near is reached sooner by reading on than by searching.
const NEAR_LINES: usize = 32;
const NEAR_BYTES: u64 = 4096;

type Edits = BTreeMap<Name, Option<Box<RawValue>>>;

pub(crate) struct Table {
    dir: PathBuf,
    latest: Edits,
    /// With the length of its records.
    sorted: Option<(File, u64)>,
}

impl Table {
    /// The table in the folder `dir`, unless it is damaged. The caller holds the entry's lock.
    pub(crate) fn open(dir: &Path) -> Result<Option<Self>, Error> {
        let latest = match stored::find_up_to(WITH_SORTED, &dir.join(LATEST))? {
            Found::Missing => return Ok(Some(Self::empty(dir))),
            Found::Damaged => return Ok(None),
            Found::Whole(Versioned { version: WITH_SORTED, data }) => data,
            Found::Whole(file) => return Ok(Some(Self { latest: file.data, ..Self::empty(dir) })),
        };
        let (dir, path) = (dir.to_owned(), dir.join(SORTED));
        let Some(file) = unless_gone(File::open(&path)).at("open", &path)? else { return Ok(None) };
        let end = file.metadata().at("read", &path)?.len().saturating_sub(LAST_LINE.len() as u64);
        let mut last = [0; LAST_LINE.len()];
        file.read_at(&mut last, end).at("read", &path)?;
        Ok((last == LAST_LINE).then_some(Self { dir, latest, sorted: Some((file, end)) }))
    }

    /// An empty table, which takes the place of the one in `dir` once it is saved.
    pub(crate) fn empty(dir: &Path) -> Self {
        Self { dir: dir.to_owned(), latest: Edits::new(), sorted: None }
    }

    pub(crate) fn remove(dir: &Path) -> Result<(), Error> {
        [LATEST, SORTED].iter().try_for_each(|file| stored::remove(&dir.join(file)))
    }

    /// Starts at the first record. Only the latest cursor may be used.
    pub(crate) fn cursor(&self) -> io::Result<Cursor<'_>> {
        let lines = self.sorted.as_ref().map(|(file, end)| Lines::new(file, *end)).transpose()?;
        Ok(Cursor {
            all_latest: &self.latest,
            latest: self.latest.range::<Name, _>(..).peekable(),
            lines,
        })
    }

    /// Stores `edits`, and tells whether there was room.
    pub(crate) fn save(
        mut self,
        edits: impl Iterator<Item = (Name, Option<Box<RawValue>>)>,
    ) -> Result<bool, Error> {
        self.latest.append(&mut edits.collect());
        self.latest.retain(|_, record| record.is_some() || self.sorted.is_some());
        let mut version = if self.sorted.is_some() { WITH_SORTED } else { stored::VERSION };
        if self.latest.len() > MOST_LATEST {
            if !stored::write_if_room(&self.dir.join(SORTED), true, |out| self.merge(out))? {
                return Ok(false);
            }
            self.latest.clear();
            version = WITH_SORTED;
        }
        stored::write_if_room(&self.dir.join(LATEST), false, stored::json(version, &self.latest))
    }

    fn merge(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut cursor = self.cursor()?;
        while let Some((name, record)) = cursor.next_if(|_| true)? {
            writeln!(out, "{}\t{record}", Escaped::from(name))?;
        }
        out.write_all(LAST_LINE)
    }
}

/// Goes through a table's records in the order of their paths, forwards only.
pub(crate) struct Cursor<'a> {
    all_latest: &'a Edits,
    latest: Peekable<btree_map::Range<'a, Name, Option<Box<RawValue>>>>,
    lines: Option<Lines<'a>>,
}

impl Cursor<'_> {
    /// The next path and its record as JSON, if that path is `wanted`.
    pub(crate) fn next_if(
        &mut self,
        wanted: impl Fn(&Path) -> bool,
    ) -> io::Result<Option<(Name, String)>> {
        loop {
            let line = self.lines.as_ref().and_then(|lines| lines.next.as_ref()).map(|it| &it.0);
            let edit = self.latest.peek().filter(|(name, _)| line.is_none_or(|line| *name <= line));
            let Some(&(name, record)) = edit else {
                let is_wanted = line.is_some_and(|line| wanted(&line.0));
                return self.lines.as_mut().filter(|_| is_wanted).map_or(Ok(None), Lines::advance);
            };
            if !wanted(&name.0) {
                return Ok(None);
            }
            let is_replaced = line == Some(name);
            self.lines.as_mut().filter(|_| is_replaced).map_or(Ok(None), Lines::advance)?;
            self.latest.next();
            if let Some(record) = record {
                return Ok(Some((name.clone(), record.get().to_owned())));
            }
        }
    }

    /// Whether the next path of either file is `wanted`.
    pub(crate) fn is_at(&mut self, wanted: impl Fn(&Path) -> bool) -> bool {
        let line = self.lines.as_ref().and_then(|lines| lines.next.as_ref());
        line.is_some_and(|(name, _)| wanted(&name.0))
            || self.latest.peek().is_some_and(|(name, _)| wanted(&name.0))
    }

    /// Passes the records before `path`.
    pub(crate) fn skip_to(&mut self, path: &Path) -> io::Result<()> {
        if self.latest.peek().is_some_and(|(name, _)| name.0 < path) {
            let from = (Bound::Included(path), Bound::Unbounded);
            self.latest = self.all_latest.range::<Path, _>(from).peekable();
        }
        self.lines.as_mut().map_or(Ok(()), |lines| lines.skip_to(path))
    }
}

/// The sorted file, read one line ahead.
struct Lines<'a> {
    reader: BufReader<&'a File>,
    at: u64,
    end: u64,
    next: Option<(Name, String)>,
}

impl<'a> Lines<'a> {
    fn new(file: &'a File, end: u64) -> io::Result<Self> {
        let mut lines = Self { reader: BufReader::new(file), at: 0, end, next: None };
        lines.reader.rewind()?;
        lines.advance().map(|_| lines)
    }

    fn advance(&mut self) -> io::Result<Option<(Name, String)>> {
        let passed = self.next.take();
        if self.at < self.end {
            let mut line = String::new();
            self.at += self.reader.read_line(&mut line)? as u64;
            let name =
                |text: &str| Name::try_from(Escaped::try_from(String::from(text)).ok()?).ok();
            let record = |(path, record): (&str, &str)| Some((name(path)?, record.to_owned()));
            let read = line.trim_end().split_once('\t').and_then(record);
            self.next = Some(read.ok_or(io::ErrorKind::InvalidData)?);
        }
        Ok(passed)
    }

    fn is_before(&self, path: &Path) -> bool {
        self.next.as_ref().is_some_and(|(name, _)| name.0 < path)
    }

    /// Moves to the first line that begins after the byte `at`.
    fn jump(&mut self, at: u64) -> io::Result<()> {
        self.reader.seek(SeekFrom::Start(at))?;
        self.at = at + self.reader.skip_until(b'\n')? as u64;
        self.advance().map(drop)
    }

    fn skip_to(&mut self, path: &Path) -> io::Result<()> {
        let mut passed = 0;
        while self.is_before(path) {
            self.advance()?;
            passed += 1;
            if passed == NEAR_LINES && self.is_before(path) {
                let (mut low, mut high) = (self.at - 1, self.end);
                while high - low > NEAR_BYTES {
                    let middle = low.midpoint(high);
                    self.jump(middle)?;
                    *(if self.is_before(path) { &mut low } else { &mut high }) = middle;
                }
                self.jump(low)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn name(number: u16) -> Name {
        Name(format!("d{}{}\t%é {number}", number % 7, ["/", "-"][usize::from(number % 2)]).into())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, failure_persistence: None, ..<_>::default() })]

        #[test]
        fn a_table_holds_what_a_map_would(
            saves in prop::collection::vec(prop::collection::btree_map(0..3000u16, any::<Option<u8>>(), 0..900), 1..6),
            sought in prop::collection::btree_set((0..3000u16).prop_map(name), 0..40),
        ) {
            let (dir, mut model) = (tempfile::tempdir()?, BTreeMap::new());
            let open = || Table::open(dir.path()).unwrap().unwrap();
            for edits in saves {
                let raw = |value: u8| RawValue::from_string(value.to_string()).unwrap();
                prop_assert!(open().save(edits.iter().map(|(&key, value)| (name(key), value.map(raw))))?);
                model.extend(edits.iter().map(|(&key, value)| (name(key), value.map(|it| it.to_string()))));
            }
            let table = open();
            let mut cursor = table.cursor()?;
            for name in &sought {
                cursor.skip_to(&name.0)?;
                let found = cursor.next_if(|path| path == name.0)?.map(|(_, record)| record);
                prop_assert_eq!(found, model.get(name).cloned().flatten());
            }
            let mut cursor = table.cursor()?;
            let all: Vec<_> = std::iter::from_fn(|| cursor.next_if(|_| true).unwrap()).collect();
            let expected = model.into_iter().filter_map(|(name, value)| Some((name, value?)));
            prop_assert_eq!(all, expected.collect::<Vec<_>>());
        }
    }
}
