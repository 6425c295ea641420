//! The few things that every run must know of an index, without reading a large one each time.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gix_index::entry::Mode;
use memchr::memmem::find;
use serde::{Deserialize, Serialize};

use crate::index::{MAX_BYTES, decode};
use crate::{path_from_bytes, small_file};

/// A smaller index is read as quickly as a note of it.
const MIN_NOTED_BYTES: u64 = 128 << 10;
/// The coarsest clock of a file system, within which a second write leaves the same times.
const TICK: Duration = Duration::from_secs(2);

/// The inode and its change time.
type Stamp = (u64, i64, i64);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tracked {
    pub(crate) submodules: Vec<PathBuf>,
    /// The protected folders that may have a tracked file.
    pub(crate) folders: Vec<String>,
}

/// What each index that has been read tracks, and how that file looked then.
#[derive(Debug, Clone, Default)]
pub(crate) struct Indexes {
    known: BTreeMap<PathBuf, (Stamp, Tracked)>,
    /// A file that no command can write, which keeps this for large indexes.
    notes: Option<PathBuf>,
}

impl Indexes {
    pub(crate) fn noted_in(notes: Option<PathBuf>) -> Self {
        Self { notes, ..Self::default() }
    }

    pub(crate) fn of(&mut self, git_dir: &Path) -> Tracked {
        let index = git_dir.join("index");
        let Ok(found) = fs::metadata(&index) else { return Tracked::default() };
        let is_current = |(known, _): &&(Stamp, Tracked)| *known == stamp(&found);
        if let Some((_, tracked)) = self.known.get(&index).filter(is_current) {
            return tracked.clone();
        }
        let notes = self.notes.as_deref().filter(|_| found.len() >= MIN_NOTED_BYTES);
        let noted = notes.and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
        let mut noted: BTreeMap<PathBuf, (Stamp, Tracked)> = noted.unwrap_or_default();
        let entry = noted.get(&index).filter(is_current).cloned().or_else(|| {
            let now = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() - TICK).as_secs();
            let entry = (stamp(&found), read(&index, true)?);
            noted.insert(index.clone(), entry.clone());
            // A note that is cut short does not parse, and is made again.
            if let Some(file) = notes.filter(|_| entry.0.1 < now as i64) {
                let _ = serde_json::to_vec(&noted).map(|text| fs::write(file, text));
            }
            Some(entry)
        });
        // A read that has failed is not remembered.
        let Some(entry) = entry else { return Tracked::default() };
        self.known.insert(index, entry.clone());
        entry.1
    }
}

#[cfg(unix)]
fn stamp(found: &fs::Metadata) -> Stamp {
    use std::os::unix::fs::MetadataExt;
    (found.ino(), found.ctime(), found.ctime_nsec())
}

#[cfg(not(unix))]
fn stamp(found: &fs::Metadata) -> Stamp {
    (found.len(), i64::MAX, 0)
}

fn read(index: &Path, may_be_split: bool) -> Option<Tracked> {
    let bytes = small_file::read_up_to(index, MAX_BYTES)?;
    // Decoding takes ten times as long as a search. Version 4 leaves out the start of each name.
    let has = |part: &[u8]| find(&bytes, part).is_some();
    let must_decode = bytes.get(7) == Some(&4) || has(&[0, 0, 0xe0, 0]) || has(b"link\0");
    let state = must_decode.then(|| decode(&bytes)).flatten();
    let is_tracked = |folder: &&str| {
        let prefix = format!("{folder}/");
        match &state {
            Some(state) => state.prefixed_entries(prefix.as_str().into()).is_some(),
            None => has(prefix.as_bytes()),
        }
    };
    let folders = sbx_protected::folders().filter(is_tracked).map(Into::into).collect();
    let mut tracked = Tracked { folders, ..Tracked::default() };
    let Some(state) = state else { return Some(tracked) };
    let entries = state.entries().iter().filter(|entry| entry.mode == Mode::COMMIT);
    tracked.submodules.extend(entries.map(|entry| path_from_bytes(entry.path(&state))));
    if let Some(link) = state.link().filter(|_| may_be_split) {
        let name = format!("sharedindex.{}", link.shared_index_checksum);
        let shared = read(&index.with_file_name(name), false).unwrap_or_default();
        tracked.submodules.extend(shared.submodules);
        tracked.folders.extend(shared.folders);
    }
    Some(tracked)
}
