//! Lasting folders for an engine without mounts. Commands write to them, so they are only reached
//! by descriptor.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, mkdirat, openat, readlinkat, renameat, unlinkat};
use rustix::io::Errno;

use crate::store::key;
use crate::{Store, tree};

const SAFELY: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// What a name in a lasting folder must be before a command starts.
#[derive(Debug, Clone, Copy)]
pub enum Content<'a> {
    /// A folder. A new one starts as a copy of this cache of the host's, if that is small.
    Folder(&'a Path),
    /// A generated file.
    File(&'a [u8]),
    /// A link, unless commands have filled a folder of that name.
    Link(&'a Path),
}

impl Store {
    /// The folder that stands for the tool's folder `path`.
    pub fn own(&self, path: &Path) -> PathBuf {
        self.dir().join(key(path)).with_extension("own")
    }

    /// Makes [`own`](Self::own). If `path` is a cache and nothing more, that may start as a copy.
    pub fn make_own(&self, path: &Path, is_cache: bool) -> io::Result<()> {
        let own = self.own(path);
        if own.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Ok(());
        }
        let _ = fs::remove_file(&own);
        if is_cache && path.is_dir() && tree::is_small(path) {
            return self.add_whole(path, &own, path);
        }
        let _saving = self.begin_change()?;
        self.label(&own, path)?;
        fs::create_dir_all(own)
    }

    /// Puts `content` at `name` below the lasting folder `top`.
    pub fn put(&self, top: &Path, name: &Path, content: Content<'_>) -> io::Result<()> {
        let Some(last) = name.file_name() else { return Ok(()) };
        let parents = name.parent().into_iter().flatten();
        let dir =
            parents.into_iter().try_fold(open_folder(CWD, top.as_os_str())?, |dir, name| {
                open_folder(&dir, name).or_else(|_| {
                    let _ = unlinkat(&dir, name, AtFlags::empty());
                    let _ = mkdirat(&dir, name, Mode::RWXU);
                    open_folder(&dir, name)
                })
            })?;
        if is_in_place(&dir, last, content) {
            return Ok(());
        }
        let (_saving, draft) = self.begin_change()?;
        if is_in_place(&dir, last, content) {
            return Ok(());
        }
        match content {
            Content::Folder(cache) => {
                if tree::is_small(cache) {
                    tree::copy(cache, &draft)
                } else {
                    fs::create_dir(&draft)
                }?;
                let _ = unlinkat(&dir, last, AtFlags::empty());
                // A named home may be on another file system.
                Ok(renameat(CWD, &draft, &dir, last)
                    .or_else(|_| mkdirat(&dir, last, Mode::RWXU))?)
            }
            Content::File(bytes) => replace(&dir, last, |draft| {
                let flags = SAFELY | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
                File::from(openat(&dir, draft, flags, Mode::RUSR | Mode::WUSR)?).write_all(bytes)
            }),
            Content::Link(target) => {
                replace(&dir, last, |draft| Ok(rustix::fs::symlinkat(target, &dir, draft)?))
            }
        }
    }
}

/// The contents of the small file `name` below the lasting folder `top`, if a file is there.
pub fn read_own(top: &Path, name: &Path) -> io::Result<Option<Vec<u8>>> {
    const MOST_BYTES: u64 = 1 << 20;
    let last = name.file_name().unwrap_or_default();
    let open = |folder| Ok(openat(folder, last, SAFELY, Mode::empty())?);
    let is_no_file = |cause: &io::Error| {
        let other_kinds = [Errno::NOENT, Errno::NOTDIR, Errno::LOOP, Errno::NXIO];
        Errno::from_io_error(cause).is_some_and(|errno| other_kinds.contains(&errno))
    };
    let file = match folder_of(top, name).and_then(open) {
        Err(cause) if is_no_file(&cause) => return Ok(None),
        opened => File::from(opened?),
    };
    let (found, mut bytes) = (file.metadata()?, Vec::new());
    if found.len() > MOST_BYTES {
        return Err(io::Error::other(format!("{name:?} is larger than 1 MiB")));
    }
    let read = found.is_file().then(|| file.take(MOST_BYTES).read_to_end(&mut bytes));
    Ok(read.transpose()?.map(|_| bytes))
}

/// Removes that file.
pub fn remove_own(top: &Path, name: &Path) -> io::Result<()> {
    Ok(unlinkat(folder_of(top, name)?, name.file_name().unwrap_or_default(), AtFlags::empty())?)
}

fn folder_of(top: &Path, name: &Path) -> io::Result<OwnedFd> {
    name.parent().into_iter().flatten().try_fold(open_folder(CWD, top.as_os_str())?, open_folder)
}

fn open_folder(dir: impl AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    Ok(openat(dir, name, SAFELY | OFlags::DIRECTORY, Mode::empty())?)
}

fn is_in_place(dir: &OwnedFd, name: &OsStr, content: Content<'_>) -> bool {
    match content {
        Content::Folder(_) => open_folder(dir, name).is_ok(),
        Content::File(bytes) => openat(dir, name, SAFELY, Mode::empty()).is_ok_and(|file| {
            let mut found = Vec::new();
            let read = File::from(file).take(bytes.len() as u64 + 1).read_to_end(&mut found);
            read.is_ok() && found == bytes
        }),
        Content::Link(target) => match readlinkat(dir, name, Vec::new()) {
            Ok(found) => found.as_bytes() == target.as_os_str().as_encoded_bytes(),
            Err(_) => unlinkat(dir, name, AtFlags::REMOVEDIR) == Err(rustix::io::Errno::NOTEMPTY),
        },
    }
}

fn replace(dir: &OwnedFd, name: &OsStr, make: impl Fn(&str) -> io::Result<()>) -> io::Result<()> {
    const DRAFT: &str = ".sbx-new";
    let _ = unlinkat(dir, DRAFT, AtFlags::empty());
    make(DRAFT)?;
    Ok(renameat(dir, DRAFT, dir, name)?)
}
