//! Which folder a layer was made for. Another may have taken its path since.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FsWord, StatxFlags, statfs, statx};
use sbx_escape::printable_path;
use sbx_policy::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use crate::entry::{Entry, is_empty};
use crate::pending::Pending;
use crate::stamp::Time;
use crate::stored::{self, Escaped, Found};

const ORIGIN: &str = "project.json";
const OVERLAYFS: FsWord = 0x794c_7630;

#[derive(PartialEq, Serialize, Deserialize)]
struct Origin {
    path: Escaped,
    /// Inode numbers are used again at once, and some file systems change them with each mount.
    born: Option<Time>,
}

/// When `folder` was made, if its file system can say.
pub(crate) fn birth(folder: &Path) -> Option<Time> {
    let found = statx(CWD, folder, AtFlags::empty(), StatxFlags::BTIME).ok();
    let found = found.filter(|found| found.stx_mask & StatxFlags::BTIME.bits() != 0);
    // In a container, a folder of the image is born again at the first write below it.
    let found = found.filter(|_| statfs(folder).is_ok_and(|disk| disk.f_type != OVERLAYFS));
    found.map(|found| (found.stx_btime.tv_sec, found.stx_btime.tv_nsec.into()))
}

impl Origin {
    fn of(project: &Path) -> Self {
        Self { path: Escaped(project.to_owned()), born: birth(project) }
    }

    fn stored_in(entry: &Path) -> Option<Self> {
        stored::find(&entry.join(ORIGIN)).ok().and_then(Found::whole)
    }
}

impl Entry {
    pub(crate) fn is_for_another_folder(&self) -> bool {
        let then = Origin::stored_in(&self.dir).and_then(|origin| origin.born);
        then.zip(Origin::of(&self.trees.project).born).is_some_and(|(then, now)| then != now)
    }

    /// Makes the layer this folder's, unless it holds another's changes.
    pub(crate) fn adopt(&self) -> Result<(), Error> {
        let origin = Origin::of(&self.trees.project);
        if Origin::stored_in(&self.dir).as_ref() == Some(&origin) {
            return Ok(());
        }
        if is_empty(&self.trees.upper) || !self.is_for_another_folder() {
            return stored::save_if_room(&self.dir.join(ORIGIN), &origin, false).map(drop);
        }
        let project = printable_path(&self.trees.project);
        let message = format!("changes are still held for an earlier folder at {project}");
        let hint = "read them with `sbx diff`, then run `sbx discard` or `sbx apply --force`";
        Err(Error::new(ErrorKind::Invalid, message, hint))
    }
}

impl Pending {
    /// The projects for which `store` holds something. Where one is not recorded, its layer.
    pub fn projects(store: &Path) -> Vec<Result<PathBuf, PathBuf>> {
        let entries = fs::read_dir(store).into_iter().flatten().flatten();
        let project = |entry: PathBuf| {
            let upper = Some(entry.join("layer/upper")).filter(|upper| !is_empty(upper))?;
            Some(Origin::stored_in(&entry).map(|origin| origin.path.0).ok_or(upper))
        };
        entries.map(|entry| entry.path()).filter_map(project).collect()
    }
}
