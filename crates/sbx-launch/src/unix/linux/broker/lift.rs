//! Putting a folder wholly into an overlay's upper layer, with its name and contents unchanged.
//!
//! First its files are copied up where they are, which is slow and which nobody sees. Then its
//! entries are moved into a new folder, which takes its place.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, RenameFlags, openat, renameat, renameat2};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::stat::{
    FileStat, Mode, UtimensatFlags, fchmod, fstat, fstatat, futimens, mkdirat, utimensat,
};
use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, fstatfs};
use nix::sys::time::TimeSpec;
use nix::unistd::{UnlinkatFlags::RemoveDir, fchown, unlinkat};

use crate::unix::sys::mount::{is_mount_point, path_of};

/// How long init works at a stretch, since it must keep the timeout too.
const SLICE: Duration = Duration::from_millis(20);

/// It is dropped unbegun or finished, so the end of a run never leaves a folder in two halves.
pub(super) struct Lift {
    parent: OwnedFd,
    /// A folder beside the old one, which holds the new one, and its name.
    holder: (OwnedFd, String),
    /// The folders that are being emptied, outermost first.
    levels: Vec<Level>,
    /// The folders that are being copied up, each with the names that are left.
    copying: Vec<(OwnedFd, Vec<OsString>)>,
}

struct Level {
    name: OsString,
    old: OwnedFd,
    new: OwnedFd,
    original: FileStat,
    left: Vec<OsString>,
}

pub(super) fn open_folder(parent: impl AsFd, name: &OsStr) -> nix::Result<OwnedFd> {
    openat(parent, name, OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())
}

pub(super) fn list(folder: &OwnedFd) -> io::Result<Vec<OsString>> {
    fs::read_dir(path_of(folder))?.map(|entry| Ok(entry?.file_name())).collect()
}

/// Another process may have made the name anew since it was moved. Both are then kept.
fn move_entry(from: &OwnedFd, name: &OsStr, to: &OwnedFd) -> nix::Result<()> {
    let mut free = name.to_owned();
    while fstatat(to, free.as_os_str(), AtFlags::AT_SYMLINK_NOFOLLOW).is_ok() {
        free.push("~");
    }
    renameat(from, name, to, free.as_os_str())
}

fn mode_of(found: &FileStat) -> Mode {
    Mode::from_bits_truncate(found.st_mode)
}

impl Lift {
    /// `None` if `name` needs no lift. `is_wanted` is asked only about a folder of an overlay.
    pub(super) fn begin(
        parent: &OwnedFd,
        name: &OsStr,
        is_wanted: impl FnOnce(&OwnedFd) -> io::Result<bool>,
    ) -> io::Result<Option<Self>> {
        let old = open_folder(parent, name)?;
        if fstatfs(&old)?.filesystem_type() != OVERLAYFS_SUPER_MAGIC || !is_wanted(&old)? {
            return Ok(None);
        }
        // After any change a lower folder is in both layers, and then it claims one link.
        fchmod(&old, mode_of(&fstat(&old)?))?;
        if fstat(&old)?.st_nlink != 1 {
            return Ok(None);
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (parent, holder) = (parent.try_clone()?, format!(".sbx-rename-{:x}", now.as_nanos()));
        mkdirat(&parent, holder.as_str(), Mode::S_IRWXU)?;
        let holder = (open_folder(&parent, holder.as_ref())?, holder);
        let mut lift = Self {
            parent,
            holder,
            levels: Vec::new(),
            copying: vec![(list(&old).map(|names| (old, names))?)],
        };
        lift.descend(name)?;
        // On btrfs every folder claims one link. Onto a full folder, one that can move fails too,
        // but not with this error.
        if renameat(&lift.parent, name, &lift.parent, lift.holder.1.as_str()) != Err(Errno::EXDEV) {
            lift.undo();
        }
        Ok((!lift.levels.is_empty()).then_some(lift))
    }

    /// Does some of the work, and gives whether more is left.
    pub(super) fn work(&mut self) -> bool {
        // A signal would interrupt the copy of a large file.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
        let began = Instant::now();
        while !self.levels.is_empty() && began.elapsed() < SLICE {
            self.step().unwrap_or_else(|_| self.undo());
        }
        let _ = mask.and_then(|mask| mask.thread_set_mask());
        !self.levels.is_empty()
    }

    /// The old and the new folder at `depth`, where 0 is around the outermost.
    fn folders(&self, depth: usize) -> (&OwnedFd, &OwnedFd) {
        let level = depth.checked_sub(1).map(|index| &self.levels[index]);
        level.map_or((&self.parent, &self.holder.0), |level| (&level.old, &level.new))
    }

    fn step(&mut self) -> io::Result<()> {
        if !self.copying.is_empty() {
            return self.copy_up();
        }
        let Some(level) = self.levels.last_mut() else { return Ok(()) };
        if level.left.is_empty() {
            level.left = list(&level.old)?;
        }
        let Some(name) = level.left.pop() else { return self.ascend() };
        match move_entry(&level.old, &name, &level.new) {
            // Nor can a read-only folder move to another parent.
            Err(Errno::EXDEV | Errno::EACCES) => self.descend(&name),
            Ok(()) | Err(Errno::ENOENT) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn copy_up(&mut self) -> io::Result<()> {
        let Some((folder, left)) = self.copying.last_mut() else { return Ok(()) };
        let Some(name) = left.pop() else {
            self.copying.pop();
            return Ok(());
        };
        // A guard stays where it is.
        if is_mount_point(Path::new(&path_of(&folder)).join(&name).as_os_str()) == Ok(true) {
            return Err(Errno::EBUSY.into());
        }
        // Any change will do, and this one is of no account.
        let (now, kept) = (TimeSpec::UTIME_NOW, TimeSpec::UTIME_OMIT);
        match utimensat(&folder, name.as_os_str(), &now, &kept, UtimensatFlags::NoFollowSymlink) {
            Ok(()) | Err(Errno::ENOENT) => {}
            Err(errno) => return Err(errno.into()),
        }
        if let Ok(inner) = open_folder(folder, &name) {
            self.copying.push(list(&inner).map(|names| (inner, names))?);
        }
        Ok(())
    }

    fn descend(&mut self, name: &OsStr) -> io::Result<()> {
        let (old_parent, new_parent) = self.folders(self.levels.len());
        let old = open_folder(old_parent, name)?;
        let original = fstat(&old)?;
        mkdirat(new_parent, name, Mode::S_IRWXU)?;
        let new = open_folder(new_parent, name)?;
        let _ = fchmod(&old, mode_of(&original) | Mode::S_IRWXU);
        self.levels.push(Level { name: name.to_owned(), old, new, original, left: Vec::new() });
        Ok(())
    }

    fn ascend(&mut self) -> io::Result<()> {
        let depth = self.levels.len() - 1;
        let (old_parent, new_parent) = self.folders(depth);
        let Level { name, new, original, .. } = &self.levels[depth];
        match depth {
            0 => renameat(new_parent, name.as_os_str(), old_parent, name.as_os_str())?,
            _ => unlinkat(old_parent, name.as_os_str(), RemoveDir)?,
        }
        restore(new, original);
        self.levels.pop();
        Ok(())
    }

    /// Moves everything back. The call then fails as it would have.
    fn undo(&mut self) {
        self.copying.clear();
        while let Some(Level { name, old, new, original, .. }) = self.levels.pop() {
            for entry in list(&new).unwrap_or_default() {
                let (entry, folder) = (entry.as_os_str(), open_folder(&new, &entry));
                let found = folder.and_then(|it| Ok((fstat(&it)?, it)));
                found.iter().for_each(|(_, it)| _ = fchmod(it, Mode::S_IRWXU));
                // The original gets its name back from what was made anew.
                let _ = renameat2(&new, entry, &old, entry, RenameFlags::RENAME_EXCHANGE);
                let _ = move_entry(&new, entry, &old);
                found.iter().for_each(|(found, it)| _ = fchmod(it, mode_of(found)));
            }
            restore(&old, &original);
            let _ = unlinkat(self.folders(self.levels.len()).1, name.as_os_str(), RemoveDir);
        }
    }
}

fn restore(folder: &OwnedFd, original: &FileStat) {
    let _ = fchown(folder, Some(original.st_uid.into()), Some(original.st_gid.into()));
    let _ = fchmod(folder, mode_of(original));
    let modified = TimeSpec::new(original.st_mtime, original.st_mtime_nsec);
    let _ = futimens(folder, &TimeSpec::UTIME_OMIT, &modified);
}

impl Drop for Lift {
    fn drop(&mut self) {
        if !self.copying.is_empty() {
            self.undo();
        }
        while self.work() {}
        let _ = unlinkat(&self.parent, self.holder.1.as_str(), RemoveDir);
    }
}
