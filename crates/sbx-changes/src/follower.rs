//! Recording what the project holds at a name as soon as a live run takes that name over.
//!
//! A file that is renamed into place leaves no trace of the one that it replaced. If the user then
//! removes theirs, only a record from before tells that from a file that the run has added.

use std::io::{PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use crate::entry::Entry;
use crate::scope::Scope;
use crate::watch::{Interest, Watch};

/// A shorter run pays for no watch.
const LEAST_PAUSE: Duration = Duration::from_millis(25);
/// A pause is this many times the work before it, so that a busy run loses little of a core.
const PAUSE_FACTOR: u32 = 20;

/// The thread ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Follower {
    _life: PipeWriter,
}

impl Follower {
    /// Without one, the record is made when the run ends.
    pub(crate) fn start(entry: Entry) -> Option<Self> {
        let (life, writer) = std::io::pipe().ok()?;
        let thread = std::thread::Builder::new().name("sbx".into());
        thread.spawn(move || follow(&entry, &life)).ok().map(|_| Self { _life: writer })
    }
}

fn follow(entry: &Entry, life: &PipeReader) -> Option<()> {
    let lives_for = |pause: Duration| (!wait(&[life.as_fd()], Some(pause))).then_some(());
    let (mut watch, mut pause) = (None::<Watch>, LEAST_PAUSE);
    loop {
        lives_for(pause)?;
        if let Some(watch) = &watch {
            wait(&[life.as_fd(), watch.as_fd()], None);
        }
        let _lock = entry.lock().ok()?;
        lives_for(Duration::ZERO)?;
        let began = Instant::now();
        match &mut watch {
            Some(watch) => _ = watch.has_stirred(),
            None => watch = Some(Watch::new(&entry.trees, Interest::SharedNames)?),
        }
        // The end of the run meets the same error, and reports it.
        let _ = entry.rescan(&Scope::default());
        pause = LEAST_PAUSE.max(began.elapsed() * PAUSE_FACTOR);
    }
}

/// Whether one of `fds` became ready.
fn wait(fds: &[BorrowedFd<'_>], most: Option<Duration>) -> bool {
    let mut fds: Vec<_> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let most = most.and_then(|most| Timespec::try_from(most).ok());
    retry_on_intr(|| poll(&mut fds, most.as_ref())) != Ok(0)
}
