//! One project's store.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::layer::{self, Folder, Merge};
use crate::tree;

pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const LOCK: &str = "lock";
const RUN_PREFIX: &str = "run-";

/// What is kept for one project. Its folder is made when there is something to keep.
#[derive(Debug, Clone)]
pub struct Store {
    dir: PathBuf,
    project: PathBuf,
}

/// One kept cache.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    /// The place that it stands for.
    pub path: PathBuf,
    /// The disk space that it takes.
    pub bytes: u64,
}

/// While this exists, the store is neither cleared nor expired.
#[derive(Debug)]
pub struct InUse(#[expect(dead_code)] File);

/// A folder for one run's writes, which is removed when this is dropped, or else by a later run.
#[derive(Debug)]
pub struct RunDir(PathBuf, #[expect(dead_code)] File);

pub(crate) fn key(path: &Path) -> String {
    let hash = Sha256::digest(path.as_os_str().as_bytes());
    hash[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn age(found: &fs::Metadata) -> Duration {
    found.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

impl Store {
    /// The store in the folder `dir`, for the project with the real path `project`.
    pub fn new(dir: impl Into<PathBuf>, project: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into(), project: project.into() }
    }

    /// The project's store among those in the folder `all`.
    pub fn of(all: &Path, project: &Path) -> Self {
        Self::new(all.join(key(project)), project)
    }

    /// Every store in the folder `all`.
    pub fn all(all: &Path) -> Vec<Self> {
        let dirs = fs::read_dir(all).into_iter().flatten().flatten().map(|entry| entry.path());
        let project = |dir: &Path| dir.join("project").read_link().unwrap_or_default();
        dirs.filter(|dir| dir.is_dir()).map(|dir| Self::new(&dir, project(&dir))).collect()
    }

    /// The store for the runs whose writes to the project are held for review, under `name`.
    #[must_use]
    pub fn held(&self, name: Option<&str>) -> Self {
        let extension = name.map_or("held".into(), |name| format!("held-{name}"));
        Self::new(self.dir.with_added_extension(extension), &self.project)
    }

    /// Its folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Its project.
    pub fn project(&self) -> &Path {
        &self.project
    }

    /// Notes that a run is using it, if it exists.
    pub fn in_use(&self) -> Option<InUse> {
        let lock = File::options().append(true).open(self.dir.join(LOCK)).ok()?;
        lock.lock_shared().ok()?;
        if lock.metadata().is_ok_and(|found| age(&found) > DAY) {
            let _ = lock.set_modified(SystemTime::now());
        }
        Some(InUse(lock))
    }

    pub(crate) fn unused_for(&self) -> Duration {
        let found = self.dir.join(LOCK).metadata().or_else(|_| self.dir.metadata());
        found.map(|found| age(&found)).unwrap_or_default()
    }

    /// Makes the folder, and waits until nobody else is adding to it. Gives a free name there.
    pub(crate) fn begin_change(&self) -> io::Result<(File, PathBuf)> {
        let open = |name| File::options().append(true).create(true).open(self.dir.join(name));
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        let _ = symlink(&self.project, self.dir.join("project"));
        open(LOCK)?;
        let (saving, draft) = (open("saving")?, self.dir.join("draft"));
        saving.lock()?;
        tree::remove(&draft).map(|()| (saving, draft))
    }

    pub(crate) fn label(&self, kept: &Path, cache: &Path) -> io::Result<()> {
        let label = kept.with_extension("path");
        if label.exists() { Ok(()) } else { fs::write(label, cache.as_os_str().as_bytes()) }
    }

    /// Adds what a run that `began` then has `written` for the host's `cache` to `layer`, which
    /// covers the folders `below`. Nothing may be able to change `written`.
    pub fn add(
        &self,
        (written, began): (&Path, SystemTime),
        layer: &Path,
        cache: &Path,
        below: &[PathBuf],
    ) -> io::Result<()> {
        let (_saving, draft) = self.begin_change()?;
        self.label(layer, cache)?;
        fs::create_dir_all(layer)?;
        let top = Folder { written, layer, below: below.to_vec(), is_opaque: false, depth: 0 };
        Merge { draft, began }.folder(&top)
    }

    /// Makes `whole` a copy of `written`, unless another run was first: commands write to it.
    pub fn add_whole(&self, written: &Path, whole: &Path, cache: &Path) -> io::Result<()> {
        let (_saving, draft) = self.begin_change()?;
        if whole.exists() {
            return Ok(());
        }
        self.label(whole, cache)?;
        tree::copy(written, &draft)?;
        fs::rename(draft, whole)
    }

    /// Keeps `layer` from hiding what the host's `cache` has got since it was last looked at.
    pub fn refresh(layer: &Path, cache: &Path) -> io::Result<()> {
        let label = layer.with_extension("path");
        if layer::is_written_since(cache, label.metadata()?.modified()?) {
            // The kernel's clock for files is coarser than this process's.
            let touch = rustix::fs::Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
            let times = rustix::fs::Timestamps { last_access: touch, last_modification: touch };
            rustix::fs::futimens(File::open(label)?, &times)?;
            layer::yield_to(layer, cache);
        }
        Ok(())
    }

    /// A new folder for a run's writes.
    pub fn run_dir(&self) -> io::Result<RunDir> {
        let _saving = self.begin_change()?;
        for entry in fs::read_dir(&self.dir)?.flatten() {
            let is_left = || File::open(entry.path()).is_ok_and(|dir| dir.try_lock().is_ok());
            if entry.file_name().as_bytes().starts_with(RUN_PREFIX.as_bytes()) && is_left() {
                tree::remove(&entry.path())?;
            }
        }
        // An overlay that is still being taken apart keeps its old folders busy.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let path = self.dir.join(format!("{RUN_PREFIX}{now:x}"));
        fs::create_dir(&path)?;
        let lock = File::open(&path)?;
        lock.lock().map(|()| RunDir(path, lock))
    }

    fn labelled(&self) -> Vec<(PathBuf, PathBuf)> {
        let paths = fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|it| it.path());
        let labels = paths.filter(|path| path.extension().is_some_and(|it| it == "path"));
        let read = |label: PathBuf| {
            Some((label.with_extension(""), OsString::from_vec(fs::read(&label).ok()?).into()))
        };
        labels.filter_map(read).collect()
    }

    /// The caches that have something in them.
    pub fn list(&self) -> Vec<Listed> {
        let mut sizes = BTreeMap::<PathBuf, u64>::new();
        for (layer, path) in self.labelled() {
            let bytes = sizes.entry(path).or_default();
            for form in ["", "whole", "own"] {
                tree::walk(&layer.with_extension(form), |_, found| {
                    *bytes += if found.is_file() { 512 * found.blocks().max(1) } else { 0 };
                    true
                });
            }
        }
        sizes
            .into_iter()
            .filter(|(_, bytes)| *bytes > 0)
            .map(|(path, bytes)| Listed { path, bytes })
            .collect()
    }

    /// Moves the layers of `other` into this store.
    pub fn take_over(&self, other: &Self) -> io::Result<()> {
        for (layer, cache) in other.labelled().into_iter().filter(|(layer, _)| layer.is_dir()) {
            let own = self.dir.join(layer.file_name().unwrap_or_default());
            self.add((&layer, SystemTime::now()), &own, &cache, std::slice::from_ref(&cache))?;
        }
        other.clear()
    }

    /// Removes it. That fails with [`io::ErrorKind::WouldBlock`] while a run is using it.
    pub fn clear(&self) -> io::Result<()> {
        if !self.dir.exists() {
            return Ok(());
        }
        let _saving = self.begin_change()?;
        let lock = File::open(self.dir.join(LOCK))?;
        lock.try_lock()?;
        // No run finds half of it, and what a kill leaves expires.
        let doomed = self.dir.with_added_extension(format!("gone-{}", std::process::id()));
        fs::rename(&self.dir, &doomed)?;
        tree::remove(&doomed)
    }
}

impl RunDir {
    /// Its path.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for RunDir {
    fn drop(&mut self) {
        let _ = tree::remove(&self.0);
    }
}
