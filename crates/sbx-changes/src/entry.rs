//! One project's entry in the store.
//!
//! ```text
//! STORE/HASH/state.lock      held briefly by whoever reads or writes the files below
//!            run.lock        shared by live runs
//!            since           a link whose text is "VERSION SECONDS NANOSECONDS": when the earliest
//!                            run that is not fully in the baseline began
//!            replaced        files of the project that those runs have replaced, each ending in NUL
//!            project.json    the folder that the layer was made for
//!            baseline.json   with baseline.sorted: what the project held at each of the layer's names
//!            journal.json    an apply that has not finished
//!            layer/{upper,work}
//! ```

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sbx_escape::printable_path;
use sbx_policy::{Error, ErrorKind};

use crate::dir::{Dir, WRITE};
use crate::scan::Trees;
use crate::stamp::Time;
use crate::table::Table;
use crate::text::Context;
use crate::{content, stored};

pub(crate) const TRASH: &str = "trash";
pub(crate) const JOURNAL: &str = "journal.json";
pub(crate) const REPLACED: &str = "replaced";
pub(crate) const SINCE: &str = "since";

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) dir: PathBuf,
    pub(crate) trees: Trees,
}

/// Unlocks explicitly, since a child forked meanwhile shares the lock.
pub(crate) struct LockGuard(pub(crate) File);

impl Drop for LockGuard {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// `path` without links. Its end may be missing: a deleted project's changes are still held.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    match (fs::canonicalize(path), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
            Ok(real_path(parent)?.join(name))
        }
        (found, _) => found,
    }
}

/// Whether the layer `upper` is known to hold nothing at all.
pub(crate) fn is_empty(upper: &Path) -> bool {
    let is_missing = |error: io::Error| error.kind() == io::ErrorKind::NotFound;
    fs::read_dir(upper).map_or_else(is_missing, |mut names| names.next().is_none())
}

impl Entry {
    pub(crate) fn new(store: &Path, project: &Path) -> Result<Self, Error> {
        let project = real_path(project).at("find the project", project)?;
        let key = content::hash(project.as_os_str().as_bytes());
        let dir = std::path::absolute(store).at("find", store)?.join(&key[..32]);
        Ok(Self { trees: Trees { project, upper: dir.join("layer/upper") }, dir })
    }

    /// Records that a run begins. It is live for as long as the returned file is locked.
    pub(crate) fn register_run(&self) -> Result<File, Error> {
        let lock = self.lock_file("run.lock")?;
        lock.lock_shared().at("lock", &self.dir)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let marker = format!("{} {} {}", stored::VERSION, now.as_secs(), now.subsec_nanos());
        match symlink(marker, self.dir.join(SINCE)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => made.at("write in", &self.dir).and(stored::remove(&self.dir.join(REPLACED)))?,
        }
        Ok(lock)
    }

    fn lock_file(&self, name: &str) -> Result<File, Error> {
        let path = self.dir.join(name);
        File::options().read(true).append(true).create(true).open(&path).at("open", &path)
    }

    pub(crate) fn lock(&self) -> Result<LockGuard, Error> {
        let file = self.lock_file("state.lock")?;
        file.lock().at("lock", &self.dir)?;
        Ok(LockGuard(file))
    }

    /// No run can begin while the caller holds the lock, so a "no" stays true.
    pub(crate) fn is_live(&self) -> Result<bool, Error> {
        let probe = LockGuard(self.lock_file("run.lock")?);
        match probe.0.try_lock() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error).at("lock", &self.dir),
        }
    }

    pub(crate) fn refuse_if_live(&self) -> Result<(), Error> {
        if !self.is_live()? {
            return Ok(());
        }
        let message = format!("a --cow run is live in {}", printable_path(&self.trees.project));
        Err(Error::new(ErrorKind::Invalid, message, "wait for it to end, or stop it"))
    }

    pub(crate) fn since(&self) -> Result<Option<Time>, Error> {
        let path = self.dir.join(SINCE);
        let text = match fs::read_link(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.at("read", &path)?.to_string_lossy().into_owned(),
        };
        let mut numbers = text.split(' ').map_while(|number| number.parse::<i64>().ok());
        let version = numbers.next().and_then(|number| number.try_into().ok());
        stored::check_version(version.unwrap_or(stored::VERSION), stored::VERSION, &path)?;
        // If the time is lost, any edit may have come after it.
        Ok(Some(numbers.next().zip(numbers.next()).unwrap_or_default()))
    }

    /// Takes `path`, below `root`, away in one step: half an opaque folder would read as deletions.
    pub(crate) fn remove_atomically(&self, root: &Path, path: &Path) -> Result<(), Error> {
        let trash = TRASH.as_ref();
        let remove = || {
            let entry = Dir::open(&self.dir, WRITE)?;
            entry.remove_tree(trash)?;
            let (dir, name) = Dir::holding(root, path, WRITE)?;
            if dir.stamp(name)?.is_some() {
                dir.move_to(name, &entry, trash)?;
            }
            entry.remove_tree(trash)
        };
        remove().at("remove", &root.join(path))
    }

    pub(crate) fn clear(&self) -> Result<(), Error> {
        for dir in ["layer/upper", "layer/work"] {
            self.remove_atomically(&self.dir, Path::new(dir))?;
        }
        Table::remove(&self.dir)?;
        [SINCE, REPLACED, JOURNAL].iter().try_for_each(|file| stored::remove(&self.dir.join(file)))
    }
}
