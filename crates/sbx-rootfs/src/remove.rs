//! Deletes a tree that a sandbox has written.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, Mode, OFlags, Stat};
use rustix::io::Errno;

use crate::error::{Context, Error, if_present};

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Deletes `path` and everything below it; a missing `path` is fine.
///
/// Follows no link, stops at a mount point, opens up folders of mode 000, and needs the same
/// stack and descriptors at any depth. Nothing else should be writing to the tree.
pub fn remove_tree(path: &Path) -> Result<(), Error> {
    remove(path).cannot("remove", path)
}

/// A folder above the open one.
struct Level {
    identity: Stat,
    /// The entry that was descended into.
    entered: CString,
    siblings: Vec<CString>,
}

fn remove(path: &Path) -> io::Result<()> {
    let name = path.file_name().ok_or(io::ErrorKind::InvalidInput)?;
    let parent = path.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let opened = fs::open(parent, FOLDER, Mode::empty()).map_err(io::Error::from);
    let Some(mut folder) = if_present(opened)? else { return Ok(()) };
    let mut names = vec![CString::new(name.as_bytes())?];
    let mut above: Vec<Level> = Vec::new();

    loop {
        if let Some(name) = names.pop() {
            if unlink(folder.as_fd(), &name)? {
                continue;
            }
            let Some(child) = if_present(enter(folder.as_fd(), &name))? else { continue };
            let siblings = std::mem::replace(&mut names, list(&child)?);
            above.push(Level { identity: fs::fstat(&folder)?, entered: name, siblings });
            folder = child;
        } else if let Some(level) = above.pop() {
            folder = fs::openat(&folder, c"..", FOLDER, Mode::empty())?;
            let reached = fs::fstat(&folder)?;
            if (reached.st_dev, reached.st_ino) != (level.identity.st_dev, level.identity.st_ino) {
                return Err(io::Error::other("a folder was moved meanwhile"));
            }
            if !unlink(folder.as_fd(), &level.entered)? {
                return Err(Errno::NOTEMPTY.into());
            }
            names = level.siblings;
        } else {
            return Ok(());
        }
    }
}

/// Whether `name` is gone; `false` for a folder that must be emptied first.
fn unlink(folder: BorrowedFd, name: &CStr) -> io::Result<bool> {
    // rmdir comes first because it tells a mount point, even a bind mount, from a full folder.
    let result = match fs::unlinkat(folder, name, AtFlags::REMOVEDIR) {
        Err(Errno::NOTDIR) => fs::unlinkat(folder, name, AtFlags::empty()),
        other => other,
    };
    match result {
        Ok(()) | Err(Errno::NOENT) => Ok(true),
        Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(false),
        Err(Errno::BUSY) => Err(io::Error::other(format!("something is mounted on {name:?}"))),
        Err(error) => Err(error.into()),
    }
}

fn enter(folder: BorrowedFd, name: &CStr) -> io::Result<OwnedFd> {
    let open = || fs::openat(folder, name, FOLDER | OFlags::NOFOLLOW, Mode::empty());
    let child = match open() {
        // A link would have failed differently, so this changes a real folder.
        Err(Errno::ACCESS) => {
            fs::chmodat(folder, name, Mode::RWXU, AtFlags::empty()).and_then(|()| open())
        }
        other => other,
    }?;
    if !Mode::from_raw_mode(fs::fstat(&child)?.st_mode).contains(Mode::RWXU) {
        fs::fchmod(&child, Mode::RWXU)?;
    }
    Ok(child)
}

fn list(folder: &OwnedFd) -> io::Result<Vec<CString>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder)? {
        let name = entry?.file_name().to_owned();
        if !matches!(name.to_bytes(), b"." | b"..") {
            names.push(name);
        }
    }
    Ok(names)
}
