//! Copying a tree that a sandbox has written, and merging several of an overlay's layers into one.
//!
//! All goes by descriptor, and no link is followed.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    self, AtFlags, Dir, FileType, Gid, Mode, OFlags, Stat, Timespec, Uid, XattrFlags,
};

use crate::contents;

/// Each level keeps descriptors open.
const MAX_DEPTH: usize = 256;
const READ: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);
const FOLDER: OFlags = READ.union(OFlags::DIRECTORY);
const OPAQUE: &str = "user.overlay.opaque";
const ORIGIN: &str = "user.overlay.origin";

/// Copies the folder `source` to the new folder `target`, with owners, modes, times, attributes and
/// the hard links within it. No file is shared, but its blocks may be. Sockets are left out.
pub(crate) fn copy(source: &Path, target: &Path) -> io::Result<()> {
    Tree::fill(&[source.to_owned()], target, false)
}

/// Makes `target` a layer that stands for all of `layers`, the first on top, and shares their files.
pub(crate) fn merge(layers: &[PathBuf], target: &Path) -> io::Result<()> {
    Tree::fill(layers, target, true)
}

struct Tree {
    top: OwnedFd,
    is_layer: bool,
    /// Where the first copy of each file with several names is, below the top.
    copies: HashMap<(u64, u64), PathBuf>,
}

/// The topmost entry of a name, and the sources that have the name, from the top.
type Entries = BTreeMap<CString, (Stat, Vec<usize>)>;

impl Tree {
    fn fill(sources: &[PathBuf], target: &Path, is_layer: bool) -> io::Result<()> {
        let open = |path: &Path| fs::open(path, FOLDER, Mode::empty());
        let sources = sources.iter().map(|it| open(it)).collect::<Result<Vec<_>, _>>()?;
        fs::mkdir(target, Mode::RWXU)?;
        let mut tree = Self { top: open(target)?, is_layer, copies: HashMap::new() };
        tree.folder(&sources, false, &open(target)?, Path::new(""))
    }

    /// Fills `target` from `sources`. If it `is_opaque`, it hides the layers below.
    fn folder(
        &mut self,
        sources: &[OwnedFd],
        is_opaque: bool,
        target: &OwnedFd,
        at: &Path,
    ) -> io::Result<()> {
        if at.iter().nth(MAX_DEPTH).is_some() {
            return Err(io::Error::other(format!("folders are nested more than {MAX_DEPTH} deep")));
        }
        for (name, (found, holders)) in list(sources)? {
            let (source, at) = (&sources[holders[0]], at.join(OsStr::from_bytes(name.to_bytes())));
            match FileType::from_raw_mode(found.st_mode) {
                FileType::Directory => {
                    let (inner, is_opaque) = self.stack(sources, &holders, &name)?;
                    fs::mkdirat(target, &name, Mode::RWXU)?;
                    let made = fs::openat(target, &name, FOLDER, Mode::empty())?;
                    self.folder(&inner, is_opaque, &made, &at)?;
                }
                // Whiteouts share one inode, which may have all the links that it can.
                _ if self.is_layer
                    && fs::linkat(source, &name, target, &name, AtFlags::empty()).is_ok() => {}
                _ => self.entry((source.as_fd(), &found), (target.as_fd(), &name), at)?,
            }
        }
        if self.is_layer {
            // Without this mark, a folder that no lower layer has would list its whiteouts.
            fs::fsetxattr(target, ORIGIN, b"", XattrFlags::empty())?;
        }
        if is_opaque {
            fs::fsetxattr(target, OPAQUE, b"y", XattrFlags::empty())?;
        }
        sources.first().map_or(Ok(()), |top| stamp(top, target))
    }

    /// The folders that show through at `name`, and whether they hide whatever is below them.
    fn stack(
        &self,
        sources: &[OwnedFd],
        holders: &[usize],
        name: &CString,
    ) -> io::Result<(Vec<OwnedFd>, bool)> {
        let mut stack = Vec::new();
        for &holder in holders {
            let found = fs::statat(&sources[holder], name, AtFlags::SYMLINK_NOFOLLOW)?;
            if FileType::from_raw_mode(found.st_mode) != FileType::Directory {
                return Ok((stack, true));
            }
            let (folder, mut mark) =
                (fs::openat(&sources[holder], name, FOLDER, Mode::empty())?, [0]);
            let is_opaque =
                self.is_layer && fs::fgetxattr(&folder, OPAQUE, &mut mark).is_ok() && mark == *b"y";
            stack.push(folder);
            if is_opaque {
                return Ok((stack, true));
            }
        }
        Ok((stack, false))
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn entry(
        &mut self,
        (source, found): (BorrowedFd<'_>, &Stat),
        (target, name): (BorrowedFd<'_>, &CString),
        at: PathBuf,
    ) -> io::Result<()> {
        let identity = (found.st_dev as u64, found.st_ino as u64);
        if let Some(first) = self.copies.get(&identity) {
            return Ok(fs::linkat(&self.top, first, target, name, AtFlags::empty())?);
        }
        match FileType::from_raw_mode(found.st_mode) {
            FileType::RegularFile => {
                let original = File::from(fs::openat(source, name, READ, Mode::empty())?);
                stamp(&original, contents::copy(&original, target, name)?)?;
                self.copies.extend((found.st_nlink > 1).then_some((identity, at)));
                return Ok(());
            }
            FileType::Symlink => {
                fs::symlinkat(fs::readlinkat(source, name, Vec::new())?, target, name)?
            }
            #[cfg(target_os = "linux")]
            FileType::Fifo => fs::mkfifoat(target, name, Mode::from_raw_mode(found.st_mode))?,
            #[cfg(target_os = "linux")]
            kind @ FileType::CharacterDevice if self.is_layer => {
                fs::mknodat(target, name, kind, Mode::empty(), 0)?
            }
            _ => return Ok(()),
        }
        let (uid, gid) = owner(found);
        fs::chownat(target, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW).or_else(unless_foreign)?;
        Ok(fs::utimensat(target, name, &times(found), AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

fn list(sources: &[OwnedFd]) -> io::Result<Entries> {
    let mut entries = Entries::new();
    for (index, source) in sources.iter().enumerate() {
        for entry in Dir::read_from(source)? {
            let name = entry?.file_name().to_owned();
            if !matches!(name.to_bytes(), b"." | b"..") {
                let found = fs::statat(source, &name, AtFlags::SYMLINK_NOFOLLOW)?;
                entries.entry(name).or_insert((found, Vec::new())).1.push(index);
            }
        }
    }
    Ok(entries)
}

fn owner(found: &Stat) -> (Option<Uid>, Option<Gid>) {
    (Some(Uid::from_raw(found.st_uid)), Some(Gid::from_raw(found.st_gid)))
}

/// Inside a user namespace, an owner that is not one of the caller's ids cannot be named. The copy
/// is then the caller's.
fn unless_foreign(errno: rustix::io::Errno) -> rustix::io::Result<()> {
    if errno == rustix::io::Errno::INVAL { Ok(()) } else { Err(errno) }
}

fn times(found: &Stat) -> fs::Timestamps {
    fs::Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
        last_modification: Timespec {
            tv_sec: found.st_mtime as _,
            tv_nsec: found.st_mtime_nsec as _,
        },
    }
}

/// Gives `copy` the attributes, owner, mode and time of `original`. Those of overlays are not the file's.
fn stamp(original: impl AsFd, copy: impl AsFd) -> io::Result<()> {
    let (mut names, mut value) = ([0; 4096], Vec::new());
    let length = fs::flistxattr(&original, &mut names).unwrap_or_default();
    let is_own = |name: &&[u8]| !name.is_empty() && !name.starts_with(b"user.overlay.");
    for name in names[..length].split(|byte| *byte == 0).filter(is_own) {
        value.resize(64 << 10, 0);
        let length = fs::fgetxattr(&original, name, &mut value[..])?;
        // A label of the system's may not be the user's to set.
        let _ = fs::fsetxattr(&copy, name, &value[..length], XattrFlags::empty());
    }
    let found = fs::fstat(original)?;
    let (uid, gid) = owner(&found);
    let is_owned = fs::fchown(&copy, uid, gid)
        .map(|()| true)
        .or_else(|it| unless_foreign(it).map(|()| false))?;
    let lent = if is_owned { Mode::empty() } else { Mode::SUID | Mode::SGID };
    fs::fchmod(&copy, Mode::from_raw_mode(found.st_mode) - lent)?;
    Ok(fs::futimens(copy, &times(&found))?)
}
