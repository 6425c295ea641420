//! Git's index: what is staged, and what git leaves alone.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gix_index::entry::Flags;
use gix_index::hash::Kind;
use gix_index::{State, decode};

use crate::{path_from_bytes, small_file};

/// A larger index, of some million files, is not read.
pub const MAX_BYTES: u64 = 256 << 20;
/// For more names than this, decoding the index is quicker than searching its bytes for each.
const MAX_SEARCHED: usize = 16;

/// An index does not say how long its hashes are, but only one length makes sense of it.
pub(crate) fn decode(bytes: &[u8]) -> Option<State> {
    let options = decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(16 * bytes.len() + (1 << 20)),
        ..decode::Options::default()
    };
    [Kind::Sha1, Kind::Sha256].into_iter().find_map(|kind| {
        State::from_bytes(bytes, SystemTime::UNIX_EPOCH.into(), kind, options).ok().map(|it| it.0)
    })
}

/// Whether `path` has the place and the name of an index.
pub fn is_at(path: &Path) -> bool {
    path.ends_with("index") && path.iter().any(|name| name == ".git")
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

/// The index of a work tree. One that is missing or unreadable stages nothing.
pub struct Index(Option<State>);

impl Index {
    /// Reads the one in `git_dir`.
    pub fn of(git_dir: &Path) -> Self {
        Self(small_file::read_up_to(&git_dir.join("index"), MAX_BYTES).and_then(|it| decode(&it)))
    }

    /// The object that is staged for `path`, which starts at the top of the work tree.
    pub fn object(&self, path: &Path) -> Option<String> {
        let name = path.as_os_str().as_encoded_bytes().into();
        Some(self.0.as_ref()?.entry_by_path(name)?.id.to_string())
    }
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
