//! Following a path through the host's symbolic links, remembering each one.

use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

use foldhash::{HashMap, HashMapExt};

use crate::{Entry, HostFs};

/// The kernel's own limit on links in one lookup.
const MAX_LINKS: usize = 40;

/// A symbolic link that a lookup went through.
#[derive(Debug, Clone)]
pub(super) struct Link {
    pub(super) at: PathBuf,
    pub(super) target: PathBuf,
}

/// Where a path leads.
#[derive(Debug, Clone)]
pub(super) struct Found {
    pub(super) real: PathBuf,
    /// `None` if nothing is there; `real` is then where it would be created.
    pub(super) entry: Option<Entry>,
    pub(super) links: Vec<Link>,
}

impl Found {
    pub(super) fn is_dir(&self) -> bool {
        self.entry == Some(Entry::Dir)
    }
}

/// Looks paths up, asking the host about each component once.
pub(super) struct Lookup<'fs> {
    pub(super) fs: &'fs dyn HostFs,
    known: HashMap<OsString, Option<Entry>>,
}

impl<'fs> Lookup<'fs> {
    pub(super) fn new(fs: &'fs dyn HostFs) -> Self {
        Self { fs, known: HashMap::with_capacity(128) }
    }

    fn entry(&mut self, path: &Path) -> io::Result<Option<Entry>> {
        use io::ErrorKind::{NotADirectory, NotFound};
        if let Some(entry) = self.known.get(path.as_os_str()) {
            return Ok(entry.clone());
        }
        let entry = match self.fs.entry(path) {
            Ok(entry) => Some(entry),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => None,
            Err(error) => return Err(error),
        };
        self.known.insert(path.as_os_str().to_owned(), entry.clone());
        Ok(entry)
    }

    /// Follows the absolute path `path`.
    pub(super) fn find(&mut self, path: &Path) -> io::Result<Found> {
        let mut found = Found { real: PathBuf::new(), entry: Some(Entry::Dir), links: Vec::new() };
        self.walk(&mut found, path)?;
        Ok(found)
    }

    /// Follows `path` if it leads to something.
    pub(super) fn existing(&mut self, path: &Path) -> Option<Found> {
        self.find(path).ok().filter(|found| found.entry.is_some())
    }

    fn walk(&mut self, found: &mut Found, path: &Path) -> io::Result<()> {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => {
                    found.real.pop();
                    found.entry = found.entry.take().filter(|entry| *entry == Entry::Dir);
                }
                Component::Prefix(_) | Component::RootDir => found.real.push(part),
                Component::Normal(name) => {
                    found.real.push(name);
                    found.entry = if found.is_dir() { self.entry(&found.real)? } else { None };
                    if let Some(Entry::Symlink(target)) = found.entry.clone() {
                        if found.links.len() == MAX_LINKS {
                            return Err(io::Error::other("its symbolic links form a loop"));
                        }
                        found.links.push(Link { at: found.real.clone(), target: target.clone() });
                        found.real.pop();
                        found.entry = Some(Entry::Dir);
                        self.walk(found, &target)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Removes `.` and `..` from an absolute path without looking at any file system.
pub(super) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            _ => normal.push(part),
        }
    }
    normal
}

/// `path` with its leading `from` replaced by `to`.
pub(crate) fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    let rest = path.strip_prefix(from).ok()?;
    Some(if rest.as_os_str().is_empty() { to.to_owned() } else { to.join(rest) })
}
