//! Looking at what is in a protected path, on the host or in its copy.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use sbx_protected::Rule;

use super::blobs::Blobs;
use super::item::Item;
use super::record::Seen;
use crate::content;
use crate::dir::{Dir, READ};
use crate::stamp::Stamp;

/// The name of a file until it is whole.
pub(super) const DRAFT: &str = ".sbx-new";

/// Every start looks at each entry, and a file is read whole.
const MAX_ENTRIES: usize = 2_000;
const MAX_DEPTH: usize = 32;
const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_TOTAL_BYTES: u64 = 64 << 20;

/// A tree that holds an item: the host's, or a copy. Files are always named by their host paths.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    /// The real folder from which no link is followed.
    pub(super) root: &'a Path,
    /// The host path that `root` stands for.
    base: &'a Path,
}

/// What is in an item.
#[derive(Default)]
pub(super) struct Listing {
    pub(super) files: BTreeMap<PathBuf, Stamp>,
    pub(super) folders: Vec<PathBuf>,
    /// Git's samples among the hooks, which are not looked at.
    pub(super) samples: Vec<PathBuf>,
    entries: usize,
    bytes: u64,
}

impl<'a> Place<'a> {
    pub(super) fn host(root: &'a Path) -> Self {
        Self { root, base: root }
    }

    pub(super) fn copy(item: &'a Item) -> Option<Self> {
        let base = if item.is_linked() { item.path.parent()? } else { &item.path };
        Some(Self { root: item.copy.as_deref()?, base })
    }

    pub(super) fn relative<'f>(&self, file: &'f Path) -> io::Result<&'f Path> {
        file.strip_prefix(self.base).map_err(io::Error::other)
    }

    /// Fails for what cannot be kept: too much, or anything but files, folders and links.
    pub(super) fn list(&self, item: &Item, is_exposed: bool) -> io::Result<Listing> {
        let (mut listing, relative) = (Listing::default(), self.relative(&item.path)?);
        // Most protected paths do not exist, which one call shows.
        let whole = rustix::fs::lstat(self.root.join(relative));
        match whole.map(|stat| Stamp::new(&stat)) {
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(listing),
            Ok(stamp) if !stamp.is_dir() && !is_exposed => {
                return listing.add(item.path.to_path_buf(), stamp).map(|()| listing);
            }
            Ok(stamp)
                if stamp.permissions() & READ == READ && item.origin.rule != Rule::Pointer =>
            {
                if let Some(dir) = Dir::open_direct(&self.root.join(relative)) {
                    return listing.descend(&dir, &item.path, item, MAX_DEPTH).map(|()| listing);
                }
            }
            _ => {}
        }
        let (mut dir, mut path) = (Dir::open(self.root, READ)?, self.base.to_owned());
        for name in relative {
            path.push(name);
            match dir.stamp(name)? {
                // A `.git` folder is no pointer, and has items of its own.
                Some(_) if item.origin.rule == Rule::Pointer && path == *item.path => {
                    let file = dir.stamp(name)?.filter(|stamp| !stamp.is_dir());
                    return file.map_or(Ok(()), |it| listing.add(path, it)).map(|()| listing);
                }
                Some(stamp) if stamp.is_dir() => dir = dir.child(name, READ)?,
                Some(stamp) if stamp.is_link() || path == *item.path => {
                    return listing.add(path, stamp).map(|()| listing);
                }
                _ => return Ok(listing),
            }
        }
        listing.descend(&dir, &path, item, MAX_DEPTH).map(|()| listing)
    }

    /// The contents of `file`, and how it looked just before they were read.
    pub(super) fn read(&self, file: &Path) -> io::Result<(Vec<u8>, Stamp)> {
        let (dir, name) = Dir::holding(self.root, self.relative(file)?, READ)?;
        let stamp = dir.stamp(name)?.ok_or(Errno::NOENT)?;
        let bytes = match stamp.is_link() {
            true => dir.link(name)?.into_encoded_bytes(),
            false => content::read(&dir.file(name)?, MAX_FILE_BYTES)?.ok_or(Errno::FBIG)?,
        };
        Ok((bytes, stamp))
    }

    /// What `file` now is, if its `stamp` is this. One that still looks as `before` is not read.
    pub(super) fn see(
        &self,
        file: &Path,
        stamp: Option<Stamp>,
        before: Option<&Seen>,
        blobs: &Blobs,
    ) -> io::Result<Option<Seen>> {
        let Some(stamp) = stamp else { return Ok(None) };
        if let Some(before) = before.filter(|seen| seen.is_settled && seen.stamp == stamp) {
            return Ok(Some(before.clone()));
        }
        match self.read(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => {
                let (bytes, stamp) = read?;
                let mode = stamp.kind().as_raw_mode() | (stamp.permissions() & 0o777);
                Ok(Some(Seen::now(blobs.put(&bytes, mode)?, stamp)))
            }
        }
    }
}

impl Listing {
    fn add(&mut self, path: PathBuf, stamp: Stamp) -> io::Result<()> {
        self.bytes += stamp.size;
        if stamp.size > MAX_FILE_BYTES || self.bytes > MAX_TOTAL_BYTES {
            return Err(io::Error::other("it is too large"));
        }
        if !stamp.is_file() && !stamp.is_link() {
            return Err(io::Error::other("it holds a pipe, socket or device"));
        }
        self.files.insert(path, stamp);
        Ok(())
    }

    fn descend(&mut self, dir: &Dir, path: &Path, item: &Item, depth: usize) -> io::Result<()> {
        let names = dir.names()?;
        self.entries += names.len();
        if self.entries > MAX_ENTRIES || depth == 0 {
            return Err(io::Error::other("it holds too many files"));
        }
        for name in names {
            let path = path.join(&name);
            if item.is_sample(&path) {
                self.samples.push(path);
                continue;
            }
            match dir.stamp(&name)?.filter(|_| item.covers(&path)) {
                // A killed sbx has left it, since a live one holds the lock while it writes.
                Some(stamp) if name == DRAFT && !stamp.is_dir() && dir.unlink(&name).is_ok() => {}
                Some(stamp) if stamp.is_dir() => {
                    self.descend(&dir.child(&name, READ)?, &path, item, depth - 1)?;
                    self.folders.push(path);
                }
                Some(stamp) => self.add(path, stamp)?,
                None => {}
            }
        }
        Ok(())
    }
}
