//! Learning from the kernel that the layer was written to, without looking at it.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::dir::{Dir, READ, unless_gone};
use crate::scan::{Trees, is_too_deep};

/// The user's editor and build tools need watches too.
const SHARE_OF_WATCHES: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Interest {
    /// Any write.
    Writes,
    /// New names in folders that the project has too.
    SharedNames,
}

#[derive(Debug)]
pub(crate) struct Watch {
    inotify: OwnedFd,
    trees: Trees,
    interest: Interest,
    /// Whether every folder of interest is watched.
    is_complete: bool,
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}

impl Watch {
    /// `None` if the kernel cannot do it. Here and below, the caller holds the entry's lock.
    pub(crate) fn new(trees: &Trees, interest: Interest) -> Option<Self> {
        (interest != Interest::Writes || reports_writes_to_layers()).then_some(())?;
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let mut watch = Self { inotify, trees: trees.clone(), interest, is_complete: false };
        watch.cover();
        Some(watch)
    }

    /// Whether anything may have happened since the last call.
    pub(crate) fn has_stirred(&mut self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut all = ReadFlags::empty();
        while let Ok(event) = events.next() {
            all |= event.events();
        }
        let was_complete = self.is_complete;
        if all.intersects(ReadFlags::ISDIR | ReadFlags::QUEUE_OVERFLOW) {
            self.cover();
        }
        !all.is_empty() || !was_complete
    }

    fn cover(&mut self) {
        let most = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches");
        let most = most.ok().and_then(|text| text.trim().parse::<usize>().ok());
        let mut left = most.unwrap_or_default() / SHARE_OF_WATCHES;
        let root = Dir::open(&self.trees.upper, READ);
        self.is_complete = root.and_then(|dir| self.add(&dir, "".as_ref(), 1, &mut left)).is_ok();
    }

    /// A folder is watched before it is listed, so none that is made meanwhile is missed.
    fn add(&self, dir: &Dir, path: &Path, depth: usize, left: &mut usize) -> io::Result<()> {
        *left = left.checked_sub(1).ok_or(io::ErrorKind::QuotaExceeded)?;
        let mut events = WatchFlags::CREATE | WatchFlags::MOVED_TO;
        if self.interest == Interest::Writes {
            events |= WatchFlags::DELETE | WatchFlags::MOVED_FROM | WatchFlags::ATTRIB;
            events |= WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
        }
        let by_descriptor = format!("/proc/self/fd/{}", dir.as_fd().as_raw_fd());
        inotify::add_watch(&self.inotify, by_descriptor, events)?;
        for name in unless_gone(dir.folders())?.unwrap_or_default() {
            let path = path.join(&name);
            let is_shared =
                || self.trees.project.join(&path).symlink_metadata().is_ok_and(|it| it.is_dir());
            if !is_too_deep(&path, depth)
                && (self.interest == Interest::Writes || is_shared())
                && let Some(below) = unless_gone(dir.child(&name, READ))?
            {
                self.add(&below, &path, depth + 1, left)?;
            }
        }
        Ok(())
    }
}

/// Before Linux 6.5, an overlay opened the files of its layers with notifications off.
fn reports_writes_to_layers() -> bool {
    let names = rustix::system::uname();
    let release = names.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
    numbers.next().zip(numbers.next()) >= Some((6, 5))
}
