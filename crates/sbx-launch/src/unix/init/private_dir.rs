//! Folders that init fills for the command.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use crate::setup::{Content, PrivateDir};
use crate::unix::failure::{During, Result, Step};

/// Enough for what init itself makes.
const MAX_HANDLES: usize = 4;

const FOLDER: OFlag = OFlag::O_DIRECTORY.union(OFlag::O_NOFOLLOW).union(OFlag::O_CLOEXEC);

/// Removes the folder when dropped.
pub(super) struct Created {
    /// `None` once it is removed.
    path: Option<PathBuf>,
    /// The folder itself, if other runs use its path.
    lock: Option<File>,
}

impl Created {
    /// Removes the folder. Freeing a folder's disk block takes far longer than removing its name,
    /// and is put off until the handles that this gives are dropped.
    pub(super) fn remove(mut self) -> Vec<OwnedFd> {
        let Some(top) = self.own_path() else { return Vec::new() };
        let inner = fs::read_dir(top).into_iter().flatten().flatten().take(MAX_HANDLES);
        let paths = inner.map(|entry| entry.path()).chain([top.clone()]);
        let handles = paths.filter_map(|path| open(&path, FOLDER, Mode::empty()).ok()).collect();
        if fs::remove_dir_all(top).is_err() {
            // Dropping `self` tries harder, and may need these descriptors.
            return Vec::new();
        }
        self.path = None;
        handles
    }

    /// If the user has removed the folder, another run may have its path by now.
    fn own_path(&self) -> Option<&PathBuf> {
        self.path.as_ref().filter(|path| self.lock.as_ref().is_none_or(|dir| is_at(dir, path)))
    }
}

fn is_at(dir: &File, path: &Path) -> bool {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    dir.metadata()
        .is_ok_and(|own| path.symlink_metadata().map(identity).ok() == Some(identity(own)))
}

/// Opens and locks the user's own folder at `path`. It is `WouldBlock` if a live run has it.
fn lock(path: &Path) -> io::Result<File> {
    let dir = File::from(open(path, FOLDER, Mode::empty())?);
    if dir.metadata()?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    dir.try_lock()?;
    if is_at(&dir, path) { Ok(dir) } else { Err(io::ErrorKind::WouldBlock.into()) }
}

pub(crate) fn can_claim(path: &Path) -> bool {
    lock(path).err().is_none_or(|error| error.kind() == io::ErrorKind::NotFound)
}

/// The folder is always a new one, so that a survivor of an earlier run has no rule that opens it.
fn claim(path: &Path) -> io::Result<File> {
    drop(lock(path).map(|left| Created { path: Some(path.into()), lock: Some(left) }));
    DirBuilder::new().mode(0o700).create(path)?;
    lock(path).inspect_err(|error| {
        // Unless another run has come between, this file system has no locks or no owners.
        if ![io::ErrorKind::WouldBlock, io::ErrorKind::NotFound].contains(&error.kind()) {
            let _ = fs::remove_dir(path);
        }
    })
}

pub(super) fn create(dir: &PrivateDir) -> Result<Created> {
    let top = Path::new(&dir.path);
    let (step, lock) = match dir.is_reused {
        true => (Step::Claim, claim(top).map(Some)),
        false => (Step::Supervise, DirBuilder::new().mode(0o700).create(top).map(|()| None)),
    };
    let created = Created { lock: lock.during_on(step, "create", top)?, path: Some(top.into()) };
    for (name, content) in &dir.contents {
        let path = top.join(name);
        let made = match content {
            Content::Dir => fs::create_dir(&path),
            Content::File(bytes) => fs::write(&path, bytes),
            Content::Symlink(target) => symlink(target, &path),
        };
        made.during_on(step, "create", &path)?;
    }
    Ok(created)
}

impl Drop for Created {
    fn drop(&mut self) {
        // Go's module cache is made read-only, and a deep tree may take more descriptors than are left.
        let (mut pending, mut folders) = (Vec::from_iter(self.own_path().cloned()), Vec::new());
        while let Some(path) = pending.pop() {
            if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                let _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
                if fs::remove_dir_all(&path).is_err() {
                    pending.extend(
                        fs::read_dir(&path).into_iter().flatten().flatten().map(|it| it.path()),
                    );
                    folders.push(path);
                }
            }
        }
        folders.iter().rev().for_each(|folder| drop(fs::remove_dir_all(folder)));
    }
}

/// Copies what is in the folder `source` into `guest`.
pub(super) fn copy(source: &OwnedFd, guest: &OsStr) -> Result<()> {
    let source = PathBuf::from(format!("/proc/self/fd/{}", source.as_raw_fd()));
    copy_folder(&source, Path::new(guest)).during_on(Step::Mount, "copy the cache", guest)
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        match copy_entry(&entry, &to.join(entry.file_name())) {
            // A cache may change while it is read, and may hold files of other users.
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
                ) => {}
            copied => copied?,
        }
    }
    Ok(())
}

fn copy_entry(entry: &fs::DirEntry, to: &Path) -> io::Result<()> {
    let found = entry.metadata()?;
    if found.is_symlink() {
        symlink(fs::read_link(entry.path())?, to)
    } else if found.is_dir() {
        fs::create_dir(to)?;
        copy_folder(&entry.path(), to)
    } else if found.is_file() {
        fs::copy(entry.path(), to)?;
        File::open(to)?.set_modified(found.modified()?)
    } else {
        Ok(())
    }
}
