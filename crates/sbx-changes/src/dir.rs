//! Directories by descriptor. No link is followed, and the owner's own modes are no obstacle.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::geteuid;

use crate::stamp::Stamp;

/// The owner's permission bits that a use of a directory needs.
pub(crate) const READ: u32 = 0o500;
pub(crate) const WRITE: u32 = 0o700;

const SAFELY: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

/// An open directory. Permission bits that were added to open it are taken back on drop.
#[derive(Debug)]
pub(crate) struct Dir {
    fd: OwnedFd,
    restore: Option<Mode>,
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Drop for Dir {
    fn drop(&mut self) {
        if let Some(mode) = self.restore {
            let _ = fs::fchmod(&self.fd, mode);
        }
    }
}

/// A live run or the user may remove or replace a name at any moment.
pub(crate) fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// `chmod` for an `O_PATH` descriptor.
fn chmod(handle: &OwnedFd, mode: u32) -> io::Result<()> {
    Ok(fs::chmod(format!("/proc/self/fd/{}", handle.as_raw_fd()), Mode::from_raw_mode(mode))?)
}

impl Dir {
    pub(crate) fn open(path: &Path, need: u32) -> io::Result<Self> {
        Self::open_at(fs::CWD, path.as_os_str(), need)
    }

    /// The readable directory `path`, if no link is on the way. That takes Linux 5.6.
    pub(crate) fn open_direct(path: &Path) -> Option<Self> {
        let (flags, resolve) = (SAFELY | OFlags::DIRECTORY, fs::ResolveFlags::NO_SYMLINKS);
        let fd = fs::openat2(fs::CWD, path, flags, Mode::empty(), resolve).ok()?;
        Some(Self { fd, restore: None })
    }

    pub(crate) fn child(&self, name: &OsStr, need: u32) -> io::Result<Self> {
        Self::open_at(self.as_fd(), name, need)
    }

    fn open_at(parent: BorrowedFd, name: &OsStr, need: u32) -> io::Result<Self> {
        let flags = SAFELY | OFlags::DIRECTORY;
        let handle = fs::openat(parent, name, flags | OFlags::PATH, Mode::empty())?;
        let stamp = Stamp::new(&fs::fstat(&handle)?);
        let mode = stamp.permissions();
        let relax =
            mode & need != need && !geteuid().is_root() && stamp.owner.0 == geteuid().as_raw();
        if relax {
            chmod(&handle, mode | WRITE)?;
        }
        let fd = fs::openat(&handle, ".", flags, Mode::empty())?;
        Ok(Self { fd, restore: relax.then(|| Mode::from_raw_mode(mode)) })
    }

    /// The directory `path` below `root`. `path` holds only plain names.
    pub(crate) fn walk(root: &Path, path: &Path, need: u32) -> io::Result<Self> {
        let allows = |dir: &Self| fs::fstat(dir).is_ok_and(|stat| stat.st_mode & need == need);
        if let Some(dir) = Self::open_direct(&root.join(path)).filter(allows) {
            return Ok(dir);
        }
        let depth = path.iter().count();
        let need_at = |level| if level == depth { need } else { READ };
        let mut names = path.iter().zip(1..);
        names.try_fold(Self::open(root, need_at(0))?, |dir, (name, level)| {
            dir.child(name, need_at(level))
        })
    }

    /// The directory that holds `path`, and the last name.
    pub(crate) fn holding<'a>(
        root: &Path,
        path: &'a Path,
        need: u32,
    ) -> io::Result<(Self, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((Self::walk(root, parent, need)?, name))
    }

    pub(crate) fn stamp(&self, name: &OsStr) -> io::Result<Option<Stamp>> {
        match fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            stat => Ok(Some(Stamp::new(&stat?))),
        }
    }

    pub(crate) fn names(&self) -> io::Result<Vec<OsString>> {
        self.list(|_| true)?.collect()
    }

    /// The names that may be of folders.
    pub(crate) fn folders(&self) -> io::Result<Vec<OsString>> {
        self.list(|kind| matches!(kind, FileType::Directory | FileType::Unknown))?.collect()
    }

    /// Reads no further than it is asked to.
    pub(crate) fn list(
        &self,
        is_wanted: fn(FileType) -> bool,
    ) -> io::Result<impl Iterator<Item = io::Result<OsString>>> {
        let name = move |entry: fs::DirEntry| match entry.file_name().to_bytes() {
            b"." | b".." => None,
            name => is_wanted(entry.file_type()).then(|| OsStr::from_bytes(name).to_owned()),
        };
        let entries = fs::Dir::read_from(self)?;
        Ok(entries.filter_map(move |entry| entry.map(name).map_err(Into::into).transpose()))
    }

    pub(crate) fn link(&self, name: &OsStr) -> io::Result<OsString> {
        Ok(OsString::from_vec(fs::readlinkat(self, name, Vec::new())?.into_bytes()))
    }

    /// Opens a regular file for reading. Anything else is refused without being opened.
    pub(crate) fn file(&self, name: &OsStr) -> io::Result<File> {
        let handle = fs::openat(self, name, SAFELY | OFlags::PATH, Mode::empty())?;
        let stamp = Stamp::new(&fs::fstat(&handle)?);
        if !stamp.is_file() {
            return Err(io::Error::other("it is no longer a regular file"));
        }
        let reopen = || File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()));
        match reopen() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                chmod(&handle, stamp.permissions() | 0o400).map_err(|_| error)?;
                let file = reopen();
                chmod(&handle, stamp.permissions())?;
                file
            }
            opened => opened,
        }
    }

    pub(crate) fn set_permissions(&self, name: &OsStr, mode: u32) -> io::Result<()> {
        let handle = fs::openat(self, name, SAFELY | OFlags::PATH, Mode::empty())?;
        if Stamp::new(&fs::fstat(&handle)?).is_link() {
            return Err(Errno::LOOP.into());
        }
        chmod(&handle, mode)
    }

    /// Moves `name` to another directory, which for a directory needs leave to write to it.
    pub(crate) fn move_to(&self, name: &OsStr, to: &Self, new_name: &OsStr) -> io::Result<()> {
        let _writable = self.child(name, WRITE);
        Ok(fs::renameat(self, name, to, new_name)?)
    }

    /// Removes `name`, if it exists, and all below it. Subdirectories are hoisted to the top
    /// instead of being entered, so any depth takes the same stack and descriptors.
    pub(crate) fn remove_tree(&self, name: &OsStr) -> io::Result<()> {
        if self.unlink(name)? {
            return Ok(());
        }
        let top = self.child(name, WRITE)?;
        let mut queue = top.names()?;
        let mut fresh = (0u64..).map(|number| OsString::from(number.to_string()));
        while let Some(next) = queue.pop() {
            if top.unlink(&next)? {
                continue;
            }
            let dir = top.child(&next, WRITE)?;
            for inner in dir.names()? {
                if !dir.unlink(&inner)? {
                    let free = fresh.find(|name| !matches!(top.stamp(name), Ok(Some(_))));
                    let free = free.ok_or(Errno::NOSPC)?;
                    dir.move_to(&inner, &top, &free)?;
                    queue.push(free);
                }
            }
            fs::unlinkat(&top, &next, AtFlags::REMOVEDIR)?;
        }
        Ok(fs::unlinkat(self, name, AtFlags::REMOVEDIR)?)
    }

    /// Removes anything but a directory with entries, and tells whether the name is now free.
    pub(crate) fn unlink(&self, name: &OsStr) -> io::Result<bool> {
        let removed = match fs::unlinkat(self, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => fs::unlinkat(self, name, AtFlags::REMOVEDIR),
            other => other,
        };
        match removed {
            Ok(()) | Err(Errno::NOENT) => Ok(true),
            Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
