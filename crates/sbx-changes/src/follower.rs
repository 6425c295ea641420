//! Noting which of the project's files a live run replaces.
//!
//! A file that is renamed into place leaves no trace of the one before it. If the user then removes
//! theirs, only such a note tells that from a file that the run has added. The thread takes no lock
//! and changes no mode, so it cannot get in the way of the run or of another call.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{PipeReader, PipeWriter, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::fstat;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::retry_on_intr;

use crate::dir::Dir;
use crate::entry::{Entry, REPLACED};
use crate::scan::{Trees, is_too_deep};
use crate::stamp::{Stamp, Time};
use crate::watch;

/// A shorter run pays for no watch, and a busy one has its events read in batches.
const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 25_000_000 };

/// The thread ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Follower {
    _life: PipeWriter,
}

impl Follower {
    pub(crate) fn start(entry: Entry) -> Option<Self> {
        let (life, writer) = std::io::pipe().ok()?;
        let thread = std::thread::Builder::new().name("sbx".into());
        thread.spawn(move || follow(&entry, &life)).ok().map(|_| Self { _life: writer })
    }
}

/// The paths that followers have noted in `entry`.
pub(crate) fn replaced(entry: &Path) -> HashSet<PathBuf> {
    let bytes = std::fs::read(entry.join(REPLACED)).unwrap_or_default();
    bytes.split(|&byte| byte == 0).map(|path| OsStr::from_bytes(path).into()).collect()
}

fn follow(entry: &Entry, life: &PipeReader) -> Option<()> {
    let lives_on = || (!is_ready(&[life.as_fd()], Some(&PAUSE))).then_some(());
    lives_on()?;
    let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
    let mut file = File::options().append(true).create(true).open(entry.dir.join(REPLACED)).ok()?;
    let trees = Trees { upper: entry.trees.upper.canonicalize().ok()?, ..entry.trees.clone() };
    let (since, most, folders) = (entry.since().ok()??, watch::allowance(), HashMap::new());
    let mut shared = Shared { inotify: &inotify, trees, since, most, folders, notes: Vec::new() };
    shared.look_at(Path::new(""));
    loop {
        file.write_all(&std::mem::take(&mut shared.notes)).ok()?;
        lives_on()?;
        is_ready(&[life.as_fd(), inotify.as_fd()], None);
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&inotify, &mut buffer);
        while let Ok(event) = events.next() {
            match shared.folders.get(&event.wd()).zip(event.file_name()) {
                Some((folder, name)) => {
                    shared.look_at(&folder.join(OsStr::from_bytes(name.to_bytes())));
                }
                None if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                    shared.look_at(Path::new(""));
                }
                None => drop(shared.folders.remove(&event.wd())),
            }
        }
    }
}

/// The folders that both the layer and the project have.
struct Shared<'a> {
    inotify: &'a OwnedFd,
    trees: Trees,
    since: Time,
    most: usize,
    folders: HashMap<i32, PathBuf>,
    notes: Vec<u8>,
}

impl Shared<'_> {
    /// Takes in `path`, which the layer has.
    fn look_at(&mut self, path: &Path) -> Option<()> {
        if !self.trees.project.join(path).symlink_metadata().ok()?.is_dir() {
            self.notes.extend([path.as_os_str().as_bytes(), b"\0"].concat());
            return None;
        }
        (self.folders.len() < self.most && !is_too_deep(path, path.iter().count())).then_some(())?;
        let dir = Dir::open_direct(&self.trees.upper.join(path))?;
        let watched = watch::add(self.inotify, &dir, WatchFlags::CREATE | WatchFlags::MOVED_TO);
        self.folders.insert(watched.ok()?, path.to_owned());
        // The kernel's clock for files lags a little.
        let has_new_names = Stamp::new(&fstat(&dir).ok()?).changed.0 >= self.since.0 - 1;
        for name in if has_new_names { dir.names() } else { dir.folders() }.ok()? {
            self.look_at(&path.join(name));
        }
        Some(())
    }
}

fn is_ready(fds: &[BorrowedFd<'_>], most: Option<&Timespec>) -> bool {
    let mut fds: Vec<_> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    retry_on_intr(|| poll(&mut fds, most)) != Ok(0)
}
