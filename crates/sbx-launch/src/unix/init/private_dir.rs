//! Folders that init fills for the command.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use crate::setup::{Content, PrivateDir};
use crate::unix::failure::{During, Result, Step};

/// Enough for what init itself makes.
const MAX_HANDLES: usize = 4;

/// Removes the folder when dropped.
pub(super) struct Created(PathBuf);

impl Created {
    /// Removes the folder. Freeing a folder's disk block takes far longer than removing its name,
    /// and is put off until the handles that this gives are dropped.
    pub(super) fn remove(self) -> Vec<OwnedFd> {
        let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let inner = fs::read_dir(&self.0).into_iter().flatten().flatten().take(MAX_HANDLES);
        let paths = inner.map(|entry| entry.path()).chain([self.0.clone()]);
        let handles = paths.filter_map(|path| open(&path, flags, Mode::empty()).ok()).collect();
        if fs::remove_dir_all(&self.0).is_err() {
            // Dropping `self` tries harder, and may need these descriptors.
            return Vec::new();
        }
        std::mem::forget(self);
        handles
    }
}

pub(super) fn create(dir: &PrivateDir) -> Result<Created> {
    DirBuilder::new().mode(0o700).create(&dir.path).during_on(
        Step::Supervise,
        "create",
        &dir.path,
    )?;
    let created = Created(dir.path.clone().into());
    for (name, content) in &dir.contents {
        let path = created.0.join(name);
        let made = match content {
            Content::Dir => fs::create_dir(&path),
            Content::File(bytes) => fs::write(&path, bytes),
            Content::Symlink(target) => symlink(target, &path),
        };
        made.during_on(Step::Supervise, "create", &path)?;
    }
    Ok(created)
}

impl Drop for Created {
    fn drop(&mut self) {
        // Go's module cache is made read-only, and a deep tree may take more descriptors than are left.
        let (mut pending, mut folders) = (vec![self.0.clone()], Vec::new());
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
