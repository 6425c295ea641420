//! `--disk`. An ordinary user can set no quota, so the owner measures while the sandbox is up.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use sbx_launch::unix::{Link, Request, ToInit};
use sbx_policy::{Error, Guarantee, Level, MountKind, Plan};

use crate::lock::lock;
use crate::os_error;

/// How often the disk's free space is looked at, which costs one call.
const TICK: Duration = Duration::from_millis(20);
/// Others may free space meanwhile, so the folders are also measured after this many times as long
/// as that took.
const REST: u32 = 20;
/// On an overlay, deleting takes a little space first.
const ROOM_TO_DELETE: u64 = 256 << 10;

pub(super) struct DiskLimit {
    folders: Vec<PathBuf>,
    limit: u64,
    init: ToInit,
    state: Mutex<State>,
}

struct State {
    used: u64,
    /// The limit, or while that is passed, a little more than the least that has been used since.
    ceiling: u64,
    /// The first folder that could not be read.
    unmeasured: Option<PathBuf>,
    /// The disk's free space when that was measured.
    free: u64,
    due: Instant,
    overruns: u64,
}

impl DiskLimit {
    /// Watches for as long as the result lives. `None` if there is no limit to keep.
    pub(super) fn watch(plan: &Plan, link: &Link) -> Result<Option<Arc<Self>>, Error> {
        let rating = plan.enforcement().get(Guarantee::Disk);
        let is_kept = rating.is_some_and(|rating| rating.level() > Level::None);
        let Some(limit) = plan.policy().limits().disk.filter(|_| is_kept) else { return Ok(None) };
        let failed = |cause| os_error("watch the disk", cause);
        let state = Mutex::new(State {
            used: 0,
            ceiling: u64::MAX,
            unmeasured: None,
            free: 0,
            due: Instant::now(),
            overruns: 0,
        });
        let init = link.sender().map_err(failed)?;
        let disk = Arc::new(Self { folders: folders(plan), limit, init, state });
        disk.measure();
        let watched = Arc::downgrade(&disk);
        let watch = move || while Self::tick(&watched).is_some() {};
        std::thread::Builder::new().name("sbx".into()).spawn(watch).map_err(failed)?;
        Ok(Some(disk))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// How often the limit has been passed.
    pub(super) fn overruns(&self) -> u64 {
        self.state().overruns
    }

    pub(super) fn warning(&self) -> Option<String> {
        let folder = self.state().unmeasured.clone()?;
        Some(format!("--disk does not count what is in {folder:?}, which you cannot read"))
    }

    /// Kills the commands if the folders are past the limit and have grown. A command that only
    /// reads or deletes can thus always run.
    pub(super) fn measure(&self) {
        let mut state = self.state();
        let (began, free) = (Instant::now(), self.free());
        let used = usage(&self.folders, &mut state.unmeasured);
        let ceiling = if used > self.limit { used + ROOM_TO_DELETE } else { self.limit };
        if used > state.ceiling {
            (state.overruns, state.ceiling) = (state.overruns + 1, ceiling);
            let _ = self.init.send(&Request::Kill, &[]);
        }
        state.ceiling = state.ceiling.min(ceiling);
        (state.used, state.free) = (used, free);
        state.due = Instant::now() + (began.elapsed() * REST).max(10 * TICK);
    }

    fn tick(watched: &Weak<Self>) -> Option<()> {
        std::thread::sleep(TICK);
        let (disk, now) = (watched.upgrade()?, Instant::now());
        let State { used, free, due, .. } = *disk.state();
        if now >= due || free.saturating_sub(disk.free()) > disk.limit.saturating_sub(used) {
            disk.measure();
        }
        Some(())
    }

    #[allow(clippy::useless_conversion, reason = "the fields' types differ between systems")]
    fn free(&self) -> u64 {
        let found = self.folders.first().and_then(|it| nix::sys::statvfs::statvfs(it).ok());
        found.map_or(0, |it| u64::from(it.blocks_free()) * u64::from(it.fragment_size()))
    }
}

/// What a workspace or a held layer keeps. Frozen layers are shared, and no run adds to them.
fn folders(plan: &Plan) -> Vec<PathBuf> {
    let policy = plan.policy();
    let stores = plan.layers().iter().filter_map(|layer| layer.store.as_ref());
    let mut folders = Vec::from_iter(stores.map(|store| store.join("upper")));
    if policy.is_workspace() {
        folders.push(plan.project().to_owned());
        folders.extend(plan.root().filter(|_| !policy.is_overlaid()).map(PathBuf::from));
        if let Some(MountKind::Bind { source, .. }) =
            plan.mount_at("/tmp".as_ref()).map(|it| &it.kind)
        {
            folders.push(source.clone());
        }
    }
    folders
}

/// The space that `folders` take. An empty file counts too, since it uses up an inode.
fn usage(folders: &[PathBuf], unmeasured: &mut Option<PathBuf>) -> u64 {
    let (mut blocks, mut linked, mut pending) = (0, HashSet::new(), folders.to_vec());
    while let Some(folder) = pending.pop() {
        let entries = fs::read_dir(&folder);
        if entries.as_ref().is_err_and(|cause| cause.kind() != std::io::ErrorKind::NotFound) {
            unmeasured.get_or_insert(folder);
        }
        for entry in entries.into_iter().flatten().flatten() {
            let found = entry.metadata();
            if found.as_ref().is_err_and(|cause| cause.kind() != std::io::ErrorKind::NotFound) {
                unmeasured.get_or_insert_with(|| entry.path());
            }
            let Ok(found) = found else { continue };
            if found.is_dir() {
                pending.push(entry.path());
            } else if found.nlink() > 1 && !linked.insert((found.dev(), found.ino())) {
                continue;
            }
            blocks += found.blocks().max(1);
        }
    }
    blocks * 512
}
