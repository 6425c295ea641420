//! One project's entry in the store, and the runs that write to it.
//!
//! ```text
//! STORE/HASH/state.lock      held briefly by whoever reads or writes the files below
//!            run.lock        shared by live runs
//!            since           a link whose text is "VERSION SECONDS NANOSECONDS": when the earliest
//!                            run that is not fully in the baseline began
//!            baseline.json
//!            journal.json    an apply that has not finished
//!            layer/{upper,work}
//! ```

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use sbx_escape::printable_path;
use sbx_policy::{Error, ErrorKind};

use crate::baseline::Baseline;
use crate::dir::{Dir, WRITE};
use crate::review::Review;
use crate::scan::{Row, Trees, scan};
use crate::stamp::Time;
use crate::text::Context;
use crate::{content, stored};

pub(crate) const BASELINE: &str = "baseline.json";
pub(crate) const JOURNAL: &str = "journal.json";
const SINCE: &str = "since";

/// The changes held for one project.
#[derive(Debug, Clone)]
pub struct Pending {
    pub(crate) entry: PathBuf,
    pub(crate) trees: Trees,
    pub(crate) protected: Vec<PathBuf>,
}

/// A run that writes to the layer. While it exists, `apply` and `discard` refuse.
///
/// If it is dropped or its process is killed, the next call does what [`Run::finish`] would have.
#[derive(Debug)]
pub struct Run {
    pending: Pending,
    layer: PathBuf,
    lock: File,
}

/// Unlocks explicitly, since a child forked meanwhile shares the lock.
pub(crate) struct Turn(File);

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Pending {
    /// The entry for `project` in the folder `store`. Nothing is created until a run begins.
    pub fn new(store: impl AsRef<Path>, project: impl AsRef<Path>) -> Result<Self, Error> {
        let (store, project) = (store.as_ref(), project.as_ref());
        let project = fs::canonicalize(project).at("find the project", project)?;
        let key = content::hash(project.as_os_str().as_bytes());
        let entry = std::path::absolute(store).at("find", store)?.join(&key[..32]);
        let trees = Trees { project, upper: entry.join("layer/upper") };
        Ok(Self { entry, trees, protected: Vec::new() })
    }

    /// The project's real path.
    pub fn project(&self) -> &Path {
        &self.trees.project
    }

    /// Guards these paths as well as the built-in names. They are real paths, or relative to the
    /// project; those outside it are ignored.
    #[must_use]
    pub fn protect(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let inside: Vec<_> = paths.into_iter().filter_map(|p| self.relative(p.as_ref())).collect();
        self.protected.extend(inside);
        self
    }

    /// `path` relative to the project, by its text alone: it may exist only in the layer.
    pub(crate) fn relative(&self, path: &Path) -> Option<PathBuf> {
        let mut whole = PathBuf::new();
        for part in self.trees.project.join(path).components() {
            match part {
                Component::ParentDir => _ = whole.pop(),
                part => whole.push(part),
            }
        }
        whole.strip_prefix(&self.trees.project).ok().map(Path::to_owned)
    }

    /// Readies the layer for a run. Call it before the mount.
    pub fn begin(&self) -> Result<Run, Error> {
        let layer = self.entry.join("layer");
        let work = layer.join("work");
        DirBuilder::new().recursive(true).mode(0o700).create(&layer).at("make", &layer)?;
        let _turn = self.take_turn()?;
        if !self.is_live()? {
            self.resume(false)?;
            if self.since()?.is_some() {
                self.settle()?;
            }
            fs::create_dir_all(&work).at("make", &work)?;
        }
        let Trees { project, upper } = &self.trees;
        if !upper.exists() {
            stored::remove(&self.entry.join(BASELINE))?;
            fs::create_dir(upper).at("make", upper)?;
            // The root of the mount takes its mode from here.
            let permissions = fs::metadata(project).at("read", project)?.permissions();
            fs::set_permissions(upper, permissions).at("set the mode of", upper)?;
        }
        let lock = self.lock_file("run.lock")?;
        lock.lock_shared().at("lock", &self.entry)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let marker = format!("{} {} {}", stored::VERSION, now.as_secs(), now.subsec_nanos());
        match symlink(marker, self.entry.join(SINCE)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => made.at("write in", &self.entry)?,
        }
        Ok(Run { pending: self.clone(), layer, lock })
    }

    /// What is held now. It may be called while a run is live.
    pub fn review(&self) -> Result<Review, Error> {
        if !self.entry.exists() {
            return Ok(Review::new(self, &[], &Baseline::default()));
        }
        let _turn = self.take_turn()?;
        let (rows, baseline) = self.settle()?;
        Ok(Review::new(self, &rows, &baseline))
    }

    /// Drops every held change. What an interrupted `apply` has landed stays.
    pub fn discard(&self) -> Result<(), Error> {
        if !self.entry.exists() {
            return Ok(());
        }
        let _turn = self.take_turn()?;
        self.refuse_if_live()?;
        self.abandon_journal()?;
        self.clear()
    }

    fn lock_file(&self, name: &str) -> Result<File, Error> {
        let path = self.entry.join(name);
        File::options().read(true).append(true).create(true).open(&path).at("open", &path)
    }

    pub(crate) fn take_turn(&self) -> Result<Turn, Error> {
        let file = self.lock_file("state.lock")?;
        file.lock().at("lock", &self.entry)?;
        Ok(Turn(file))
    }

    /// No run can begin during the caller's turn, so a "no" stays true.
    fn is_live(&self) -> Result<bool, Error> {
        let probe = Turn(self.lock_file("run.lock")?);
        match probe.0.try_lock() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error).at("lock", &self.entry),
        }
    }

    pub(crate) fn refuse_if_live(&self) -> Result<(), Error> {
        if !self.is_live()? {
            return Ok(());
        }
        let message = format!("a --cow run is live in {}", printable_path(&self.trees.project));
        Err(Error::new(ErrorKind::Invalid, message, "wait for it to end, or stop it"))
    }

    fn since(&self) -> Result<Option<Time>, Error> {
        let path = self.entry.join(SINCE);
        let text = match fs::read_link(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.at("read", &path)?.to_string_lossy().into_owned(),
        };
        let mut numbers = text.split(' ').map_while(|number| number.parse::<i64>().ok());
        let version = numbers.next().and_then(|number| number.try_into().ok());
        stored::check_version(version.ok_or_else(|| stored::damaged(&path))?, &path)?;
        numbers.next().zip(numbers.next()).map(Some).ok_or_else(|| stored::damaged(&path))
    }

    /// Scans the layer, and brings the baseline up to date with any run that it lacks.
    pub(crate) fn settle(&self) -> Result<(Vec<Row>, Baseline), Error> {
        let path = self.entry.join(BASELINE);
        let baseline: Baseline = stored::load(&path)?.unwrap_or_default();
        // Asked first: a run that dies during the scan may have written behind it.
        let (since, live) = (self.since()?, self.is_live()?);
        let rows = scan(&self.trees, &baseline, since)?;
        if since.is_none() {
            return Ok((rows, baseline));
        }
        let updated = baseline.updated(&self.trees.project, &rows, true);
        if updated != baseline {
            stored::save(&path, &updated, false)?;
        }
        if !live {
            stored::remove(&self.entry.join(SINCE))?;
        }
        Ok((rows, updated))
    }

    /// Takes `path`, below `root`, away in one step: half an opaque folder would read as deletions.
    pub(crate) fn throw_away(&self, root: &Path, path: &Path) -> Result<(), Error> {
        let trash = "trash".as_ref();
        let remove = || {
            let entry = Dir::open(&self.entry, WRITE)?;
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
            self.throw_away(&self.entry, Path::new(dir))?;
        }
        [BASELINE, SINCE, JOURNAL]
            .iter()
            .try_for_each(|file| stored::remove(&self.entry.join(file)))
    }
}

impl Run {
    /// The folder that holds `upper` and `work`. Other names in it are the caller's.
    pub fn layer(&self) -> &Path {
        &self.layer
    }

    /// Whether the layer holds nothing at all.
    pub fn is_untouched(&self) -> bool {
        fs::read_dir(&self.pending.trees.upper).is_ok_and(|mut names| names.next().is_none())
    }

    /// As [`Pending::protect`], for the review that [`finish`](Self::finish) gives.
    #[must_use]
    pub fn protect(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self { pending: self.pending.protect(paths), ..self }
    }

    /// Ends the run, records what the project held at the names that it changed, and returns all
    /// that is now held. Call it once nothing can write to the layer on this run's behalf.
    pub fn finish(self) -> Result<Review, Error> {
        let _turn = self.pending.take_turn()?;
        drop(Turn(self.lock));
        let (rows, baseline) = self.pending.settle()?;
        Ok(Review::new(&self.pending, &rows, &baseline))
    }
}
