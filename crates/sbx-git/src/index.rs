//! Git's index: what is staged, and which entries are submodules.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gix_index::entry::{Flags, Mode};
use gix_index::hash::Kind;
use gix_index::{State, decode};

use crate::{path_from_bytes, small_file};

/// A larger index, of some million files, is not read.
pub const MAX_BYTES: u64 = 256 << 20;
/// For more names than this, decoding the index is quicker than searching its bytes for each.
const MAX_SEARCHED: usize = 16;

/// An index does not say how long its hashes are, but only one length makes sense of it.
fn decode(bytes: &[u8]) -> Option<State> {
    let options = decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(16 * bytes.len() + (1 << 20)),
        ..decode::Options::default()
    };
    [Kind::Sha1, Kind::Sha256].into_iter().find_map(|kind| {
        State::from_bytes(bytes, SystemTime::UNIX_EPOCH.into(), kind, options).ok().map(|it| it.0)
    })
}

/// The mode, object, flags and name of each entry, without the cache of file times. `None` for
/// anything but an index that is whole in itself.
pub fn staged(index: &[u8]) -> Option<Vec<u8>> {
    let state = decode(index).filter(|state| state.link().is_none())?;
    let (mut staged, mut written) = (Vec::new(), Vec::new());
    for entry in state.entries() {
        written.clear();
        entry.write_to(&mut written, &state).ok()?;
        staged.extend(written.get(24..28)?.iter().chain(written.get(40..)?));
    }
    Some(staged)
}

/// The submodules in each index that has been read, and how that file looked then.
#[derive(Debug, Clone, Default)]
pub(crate) struct Gitlinks(BTreeMap<PathBuf, (Stamp, Vec<PathBuf>)>);

/// The inode and its change time.
type Stamp = (u64, i64, i64);

impl Gitlinks {
    /// The paths of the submodules in the index of `git_dir`.
    pub(crate) fn of(&mut self, git_dir: &Path) -> Vec<PathBuf> {
        let index = git_dir.join("index");
        let Ok(stamp) = fs::metadata(&index).map(|found| stamp(&found)) else { return Vec::new() };
        if let Some((_, paths)) = self.0.get(&index).filter(|(known, _)| *known == stamp) {
            return paths.clone();
        }
        let paths = gitlinks(&index, true);
        self.0.insert(index, (stamp, paths.clone()));
        paths
    }
}

#[cfg(unix)]
fn stamp(found: &fs::Metadata) -> Stamp {
    use std::os::unix::fs::MetadataExt;
    (found.ino(), found.ctime(), found.ctime_nsec())
}

#[cfg(not(unix))]
fn stamp(found: &fs::Metadata) -> Stamp {
    (found.len(), 0, 0)
}

fn gitlinks(index: &Path, may_be_split: bool) -> Vec<PathBuf> {
    let bytes = small_file::read_up_to(index, MAX_BYTES).unwrap_or_default();
    // Decoding takes ten times as long as seeing that neither the mode nor a split is there.
    let mut modes = memchr::memmem::find_iter(&bytes, &[0, 0, 0xe0, 0]);
    let is_split = || memchr::memmem::find(&bytes, b"link\0").is_some();
    let Some(state) = (modes.next().is_some() || is_split()).then(|| decode(&bytes)).flatten()
    else {
        return Vec::new();
    };
    let entries = state.entries().iter().filter(|entry| entry.mode == Mode::COMMIT);
    let mut paths: Vec<_> = entries.map(|entry| path_from_bytes(entry.path(&state))).collect();
    if let Some(link) = state.link().filter(|_| may_be_split) {
        let shared = index.with_file_name(format!("sharedindex.{}", link.shared_index_checksum));
        paths.extend(gitlinks(&shared, false));
    }
    paths
}

/// `index` with git told to leave the work tree alone at and below `paths`, or to stop
/// doing so, and the paths of the entries that changed. `None` if none did.
pub fn skip_worktree(
    index: &[u8],
    is_skipped: bool,
    paths: &[PathBuf],
) -> Option<(Vec<u8>, Vec<PathBuf>)> {
    // Version 4 leaves out the start of each name.
    let may_list = |path: &PathBuf| {
        let name = path.as_os_str().as_encoded_bytes();
        let is_whole = |at: usize| matches!(index.get(at + name.len()), Some(0 | b'/'));
        index.get(7) == Some(&4) || memchr::memmem::find_iter(index, name).any(is_whole)
    };
    (paths.len() > MAX_SEARCHED || paths.iter().any(may_list)).then_some(())?;
    let chosen: HashSet<_> = paths.iter().map(PathBuf::as_path).collect();
    let is_chosen = |path: &Path| path.ancestors().any(|above| chosen.contains(above));
    let mut state = decode(index).filter(|state| state.link().is_none())?;
    let mut changed = Vec::new();
    for (entry, name) in state.entries_mut_with_paths() {
        let path = path_from_bytes(name);
        if entry.flags.contains(Flags::SKIP_WORKTREE) != is_skipped && is_chosen(&path) {
            entry.flags.set(Flags::SKIP_WORKTREE, is_skipped);
            let is_extended = entry.flags.intersects(Flags::SKIP_WORKTREE | Flags::INTENT_TO_ADD);
            entry.flags.set(Flags::EXTENDED, is_extended);
            changed.push(path);
        }
    }
    changed.first()?;
    let mut written = Vec::new();
    gix_index::File::from_state(state, "").write_to(&mut written, Default::default()).ok()?;
    Some((written, changed))
}
