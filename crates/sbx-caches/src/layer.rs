//! Adding a run's writes to a layer, and keeping a layer from hiding what the host has fetched since.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::tree;

const MAX_DEPTH: usize = 200;

pub(crate) struct Merge {
    /// A free name beside the layer, at which each new entry is made before it is moved in.
    pub(crate) draft: PathBuf,
    /// When the run began. What others have added since is not among what it deleted.
    pub(crate) began: SystemTime,
}

/// One folder, in each of the trees.
pub(crate) struct Folder<'a> {
    pub(crate) written: &'a Path,
    pub(crate) layer: &'a Path,
    /// The real folders that the layer covers there.
    pub(crate) below: Vec<PathBuf>,
    /// Whether the run deleted all that it found there.
    pub(crate) is_opaque: bool,
    pub(crate) depth: usize,
}

fn is_whiteout(found: &Metadata) -> bool {
    found.file_type().is_char_device() && found.rdev() == 0
}

fn changed(found: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(found.ctime() as u64, found.ctime_nsec() as u32)
}

fn is_marked_opaque(folder: &Path) -> bool {
    let mut value = [0];
    rustix::fs::lgetxattr(folder, "user.overlay.opaque", &mut value).is_ok() && value == *b"y"
}

fn names(folder: &Path) -> io::Result<BTreeSet<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

impl Merge {
    pub(crate) fn folder(&self, at: &Folder<'_>) -> io::Result<()> {
        if at.depth > MAX_DEPTH {
            return Err(io::Error::other("its folders are nested too deeply"));
        }
        let written = names(at.written)?;
        written.iter().try_for_each(|name| self.entry(at, name))?;
        let covered =
            at.below.iter().map(PathBuf::as_path).chain([at.layer]).filter(|_| at.is_opaque);
        for folder in covered {
            let is_old = |name: &&OsString| {
                folder.join(name).symlink_metadata().is_ok_and(|found| changed(&found) < self.began)
            };
            let found = names(folder).unwrap_or_default();
            found.difference(&written).filter(is_old).try_for_each(|name| delete(at, name))?;
        }
        Ok(())
    }

    fn entry(&self, at: &Folder<'_>, name: &OsString) -> io::Result<()> {
        let (from, to) = (at.written.join(name), at.layer.join(name));
        let found = from.symlink_metadata()?;
        if is_whiteout(&found) {
            return delete(at, name);
        }
        let is_drafted = at.layer.starts_with(&self.draft);
        let kept = (!is_drafted).then(|| to.symlink_metadata().ok()).flatten();
        let is_merged = found.is_dir() && kept.as_ref().is_some_and(Metadata::is_dir);
        let target = if is_drafted || is_merged { &to } else { &self.draft };
        if found.is_dir() {
            tree::allow(&from, &found, 0o500)?;
            if !is_merged {
                fs::create_dir(target)?;
            }
            let is_folder = |path: &PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_dir());
            self.folder(&Folder {
                written: &from,
                layer: target,
                below: at.below.iter().map(|it| it.join(name)).filter(is_folder).collect(),
                is_opaque: at.is_opaque || kept.is_some() && !is_merged || is_marked_opaque(&from),
                depth: at.depth + 1,
            })?;
        } else {
            tree::allow(&from, &found, 0o400)?;
            if !tree::copy_file(&from, &found, target)? {
                return Ok(());
            }
        }
        if *target == to {
            return Ok(());
        }
        if kept.is_some_and(|kept| kept.is_dir() || found.is_dir()) {
            tree::remove(&to)?;
        }
        fs::rename(target, &to)
    }
}

fn delete(at: &Folder<'_>, name: &OsString) -> io::Result<()> {
    let path = at.layer.join(name);
    tree::remove(&path)?;
    #[cfg(target_os = "linux")]
    if at.below.iter().any(|folder| folder.join(name).symlink_metadata().is_ok()) {
        use rustix::fs::{CWD, FileType, Mode, mknodat};
        // Where the file system has no whiteouts, the host's file comes back, which a cache allows.
        let _ = mknodat(CWD, &path, FileType::CharacterDevice, Mode::empty(), 0);
    }
    Ok(())
}

/// Whether a tool seems to have written to `cache` since `time`. Only a few folders are looked at:
/// each tool keeps those for downloads and temporary files near the top.
pub(crate) fn is_written_since(cache: &Path, time: SystemTime) -> bool {
    const FEW: usize = 8;
    let folders = |dir: &Path| {
        let entries = fs::read_dir(dir).into_iter().flatten().flatten().take(FEW + 1);
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.map(|entry| entry.path()).collect::<Vec<_>>()
    };
    let top = folders(cache);
    let second: Vec<_> =
        top.iter().filter(|_| top.len() <= FEW / 2).flat_map(|it| folders(it)).collect();
    let is_newer = |dir: &Path| dir.metadata().is_ok_and(|found| changed(&found) >= time);
    is_newer(cache) || top.iter().chain(&second).any(|dir| is_newer(dir))
}

/// Drops from `layer` each file of which `cache` has a later version, such as a package's index.
pub(crate) fn yield_to(layer: &Path, cache: &Path) {
    tree::walk(layer, |path, kept| {
        let hosts = || cache.join(path.strip_prefix(layer).unwrap_or(path)).symlink_metadata();
        if !kept.is_dir() && hosts().map_or(is_whiteout(kept), |it| changed(&it) > changed(kept)) {
            let _ = fs::remove_file(path);
        }
        true
    });
}
