//! The host's files, for the planner.

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use sbx_policy::{Entry, HostFs};

pub(crate) struct RealFs;

impl HostFs for RealFs {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        let kind = path.symlink_metadata()?.file_type();
        #[cfg(unix)]
        {
            use std::os::unix::fs::FileTypeExt;
            if kind.is_socket() {
                return Ok(Entry::Socket);
            } else if kind.is_char_device() || kind.is_block_device() {
                return Ok(Entry::Device);
            }
        }
        Ok(match kind {
            _ if kind.is_symlink() => Entry::Symlink(fs::read_link(path)?),
            _ if kind.is_dir() => Entry::Dir,
            _ => Entry::File,
        })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<(OsString, bool)>> {
        let describe = |entry: fs::DirEntry| {
            (entry.file_name(), entry.file_type().is_ok_and(|kind| kind.is_dir()))
        };
        fs::read_dir(dir)?.map(|entry| entry.map(describe)).collect()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }
}
