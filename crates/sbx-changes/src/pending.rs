//! The changes held for one project, and the runs that add to them.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sbx_policy::Error;

use crate::baseline::Baseline;
use crate::entry::{Entry, LockGuard, is_empty};
use crate::follower::Follower;
use crate::journal::Unfinished;
use crate::named::normalize;
use crate::review::Review;
use crate::scan::Trees;
use crate::scope::Scope;
use crate::table::Table;
use crate::text::Context;

/// The changes held for one project.
#[derive(Debug, Clone)]
pub struct Pending {
    pub(crate) entry: Entry,
    pub(crate) protected: Vec<PathBuf>,
}

/// A run that writes to the layer. While it exists, `apply` and `discard` refuse.
///
/// If it is dropped or its process is killed, the next call does what [`Run::finish`] would have.
#[derive(Debug)]
pub struct Run {
    pending: Pending,
    lock: File,
    follower: Option<Follower>,
    left_outdated: Option<Error>,
}

impl Pending {
    /// The entry for `project` in the folder `store`. Nothing is created until a run begins.
    pub fn new(store: impl AsRef<Path>, project: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { entry: Entry::new(store.as_ref(), project.as_ref())?, protected: Vec::new() })
    }

    /// Whether the store has ever held anything for the project.
    pub fn is_known(&self) -> bool {
        self.entry.dir.exists()
    }

    /// The project's real path.
    pub fn project(&self) -> &Path {
        &self.entry.trees.project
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
        let whole = normalize(&self.entry.trees.project.join(path));
        whole.strip_prefix(&self.entry.trees.project).ok().map(Path::to_owned)
    }

    /// The part of the project that `paths` name.
    pub(crate) fn scope(&self, paths: &[PathBuf]) -> Scope {
        let inside = |path: &PathBuf| match self
            .project()
            .starts_with(normalize(&self.project().join(path)))
        {
            true => Some(PathBuf::new()),
            false => self.relative(path),
        };
        paths.iter().filter_map(inside).collect()
    }

    /// The folder that holds `upper` and `work`. Other names in it are the caller's.
    pub fn layer(&self) -> PathBuf {
        self.entry.dir.join("layer")
    }

    /// Readies the layer for a run. Call it before the mount. A thread lives as long as the run.
    pub fn begin(&self) -> Result<Run, Error> {
        let layer = self.layer();
        let work = layer.join("work");
        DirBuilder::new().recursive(true).mode(0o700).create(&layer).at("make", &layer)?;
        let _lock = self.entry.lock()?;
        let mut left_outdated = None;
        if !self.entry.is_live()? {
            self.entry.adopt()?;
            self.entry.resume(Unfinished::Land)?;
            if self.entry.since()?.is_some() {
                self.entry.rescan(&Scope::default())?;
            }
            left_outdated = self.entry.drop_outdated().err();
            fs::create_dir_all(&work).at("make", &work)?;
        }
        let Trees { project, upper } = &self.entry.trees;
        if !upper.exists() {
            Table::remove(&self.entry.dir)?;
            fs::create_dir(upper).at("make", upper)?;
            // The root of the mount takes its mode from here.
            let permissions = fs::metadata(project).at("read", project)?.permissions();
            fs::set_permissions(upper, permissions).at("set the mode of", upper)?;
        }
        let lock = self.entry.register_run()?;
        let follower = Follower::start(self.entry.clone());
        Ok(Run { pending: self.clone(), lock, follower, left_outdated })
    }

    /// What is held now. It may be called while a run is live.
    pub fn review(&self) -> Result<Review, Error> {
        self.review_at(&[])
    }

    /// As [`review`](Self::review) followed by [`Review::only`], and as quick as `paths` are small.
    pub fn review_at(&self, paths: &[PathBuf]) -> Result<Review, Error> {
        if !self.is_known() {
            return Ok(Review::new(&self.entry, &self.protected, &[], &Baseline::default()));
        }
        let _lock = self.entry.lock()?;
        let scope = if paths.is_empty() { Scope::whole() } else { self.scope(paths) };
        let (rows, baseline) = self.entry.rescan(&scope)?;
        Ok(Review::new(&self.entry, &self.protected, &rows, &baseline).only(paths))
    }

    /// Whether any change is held.
    pub fn has_changes(&self) -> Result<bool, Error> {
        if !self.is_known() {
            return Ok(false);
        }
        let _lock = self.entry.lock()?;
        self.entry.has_changes()
    }
}

impl Run {
    /// Why the layer may still hide the user's edits to files that runs have only touched.
    pub fn left_outdated(&self) -> Option<&Error> {
        self.left_outdated.as_ref()
    }

    /// Whether the layer holds nothing at all.
    pub fn is_untouched(&self) -> bool {
        is_empty(&self.pending.entry.trees.upper)
    }

    /// As [`Pending::protect`], for the review that [`finish`](Self::finish) gives.
    #[must_use]
    pub fn protect(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self { pending: self.pending.protect(paths), ..self }
    }

    /// Ends the run, records what the project held at the names that it changed, and returns all
    /// that is now held. Call it once nothing can write to the layer on this run's behalf.
    pub fn finish(self) -> Result<Review, Error> {
        self.end(|Pending { entry, protected }| {
            let (rows, baseline) = entry.rescan(&Scope::whole())?;
            Ok(Review::new(entry, protected, &rows, &baseline))
        })
    }

    /// As [`finish`](Self::finish), without the cost of a list.
    pub fn finish_unlisted(self) -> Result<(), Error> {
        self.end(|pending| pending.entry.rescan(&Scope::default()).map(drop))
    }

    fn end<T>(self, record: impl FnOnce(&Pending) -> Result<T, Error>) -> Result<T, Error> {
        drop(self.follower);
        let _lock = self.pending.entry.lock()?;
        drop(LockGuard(self.lock));
        record(&self.pending)
    }
}
