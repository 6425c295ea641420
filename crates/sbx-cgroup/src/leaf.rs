//! Moving processes out of a v2 group, so that its children can have controllers.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::getpid;

use crate::{control, group};

/// The leaf that holds the processes which would otherwise sit in the parent of a run.
pub(crate) const LEAF: &str = "sbx-supervisor";

/// Threads take turns, because making or removing a group may move the whole process.
pub(crate) fn lock_process() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Moves `pid` from `parent` to a leaf below it.
pub(crate) fn move_to_leaf(parent: &Path, pid: u32) -> Result<(), String> {
    let leaf = parent.join(LEAF);
    fs::create_dir_all(&leaf).map_err(|error| control::failure("make", &leaf, error))?;
    control::write(&leaf, "cgroup.procs", pid)
}

/// The caller is in the leaf of this group. The last run to end moves it back.
#[derive(Debug)]
pub(crate) struct LeafGuard(pub(crate) PathBuf);

impl Drop for LeafGuard {
    fn drop(&mut self) {
        let _lock = lock_process();
        let (parent, leaf) = (&self.0, self.0.join(LEAF));
        if group::children(parent).any(|child| child != leaf) || group::members(&leaf) != [getpid()]
        {
            return;
        }
        for name in control::read(parent, "cgroup.subtree_control").split_whitespace() {
            let _ = control::write(parent, "cgroup.subtree_control", format_args!("-{name}"));
        }
        if control::write(parent, "cgroup.procs", 0).is_ok() {
            let _ = fs::remove_dir(leaf);
        }
    }
}
