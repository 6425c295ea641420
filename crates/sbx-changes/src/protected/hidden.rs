//! Keeping git from stumbling over a tracked file that is hidden. While a command runs, the file's
//! entry in the index has the flag that a sparse checkout uses.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{self, Mode};
use rustix::io::Errno;
use sbx_git::index;
use sbx_policy::Error;

use super::observe::Place;
use super::place::CREATE;
use super::session::Session;
use crate::content;
use crate::dir::{Dir, READ};
use crate::stored::Escaped;
use crate::text::Context;

/// The hidden paths in a work tree.
#[derive(Debug, Clone)]
pub struct Hidden {
    /// The real path of the work tree's git directory.
    pub git_dir: PathBuf,
    /// The paths, relative to the work tree.
    pub paths: Vec<PathBuf>,
    /// If writes are held, the layer's `upper` and the way from the project to `git_dir`. The flags
    /// are then set in the layer, since a change on the host would conflict with the command's.
    pub layer: Option<(PathBuf, PathBuf)>,
}

/// Gives the layer a copy of the index if a hidden path is in it, and gives the folder of that.
fn copy_up(git_dir: &Path, paths: &[PathBuf], upper: &Path, inner: &Path) -> io::Result<PathBuf> {
    let index = Dir::open(git_dir, READ)?.file("index".as_ref())?;
    let bytes = content::read(&index, index::MAX_BYTES)?.unwrap_or_default();
    if index::skip_worktree(&bytes, true, paths).is_some() {
        let dir = Place::host(upper).make_folder(&upper.join(inner))?;
        if let Ok(fd) = fs::openat(&dir, "index", CREATE, Mode::from_raw_mode(0o666)) {
            let mut copy = File::from(fd);
            let written = copy.write_all(&bytes);
            // Half an index would be held as a change.
            written.inspect_err(|_| _ = fs::unlinkat(&dir, "index", fs::AtFlags::empty()))?;
            copy.set_modified(index.metadata()?.modified()?)?;
        }
    }
    Ok(upper.join(inner))
}

impl Session<'_> {
    /// Flags what is tracked of `hidden`.
    pub(super) fn skip_hidden(&mut self, Hidden { git_dir, paths, layer }: &Hidden) {
        let copied = layer.as_ref().map(|(upper, inner)| copy_up(git_dir, paths, upper, inner));
        let Ok(git_dir) = &copied.unwrap_or_else(|| Ok(git_dir.clone())) else { return };
        // On record first, so that no flag is ever forgotten.
        let flagged = rewrite(git_dir, true, paths, |changed| {
            let skipped = self.state.skipped.entry(Escaped(git_dir.clone())).or_default();
            skipped.extend(changed.into_iter().map(Escaped));
            self.save().map_err(io::Error::other)
        });
        self.notices.extend(flagged.err().map(|cause| {
            format!("git may fail on a hidden file, which cannot be marked in its index: {cause}")
        }));
    }

    /// Takes all flags back, unless a command is still running.
    pub(super) fn unskip_hidden(&mut self) -> Result<(), Error> {
        while self.is_alone()
            && let Some((git_dir, paths)) = self.state.skipped.pop_first()
        {
            let paths: Vec<_> = paths.into_iter().map(|path| path.0).collect();
            rewrite(&git_dir, false, &paths, |_| Ok(())).at("have git track again", &paths[0])?;
        }
        self.save()
    }
}

/// Sets or clears the flag at and below `paths`, and first tells `announce` where.
fn rewrite(
    git_dir: &Path,
    is_skipped: bool,
    paths: &[PathBuf],
    announce: impl FnOnce(Vec<PathBuf>) -> io::Result<()>,
) -> io::Result<()> {
    let opened = Dir::walk(Path::new("/"), git_dir.strip_prefix("/").unwrap_or(git_dir), READ);
    let read = |dir: &Dir| content::read(&dir.file("index".as_ref())?, index::MAX_BYTES);
    let edit = |dir: &Dir| match read(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => io::Result::Ok(None),
        bytes => Ok(index::skip_worktree(&bytes?.unwrap_or_default(), is_skipped, paths)),
    };
    let dir = match opened {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    // Most hidden files are not tracked, and then git is not kept waiting.
    if edit(&dir)?.is_none() {
        return Ok(());
    }
    let mut lock = lock_index(&dir)?;
    let replace = || {
        let (bytes, changed) = edit(&dir)?.ok_or(io::ErrorKind::Interrupted)?;
        announce(changed)?;
        lock.write_all(&bytes)?;
        // Git reads a file again if it is no older than the index, so the index must not get newer.
        let old = dir.file("index".as_ref())?.metadata()?;
        lock.set_modified(old.modified()?)?;
        let _ = std::os::unix::fs::fchown(&lock, Some(owner(&old).0), Some(owner(&old).1));
        Ok(fs::renameat(&dir, "index.lock", &dir, "index")?)
    };
    replace().inspect_err(|_| drop(dir.unlink("index.lock".as_ref())))
}

/// Takes git's lock, and waits for a git that has it. An older lock is one that a killed git left.
fn lock_index(git_dir: &Dir) -> io::Result<File> {
    const PATIENCE: Duration = Duration::from_secs(2);
    let began = Instant::now();
    loop {
        let taken = fs::openat(git_dir, "index.lock", CREATE, Mode::from_raw_mode(0o666));
        let is_stale = || {
            let written =
                git_dir.file("index.lock".as_ref()).and_then(|it| it.metadata()?.modified());
            written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > PATIENCE))
        };
        if !matches!(taken, Err(Errno::EXIST)) || began.elapsed() > PATIENCE || is_stale() {
            return Ok(File::from(taken?));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn owner(found: &std::fs::Metadata) -> (u32, u32) {
    use std::os::unix::fs::MetadataExt;
    (found.uid(), found.gid())
}
