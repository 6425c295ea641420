//! The host as a `--cow` run sees it: the project with its held changes on top.
//!
//! Guards are mounted on that view, so they must be planned on it too.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use sbx_policy::{Entry, HostFs};

use crate::real_fs::RealFs;

pub(crate) struct HeldView<'a> {
    pub(crate) project: &'a Path,
    pub(crate) upper: PathBuf,
}

impl HeldView<'_> {
    /// The real paths that make up what is seen at `path`, topmost first. Only a folder has two.
    fn sources(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let Ok(inside) = path.strip_prefix(self.project) else { return Ok(vec![path.into()]) };
        let (mut upper, mut lower) = (self.upper.clone(), Some(self.project.to_owned()));
        for name in inside {
            upper.push(name);
            lower = lower.map(|lower| lower.join(name));
            let found = match upper.symlink_metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return lower.map(|_| vec![path.into()]).ok_or(error);
                }
                found => found?,
            };
            if found.file_type().is_char_device() && found.rdev() == 0 {
                return Err(io::ErrorKind::NotFound.into());
            }
            let is_dir = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.is_dir());
            lower = lower.filter(|lower| found.is_dir() && is_dir(lower) && !is_opaque(&upper));
        }
        Ok([upper].into_iter().chain(lower).collect())
    }
}

fn is_opaque(dir: &Path) -> bool {
    let mut value = [0];
    rustix::fs::lgetxattr(dir, "user.overlay.opaque", &mut value).is_ok() && value == *b"y"
}

impl HostFs for HeldView<'_> {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        RealFs.entry(&self.sources(path)?[0])
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<(OsString, bool)>> {
        let sources = self.sources(dir)?;
        let mut entries = BTreeMap::new();
        for source in sources.iter().rev() {
            entries.extend(RealFs.list(source)?);
        }
        if sources[0] != dir {
            entries.retain(|name, _| self.sources(&dir.join(name)).is_ok());
        }
        Ok(entries.into_iter().collect())
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        RealFs.read(&self.sources(path)?[0])
    }
}
