//! Writing a version of a protected file, to the host or to a copy.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use super::observe::{DRAFT, Place};
use super::record::{Seen, Version};
use crate::dir::{Dir, WRITE};
use crate::stamp::Stamp;

pub(super) const CREATE: OFlags =
    OFlags::WRONLY.union(OFlags::CREATE).union(OFlags::EXCL).union(OFlags::CLOEXEC);

/// How a file is replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Rename,
    /// As git does it, so that neither loses the other's write.
    GitLock,
    /// Under git's lock too. A rename would drop the link that running sandboxes have over it.
    InPlace,
}

/// Whether `error` says that someone else has changed the file since it was looked at.
pub(super) fn is_race(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::Interrupted
}

fn expect(dir: &Dir, name: &OsStr, seen: Option<&Seen>) -> io::Result<()> {
    match (dir.stamp(name)?.filter(|stamp| !stamp.is_dir()), seen) {
        (None, None) => Ok(()),
        (Some(now), Some(seen)) if now.looks_like(seen.stamp) => Ok(()),
        _ => Err(io::Error::new(io::ErrorKind::Interrupted, "it changed meanwhile")),
    }
}

/// Gives a new entry to its folder's owner. Only root can, and only root needs to.
fn adopt(dir: &Dir, name: &OsStr) -> io::Result<()> {
    let folder = fs::fstat(dir)?;
    let (user, group) = (Uid::from_raw(folder.st_uid), Gid::from_raw(folder.st_gid));
    if user != rustix::process::geteuid() {
        let _ = fs::chownat(dir, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
    }
    Ok(())
}

impl Place<'_> {
    /// Opens the folder `path`, making what is missing of it.
    pub(super) fn make_folder(&self, path: &Path) -> io::Result<Dir> {
        self.relative(path)?.iter().try_fold(Dir::open(self.root, WRITE)?, |dir, name| {
            match fs::mkdirat(&dir, name, Mode::from_raw_mode(0o777)) {
                Ok(()) => adopt(&dir, name)?,
                Err(Errno::EXIST) => {}
                Err(errno) => return Err(errno.into()),
            }
            dir.child(name, WRITE)
        })
    }

    /// Makes `file`, which was as `seen`, into `version` with these contents.
    pub(super) fn write(
        &self,
        file: &Path,
        seen: Option<&Seen>,
        (version, bytes): (&Version, &[u8]),
        modified: Option<SystemTime>,
        method: Method,
    ) -> io::Result<Seen> {
        let (folder, name) = file.parent().zip(file.file_name()).ok_or(Errno::INVAL)?;
        let dir = self.make_folder(folder)?;
        let mut temporary = name.to_owned();
        if method == Method::Rename {
            temporary = OsString::from(DRAFT);
            dir.remove_tree(&temporary)?;
        } else {
            temporary.push(".lock");
        }
        let made = match version.is_link() {
            true => fs::symlinkat(OsStr::from_bytes(bytes), &dir, &temporary).map(|()| None),
            false => {
                fs::openat(&dir, &temporary, CREATE, Mode::RUSR).map(|fd| Some(File::from(fd)))
            }
        };
        let made = made.map_err(|errno| match errno {
            Errno::EXIST => io::Error::other(format!("{temporary:?} is in the way")),
            errno => errno.into(),
        })?;
        let replace = || {
            expect(&dir, name, seen)?;
            let is_plain = seen.is_some_and(|it| it.version.mode == version.mode && made.is_some());
            if method == Method::InPlace && is_plain && version.mode & 0o200 != 0 {
                return overwrite(&dir, name, bytes)
                    .and_then(|()| dir.unlink(&temporary).map(drop));
            }
            if let Some(mut file) = made.as_ref() {
                file.write_all(bytes)?;
                modified.map_or(Ok(()), |time| file.set_modified(time))?;
                fs::fchmod(file, Mode::from_raw_mode(version.mode & 0o777))?;
            }
            adopt(&dir, &temporary)?;
            if dir.stamp(name)?.is_some_and(Stamp::is_dir) {
                dir.unlink(name)?;
            }
            Ok(fs::renameat(&dir, &temporary, &dir, name)?)
        };
        replace().inspect_err(|_| drop(dir.unlink(&temporary)))?;
        let stamp = dir.stamp(name)?.ok_or(Errno::NOENT)?;
        Ok(Seen { version: version.clone(), stamp, is_settled: false })
    }

    /// Removes `file`, which was as `seen`, and the folders below `floor` that this leaves empty.
    pub(super) fn remove(&self, file: &Path, seen: Option<&Seen>, floor: &Path) -> io::Result<()> {
        let (dir, name) = Dir::holding(self.root, self.relative(file)?, WRITE)?;
        expect(&dir, name, seen)?;
        dir.unlink(name)?;
        let above = file.ancestors().skip(1).take_while(|it| *it != floor && it.starts_with(floor));
        for folder in above {
            let (dir, name) = Dir::holding(self.root, self.relative(folder)?, WRITE)?;
            if fs::unlinkat(&dir, name, AtFlags::REMOVEDIR).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Removes what a killed [`write`](Self::write) of `file` has left beside it.
    pub(super) fn remove_draft(&self, file: &Path) -> io::Result<()> {
        Dir::holding(self.root, self.relative(file)?, WRITE)?.0.unlink(DRAFT.as_ref()).map(drop)
    }

    /// Renames what is at `path`, or else the file on the way to it, and gives its new path.
    pub(super) fn displace(&self, path: &Path) -> io::Result<PathBuf> {
        let mut dir = Dir::open(self.root, WRITE)?;
        let mut real = self.root.to_owned();
        let mut names = self.relative(path)?.iter().peekable();
        while let Some(name) = names.next() {
            if names.peek().is_some() && dir.stamp(name)?.is_some_and(Stamp::is_dir) {
                dir = dir.child(name, WRITE)?;
                real.push(name);
                continue;
            }
            let aside = (1u32..).map(|number| {
                OsString::from_iter([name, OsStr::new(&format!(".sbx-displaced-{number}"))])
            });
            let free = aside.into_iter().find(|it| !matches!(dir.stamp(it), Ok(Some(_))));
            let free = free.ok_or(Errno::NOSPC)?;
            return dir.move_to(name, &dir, &free).map(|()| real.join(free));
        }
        Err(Errno::INVAL.into())
    }
}

/// Git must never read the file empty or cut short, so it is padded rather than truncated first.
fn overwrite(dir: &Dir, name: &OsStr, bytes: &[u8]) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(fs::openat(dir, name, flags, Mode::empty())?);
    let mut padded = bytes.to_vec();
    let old = file.metadata()?.len();
    padded.resize(bytes.len().max(old as usize), b'\n');
    // A full disk must show while the old text is whole.
    file.write_all_at(&vec![b'\n'; padded.len() - old as usize], old)?;
    file.write_all(&padded)?;
    file.set_len(bytes.len() as u64)
}
