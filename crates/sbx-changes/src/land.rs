//! Writing to the project.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{self, Access, AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid};
use rustix::process::geteuid;
use sbx_policy::Error;

use crate::content;
use crate::dir::{Dir, READ, WRITE};
use crate::row::Row;
use crate::scan::{ORIGIN, Trees};
use crate::stamp::Stamp;
use crate::stored::Name;
use crate::text::Context;

/// Up to this many paths are synced one by one. For more, one sync of the file system is cheaper.
const MAX_SYNCED_SINGLY: usize = 128;

pub(crate) fn root_mode(trees: &Trees) -> Result<u32, Error> {
    Ok(Stamp::new(&fs::stat(&trees.project).at("read", &trees.project)?).permissions())
}

fn parents<'a>(rows: &[&'a Row]) -> BTreeSet<&'a Path> {
    rows.iter().filter_map(|row| row.path.parent()).collect()
}

/// Finds folders that belong to someone else before anything is written.
pub(crate) fn check_access(trees: &Trees, rows: &[&Row]) -> Result<(), Error> {
    for path in parents(rows) {
        let Ok(dir) = Dir::walk(&trees.project, path, READ) else { continue };
        if fs::fstat(&dir).at("read", path)?.st_uid != geteuid().as_raw() {
            let writable = fs::accessat(&dir, ".", Access::WRITE_OK, AtFlags::empty());
            writable.at("write in", &trees.project.join(path))?;
        }
    }
    Ok(())
}

/// Makes the project hold what the layer holds at `rows`, and syncs it, for the layer goes next.
pub(crate) fn land(trees: &Trees, rows: &[&Row], temporary: &Path) -> Result<(), Error> {
    let singly = rows.len() <= MAX_SYNCED_SINGLY;
    let sync_all = || {
        let root = Dir::open(&trees.project, READ).at("open", &trees.project)?;
        fs::syncfs(root).at("sync", &trees.project)
    };
    if !singly && rows.iter().any(|row| row.old.is_some()) {
        // A file that is moved must be on the disk before it takes the place of the user's.
        sync_all()?;
    }
    let goes =
        |row: &Row| row.old.is_some() && (row.new.is_none() || row.was_dir() != row.is_dir());
    let remove_all = |rows: &[&Row]| {
        let mut going = rows.iter().rev().filter(|row| goes(row));
        going.try_for_each(|row| remove(trees, row).at("remove", &row.path))
    };
    let place_all = |rows: &[&Row]| {
        rows.iter().try_for_each(|row| {
            let Some(new) = row.new else { return Ok(()) };
            // Below a folder that hides the project's, a name that left the layer would be deleted.
            let may_move = !row.covered && new.is_file() && !new.has_other_names();
            let present = row.old.filter(|_| !goes(row));
            let (path, temporary) = (&*row.path, temporary.as_os_str());
            Placement { trees, path, new, present, temporary, may_move, sync: singly }
                .make()
                .at("write", path)
        })
    };
    // Removals come as late as they can, so that a renamed file always has one of its names.
    let replaced = rows.iter().filter(|row| goes(row) && row.new.is_some());
    let replaced: BTreeSet<_> = replaced.map(|row| &*row.path).collect();
    let (swapped, plain): (Vec<&Row>, Vec<&Row>) =
        rows.iter().partition(|row| row.path.ancestors().any(|path| replaced.contains(path)));
    place_all(&plain)?;
    remove_all(&swapped)?;
    place_all(&swapped)?;
    remove_all(&plain)?;
    if !singly {
        return sync_all();
    }
    for path in parents(rows) {
        if let Ok(dir) = Dir::walk(&trees.project, path, READ) {
            fs::fsync(dir).at("sync", path)?;
        }
    }
    Ok(())
}

/// A last look before a name is replaced: a long apply gives the user time to edit.
fn expect(dir: &Dir, name: &OsStr, expected: Option<Stamp>) -> io::Result<()> {
    match (dir.stamp(name)?, expected) {
        (None, None) => Ok(()),
        (Some(now), Some(then)) if (now.is_dir() && then.is_dir()) || now.looks_like(then) => {
            Ok(())
        }
        _ => Err(io::Error::other("it changed during the apply")),
    }
}

fn remove(trees: &Trees, row: &Row) -> io::Result<()> {
    let (dir, name) = Dir::holding(&trees.project, &row.path, WRITE)?;
    expect(&dir, name, row.old)?;
    dir.unlink(name)?.then_some(()).ok_or(io::ErrorKind::DirectoryNotEmpty.into())
}

struct Placement<'a> {
    trees: &'a Trees,
    path: &'a Path,
    new: Stamp,
    present: Option<Stamp>,
    temporary: &'a OsStr,
    may_move: bool,
    sync: bool,
}

impl Placement<'_> {
    fn make(&self) -> io::Result<()> {
        let (dir, name) = Dir::holding(&self.trees.project, self.path, WRITE)?;
        if self.new.is_dir() && self.present.is_some() {
            return dir.set_permissions(name, self.new.permissions());
        }
        if self.may_move && self.take_from_layer(&dir, name).is_ok() {
            return Ok(());
        }
        let placed = self.prepare(&dir).and_then(|()| {
            expect(&dir, name, self.present)?;
            Ok(fs::renameat(&dir, self.temporary, &dir, name)?)
        });
        if placed.is_err() {
            let _ = dir.unlink(self.temporary);
        }
        placed
    }

    /// Moves the layer's own file into place, which takes no room and no time for its contents. It
    /// fails wherever a copy would come out differently, and on another file system.
    fn take_from_layer(&self, dir: &Dir, name: &OsStr) -> io::Result<()> {
        let folder = self.path.parent().map(|above| self.trees.upper.join(above));
        let source = folder.and_then(|it| Dir::open_direct(&it)).ok_or(io::ErrorKind::NotFound)?;
        if fs::fgetxattr(dir, "system.posix_acl_default", &mut [0u8; 0]).is_ok() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let file = source.file(name)?;
        let mut names = [0u8; ORIGIN.len() + 1];
        if fs::flistxattr(&file, &mut names)? > 0 {
            names.starts_with(ORIGIN.as_bytes()).then_some(()).ok_or(io::ErrorKind::Unsupported)?;
            fs::fremovexattr(&file, ORIGIN)?;
        }
        if self.sync {
            file.sync_all()?;
        }
        expect(dir, name, self.present)?;
        Ok(fs::renameat(&source, name, dir, name)?)
    }

    /// Builds the entry, complete, under the temporary name.
    fn prepare(&self, dir: &Dir) -> io::Result<()> {
        let Self { new, temporary, .. } = *self;
        // Opened for a moment only: a kill must not find a folder's mode relaxed.
        let source = || Dir::holding(&self.trees.upper, self.path, READ);
        // Most entries then need no change of mode. Other bits wait for the contents and the owner.
        let mode = Mode::from_raw_mode(new.permissions() & 0o755);
        let mut file = None;
        if new.is_dir() {
            fs::mkdirat(dir, temporary, Mode::RWXU)?;
        } else if new.is_link() {
            fs::symlinkat(source().and_then(|(dir, name)| dir.link(name))?, dir, temporary)?;
        } else if new.is_file() {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let copy = file.insert(File::from(fs::openat(dir, temporary, flags, mode)?));
            let original = source().and_then(|(dir, name)| dir.file(name))?;
            content::copy(&original, copy, new.size)?;
        } else {
            fs::mknodat(dir, temporary, new.kind(), Mode::RUSR | Mode::WUSR, new.device)?;
        }
        let made = dir.stamp(temporary)?.unwrap_or_default();
        if made.owner != new.owner {
            // Without the right to give files away this fails, and the file stays the caller's.
            let (user, group) = (Uid::from_raw(new.owner.0), Gid::from_raw(new.owner.1));
            let _ = fs::chownat(dir, temporary, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW);
        }
        if !new.is_link() && !made.same_mode(new) {
            dir.set_permissions(temporary, new.permissions())?;
        }
        // Build tools compare the times of what a run made.
        let time = Timespec { tv_sec: new.modified.0, tv_nsec: new.modified.1 as _ };
        let times = Timestamps { last_access: time, last_modification: time };
        fs::utimensat(dir, temporary, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        file.filter(|_| self.sync).map_or(Ok(()), |file| file.sync_all())
    }
}

/// After a kill or a failure: removes the temporary entry, takes back permissions that were lent
/// to folders, and syncs what has landed.
pub(crate) fn clean_up(
    trees: &Trees,
    temporary: &Path,
    folders: &BTreeMap<Name, u32>,
) -> Result<(), Error> {
    for (Name(path), &mode) in folders {
        let clean_up = || -> io::Result<()> {
            let Ok(dir) = Dir::walk(&trees.project, path, READ) else { return Ok(()) };
            if dir.stamp(temporary.as_os_str())?.is_some() {
                dir.child(".".as_ref(), WRITE)?.unlink(temporary.as_os_str())?;
            }
            if mode & WRITE != WRITE && Stamp::new(&fs::fstat(&dir)?).permissions() == mode | WRITE
            {
                fs::fchmod(&dir, Mode::from_raw_mode(mode))?;
            }
            Ok(())
        };
        clean_up().at("tidy", path)?;
    }
    let Ok(root) = Dir::open(&trees.project, READ) else { return Ok(()) };
    fs::syncfs(root).at("sync", &trees.project)
}
