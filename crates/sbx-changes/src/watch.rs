//! Learning from the kernel that the layer was written to, without looking at it.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::dir::{Dir, READ, unless_gone};
use crate::scan::is_too_deep;

/// How many watches one user of them may have. The user's editor and build tools need some too.
pub(crate) fn allowance() -> usize {
    let most = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches");
    most.ok().and_then(|text| text.trim().parse::<usize>().ok()).unwrap_or_default() / 8
}

pub(crate) fn add(inotify: &OwnedFd, dir: &Dir, events: WatchFlags) -> io::Result<i32> {
    Ok(inotify::add_watch(inotify, format!("/proc/self/fd/{}", dir.as_fd().as_raw_fd()), events)?)
}

#[derive(Debug)]
pub(crate) struct Watch {
    inotify: OwnedFd,
    upper: PathBuf,
    /// Whether every folder is watched.
    is_complete: bool,
}

impl Watch {
    /// `None` if the kernel cannot do it. Here and below, the caller holds the entry's lock.
    pub(crate) fn new(upper: &Path) -> Option<Self> {
        reports_writes_to_layers().then_some(())?;
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let mut watch = Self { inotify, upper: upper.to_owned(), is_complete: false };
        watch.cover();
        Some(watch)
    }

    /// Whether anything may have happened since the last call.
    pub(crate) fn has_events(&mut self) -> bool {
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
        let cover = |root| self.cover_below(&root, Path::new(""), &mut allowance());
        self.is_complete = Dir::open(&self.upper, READ).and_then(cover).is_ok();
    }

    /// A folder is watched before it is listed, so none that is made meanwhile is missed.
    fn cover_below(&self, dir: &Dir, path: &Path, left: &mut usize) -> io::Result<()> {
        *left = left.checked_sub(1).ok_or(io::ErrorKind::QuotaExceeded)?;
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let contents = WatchFlags::ATTRIB | WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
        add(&self.inotify, dir, names | contents)?;
        for name in unless_gone(dir.folders())?.unwrap_or_default() {
            let path = path.join(&name);
            if !is_too_deep(&path, path.iter().count())
                && let Some(below) = unless_gone(dir.child(&name, READ))?
            {
                self.cover_below(&below, &path, left)?;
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
