//! Removing the stores of projects that have gone, such as a pipeline's checkouts.

use std::io::ErrorKind::NotFound;
use std::path::PathBuf;

use super::Protected;
use crate::dir::{Dir, WRITE};

pub(super) const OWNER: &str = "owner";
/// How many others each new store looks at. They are removed faster than they come.
const NEIGHBOURS: usize = 8;

impl Protected {
    pub(super) fn prune_neighbours(&self) {
        let Some(Ok(stores)) = self.dir.parent().map(std::fs::read_dir) else { return };
        let mut stores: Vec<_> = stores.flatten().map(|entry| entry.path()).collect();
        // The names are hashes, so those after this one are a fair sample.
        stores.sort_by_cached_key(|store| (*store <= self.dir, store.clone()));
        for store in stores.into_iter().take(NEIGHBOURS) {
            prune(store);
        }
    }
}

/// A project may only be on a disk that is not mounted, so what is held for it stays.
fn prune(dir: PathBuf) -> Option<()> {
    let owner = dir.join(OWNER).read_link().ok()?;
    owner.symlink_metadata().err().filter(|cause| cause.kind() == NotFound)?;
    let store = Protected::new(dir, owner);
    // Locking a damaged store would set its files aside, with nobody told.
    store.load().ok()?;
    let session = store.lock(None).ok()?;
    let holds = session.state.records.values().any(|record| record.hold.is_some());
    (!holds && session.others.is_empty()).then_some(())?;
    Dir::open(store.dir.parent()?, WRITE).ok()?.remove_tree(store.dir.file_name()?).ok()
}
