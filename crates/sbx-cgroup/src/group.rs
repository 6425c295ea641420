//! One group directory: making it, emptying it, removing it, and collecting orphans.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant, SystemTime};

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal};
use rustix::process::{geteuid, kill_process, pidfd_open, pidfd_send_signal};

use crate::control;

const PREFIX: &str = "sbx-run-";
/// How long an owner waits for killed members to go. A later run collects what outlasts it.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

/// A group that lives as long as this value.
#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) dir: PathBuf,
    _lock: File,
}

impl Group {
    pub(crate) fn create(parent: &Path) -> Result<Self, String> {
        collect_orphans(parent);
        let fail = |error| control::failure("make a cgroup in", parent, error);
        for _ in 0..100 {
            if let Some(group) = Self::claim(parent.join(unique_name())).map_err(fail)? {
                return Ok(group);
            }
        }
        Err(fail(io::Error::other("another process keeps removing it")))
    }

    /// `None` if a collector took the new directory before it was locked.
    fn claim(dir: PathBuf) -> io::Result<Option<Self>> {
        fs::DirBuilder::new().mode(0o755).create(&dir)?;
        let lock = match File::open(&dir) {
            Err(_) if !dir.exists() => return Ok(None),
            opened => opened?,
        };
        match lock.try_lock() {
            Ok(()) => Ok(dir.exists().then(|| Self { dir, _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        destroy(&self.dir, KILL_TIMEOUT);
    }
}

/// A name that is never used twice. Liveness is told by the lock, not by the pid in it.
pub(crate) fn unique_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!("{PREFIX}{}-{now:x}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

pub(crate) fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|e| e.path())
}

/// The children of `parent` that this crate named.
pub(crate) fn runs(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    children(parent).filter(|dir| {
        dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
    })
}

pub(crate) fn collect_orphans(parent: &Path) {
    // A scope is systemd's to remove, and has no lock.
    for dir in runs(parent).filter(|dir| dir.extension().is_none()) {
        let Ok(lock) = File::open(&dir) else { continue };
        let ours = lock.metadata().is_ok_and(|meta| meta.uid() == geteuid().as_raw());
        if ours && lock.try_lock().is_ok() {
            destroy(&dir, Duration::from_millis(100));
        }
    }
}

/// `dir` and the groups below it, parents first.
fn subtree(dir: &Path) -> Vec<PathBuf> {
    let mut groups = vec![dir.to_owned()];
    let mut next = 0;
    while let Some(group) = groups.get(next) {
        groups.extend(children(group));
        next += 1;
    }
    groups
}

pub(crate) fn members(dir: &Path) -> Vec<Pid> {
    let text = control::read(dir, "cgroup.procs");
    text.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)).collect()
}

/// Sends SIGKILL to every member, and tells whether there were none.
pub(crate) fn kill_once(dir: &Path) -> bool {
    if dir.join("cgroup.kill").exists() && control::write(dir, "cgroup.kill", 1).is_ok() {
        return control::keyed(dir, "cgroup.events", "populated") != Some(1);
    }
    // Stops forks from outrunning the loop, where this hierarchy counts processes.
    if dir.join("pids.current").exists() {
        let _ = control::write(dir, "pids.max", 0);
    }
    let mut empty = true;
    for group in subtree(dir) {
        for batch in members(&group).chunks(128) {
            empty = false;
            // A pid that is still listed after its descriptor was opened has not been reused.
            let pinned: Vec<_> =
                batch.iter().map(|&pid| (pid, pidfd_open(pid, PidfdFlags::empty()))).collect();
            let listed = members(&group);
            for (pid, handle) in pinned.into_iter().filter(|(pid, _)| listed.contains(pid)) {
                let _ = match handle {
                    Ok(handle) => pidfd_send_signal(handle, Signal::KILL),
                    Err(Errno::SRCH) => Ok(()),
                    Err(_) => kill_process(pid, Signal::KILL),
                };
            }
        }
    }
    empty
}

/// Repeats `done` until it holds, for at most `timeout`.
pub(crate) fn retry(timeout: Duration, mut done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > timeout {
            return false;
        }
        std::thread::sleep((start.elapsed() / 4).max(Duration::from_micros(100)));
    }
    true
}

fn destroy(dir: &Path, timeout: Duration) {
    let settled = || !fs::remove_dir(dir).is_err_and(|e| e.kind() == ErrorKind::ResourceBusy);
    retry(timeout, || {
        settled() || {
            kill_once(dir);
            for below in subtree(dir).iter().skip(1).rev() {
                let _ = fs::remove_dir(below);
            }
            settled()
        }
    });
}
