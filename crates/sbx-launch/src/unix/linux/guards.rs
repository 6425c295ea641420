//! Noticing that a guard has gone. The kernel drops a mount when the host replaces the file under
//! it, as an editor's save does, and carries it along when the host renames that file.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::statvfs::{FsFlags, statvfs};

use crate::setup::{Guard, GuardKind};
use crate::unix::failure::{During, Failure, Result, Step};
use crate::unix::message::{Event, ToOwner};
use crate::unix::sys::fds::readable;
use crate::unix::sys::mount::is_mount_point;

/// Closing an inotify instance takes milliseconds, so a run shorter than this never opens one.
const WATCH_NAMES_AFTER: Duration = Duration::from_millis(10);
/// How often to look when the user has no inotify instance left.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_ATTEMPTS_AT_START: u32 = 50;

pub(in crate::unix) struct Watch<'a> {
    guards: &'a [Guard],
    /// Becomes ready when a mount goes.
    mount_table: File,
    /// Becomes ready when a name appears beside a guard.
    names: Option<(Inotify, HashSet<&'a OsStr>)>,
    next_check: Option<Instant>,
    is_restoring: bool,
    attempts: u32,
}

impl<'a> Watch<'a> {
    pub(in crate::unix) fn new(guards: &'a [Guard]) -> Result<Option<Self>> {
        if guards.is_empty() {
            return Ok(None);
        }
        let mount_table =
            File::open("/proc/self/mounts").during(Step::Guards, "watch the mounts")?;
        let next_check = Some(Instant::now() + WATCH_NAMES_AFTER);
        Ok(Some(Self {
            guards,
            mount_table,
            names: None,
            next_check,
            is_restoring: false,
            attempts: 0,
        }))
    }

    pub(in crate::unix) fn descriptors(&self) -> [Option<(BorrowedFd<'_>, PollFlags)>; 2] {
        let names = self.names.as_ref().and_then(|(inotify, _)| readable(inotify));
        [Some((self.mount_table.as_fd(), PollFlags::POLLPRI)), names]
    }

    pub(in crate::unix) fn next_check(&self) -> Option<Instant> {
        self.next_check
    }

    pub(in crate::unix) fn is_restoring(&self) -> bool {
        self.is_restoring
    }

    /// Checks the guards if anything may have happened to them.
    pub(in crate::unix) fn attend(
        &mut self,
        owner: &ToOwner,
        remounted: bool,
        renamed: bool,
    ) -> Result<()> {
        let is_due = self.next_check.is_some_and(|time| time <= Instant::now());
        let is_touched = renamed && self.is_guarded_name_touched();
        if is_due || is_touched {
            self.watch_names();
        }
        if (is_due || is_touched || remounted) && !self.is_restoring {
            self.recheck(owner, true)?;
        }
        Ok(())
    }

    /// Whether all guards are in place. If not, the owner is asked to put them back.
    pub(in crate::unix) fn recheck(&mut self, owner: &ToOwner, has_started: bool) -> Result<bool> {
        let mut down = Vec::new();
        for (index, guard) in self.guards.iter().enumerate() {
            down.extend(
                is_down(guard)
                    .during_on(Step::Guards, "check the guard on", &guard.guest)?
                    .then_some(index),
            );
        }
        self.is_restoring = !down.is_empty();
        let Some(&first) = down.first() else { return Ok(true) };
        self.attempts += u32::from(!has_started);
        if self.attempts > MAX_ATTEMPTS_AT_START {
            let action = format!("guard {:?}", self.guards[first].guest);
            return Err(Failure::new(Step::Guards, action, "it keeps being replaced"));
        }
        let namespace =
            File::open("/proc/self/ns/mnt").during(Step::Guards, "open the mount namespace")?;
        owner.report(&Event::GuardsDown(down), &[namespace.as_fd()])?;
        Ok(false)
    }

    fn is_guarded_name_touched(&self) -> bool {
        let Some((inotify, names)) = &self.names else { return false };
        // An event without a name means that others were lost.
        inotify
            .read_events()
            .unwrap_or_default()
            .iter()
            .any(|event| event.name.as_deref().is_none_or(|name| names.contains(name)))
    }

    /// Watches each guard's folder, which may be a new one. Failing that, looks again shortly.
    fn watch_names(&mut self) {
        let paths = self
            .guards
            .iter()
            .filter(|guard| guard.kind != GuardKind::SealedDevice)
            .map(|guard| Path::new(&guard.guest));
        if self.names.is_none() {
            let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
            self.names = inotify
                .map(|inotify| (inotify, paths.clone().filter_map(Path::file_name).collect()));
        }
        let folders: HashSet<_> = paths.filter_map(Path::parent).collect();
        let events =
            AddWatchFlags::IN_CREATE | AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_ATTRIB;
        let is_watched = self.names.as_ref().is_some_and(|(inotify, _)| {
            folders.into_iter().all(|folder| {
                matches!(inotify.add_watch(folder, events), Ok(_) | Err(Errno::ENOENT))
            })
        });
        self.next_check = (!is_watched).then(|| Instant::now() + POLL_INTERVAL);
    }
}

pub(super) fn is_down(guard: &Guard) -> nix::Result<bool> {
    let is_up = match guard.kind {
        GuardKind::SealedDevice => {
            statvfs(guard.guest.as_os_str()).map(|found| found.flags().contains(FsFlags::ST_RDONLY))
        }
        _ => is_mount_point(&guard.guest),
    };
    match is_up {
        // What init cannot reach, the command cannot either.
        Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => Ok(false),
        is_up => is_up.map(|is_up| !is_up),
    }
}
