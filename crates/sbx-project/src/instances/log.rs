//! The end of a detached command's output, in two files that take turns.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const HALF_LOG: usize = 512 << 10;
const NEWER: &str = "log";
const OLDER: &str = "log.old";

pub(super) fn keep_end(output: &mut impl Read, dir: &Path) -> io::Result<()> {
    let path = dir.join(NEWER);
    let (mut log, mut size) = (File::create(&path)?, 0);
    let mut buffer = vec![0; 16 << 10];
    loop {
        let read = output.read(&mut buffer)?;
        if read == 0 {
            return Ok(());
        }
        size += read;
        if size > HALF_LOG {
            fs::rename(&path, dir.join(OLDER))?;
            (log, size) = (File::create(&path)?, read);
        }
        log.write_all(&buffer[..read])?;
    }
}

/// A reader of a log that may still be growing.
pub struct Follower {
    dir: PathBuf,
    /// The file that was last read, which stays open so that it is known again.
    current: Option<File>,
    /// Whether the command has at some time written faster than this was asked.
    pub may_have_missed: bool,
}

impl Follower {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self { dir, current: None, may_have_missed: false }
    }

    /// What has been written since the last call.
    pub fn take_new(&mut self) -> Vec<u8> {
        let inode = |file: &File| file.metadata().map(|found| found.ino()).ok();
        let open = |name: &str| File::open(self.dir.join(name)).ok();
        // If the files change turns in between, both are the same one, and none is skipped.
        let (newer, older) = (open(NEWER), open(OLDER));
        let mut files: Vec<File> = older.into_iter().chain(newer).collect();
        files.dedup_by_key(|file| inode(file));
        if let Some(current) = self.current.take() {
            let known = files.iter().position(|file| inode(file) == inode(&current));
            self.may_have_missed |= known.is_none() && !files.is_empty();
            files.splice(..known.map_or(0, |index| index + 1), [current]);
        }
        let mut new = Vec::new();
        files.iter().for_each(|mut file| _ = file.read_to_end(&mut new));
        self.current = files.pop();
        new
    }
}
