//! Changes to protected paths that a plain run made, held for review.
//!
//! A command writes either to a private copy, or to the host's own file, which is then put back.
//! Both ways, what it wrote is judged by the path's [`Rule`](sbx_protected::Rule).
//!
//! ```text
//! STORE/owner          a link to the main work tree, without which the store can go
//!       state.lock     held briefly by whoever reads or writes the rest
//!       state.json     for each file: the user's version, the held one, those known to be the user's
//!       blobs/HASH     the contents of those versions
//!       copies/NAME/   what commands get in place of a protected path
//!       windows/N      locked while a command runs; lists what it can reach
//!       earlier/NAME.HASH  versions that may be the user's, and that sbx needs no longer
//!       damaged-N/     what the store had when its state could not be read
//!       indexes        what git's large indexes were last seen to track
//! ```

mod blobs;
mod bulk;
mod checkout;
mod hidden;
mod item;
mod judge;
mod observe;
mod place;
mod prune;
mod record;
mod review;
mod session;
mod settle;
mod slot;
mod survey;
mod window;

use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub use hidden::Hidden;
pub use item::Item;
use sbx_policy::Error;
pub use window::{Refusal, Showing, Window};

use crate::content;
use crate::text::Context;

/// The changes to protected paths that are held for one project.
#[derive(Debug, Clone)]
pub struct Protected {
    dir: PathBuf,
    project: PathBuf,
}

impl Protected {
    /// The store in the folder `dir`, as the project with the real path `project` sees it.
    pub fn new(dir: impl Into<PathBuf>, project: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), project: project.into() }
    }

    /// The project's store among all in `stores`. The work trees of one repository share hooks and
    /// configuration, and so they share this too.
    pub fn of(stores: &Path, project: &Path) -> Self {
        let key = content::hash(owner(project).as_os_str().as_bytes());
        Self::new(stores.join(&key[..32]), project)
    }

    /// The store's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Makes the store's folder, and checks that it can be written.
    pub fn create(&self) -> Result<(), Error> {
        let last = self.dir.join(slot::FOLDER);
        if rustix::fs::access(&last, rustix::fs::Access::WRITE_OK).is_ok() {
            return Ok(());
        }
        for folder in [self.dir.join("copies"), self.dir.join(blobs::FOLDER), last.clone()] {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder).at("make", &folder)?;
        }
        let _ = std::os::unix::fs::symlink(owner(&self.project), self.dir.join(prune::OWNER));
        self.prune_neighbours();
        rustix::fs::access(&last, rustix::fs::Access::WRITE_OK).at("write in", &last)
    }

    /// `path` as a message or a list names it.
    fn shown<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(&self.project).unwrap_or(path)
    }
}

fn owner(project: &Path) -> PathBuf {
    sbx_git::DotGit::of(project).main_work_tree().unwrap_or(project).to_owned()
}
