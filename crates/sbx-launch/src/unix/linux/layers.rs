//! Overlays that outlive a run, shared by the runs that use them at the same time.
//!
//! Two mounts of one upper folder corrupt it in silence. So the first run mounts each layer in a
//! *stage*, a user and mount namespace of its own, and later runs join that stage through any run
//! that is still in it. Three locks in the meeting point keep order:
//!
//! - `stage.door`, held exclusively while a run enters or leaves;
//! - `stage.members`, on which each member holds a record lock, which tells others its process id;
//! - `stage.mounted`, shared by every process that keeps the layers mounted, init included.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::fcntl::{AT_FDCWD, F_GETLK, F_SETLK, fcntl};
use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{getegid, geteuid};

use super::mounts::{make_private, mount_overlay, mount_tmpfs};
use super::namespaces::map_ids;
use crate::unix::Step;
use crate::unix::failure::{During, Result};
use crate::unix::spec::{Layer, Store};
use crate::unix::sys::mount::{attach, clone_tree, is_mount_point, open_real};

/// How long the sandbox of a killed run may take to go.
const LAST_GASP: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Stage(Option<Shared>);

struct Shared {
    door: File,
    members: File,
    mounted: File,
    /// The stage's mount namespace, which this process leaves while it starts init.
    namespace: Option<File>,
    /// Removed folders. Their blocks are freed on closing, which is slow enough to be put off.
    removed: Vec<OwnedFd>,
}

impl Stage {
    /// Puts each layer in the place of its lower folder, for this process and its children.
    pub(super) fn enter(layers: &[Layer]) -> Result<Self> {
        if layers.is_empty() {
            return Ok(Self::default());
        }
        let stores = layers.iter().filter_map(|layer| Some((layer, layer.store.as_ref()?)));
        let mut shared = None;
        if let Some((_, store)) = stores.clone().next() {
            let mut locks = Shared::lock(store.meeting_point.as_ref()).during_on(
                Step::Supervise,
                "lock",
                &store.meeting_point,
            )?;
            locks.join_or_found()?;
            for (layer, store) in stores {
                mount_stored(layer, store, &mut locks.removed).during_on(
                    Step::Layer,
                    "overlay",
                    &layer.lower,
                )?;
            }
            locks.namespace =
                Some(File::open("/proc/self/ns/mnt").during(Step::Supervise, "open the stage")?);
            unshare(CloneFlags::CLONE_NEWNS)
                .during(Step::Namespaces, "create a mount namespace")?;
            shared = Some(locks);
        } else {
            found()?;
        }
        make_private().during(Step::Root, "detach from the host's mounts")?;
        for layer in layers {
            cover_lower(layer).during_on(Step::Layer, "overlay", &layer.lower)?;
        }
        Ok(Self(shared))
    }

    /// The lock that init must hold.
    pub(super) fn in_use(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(|shared| shared.mounted.as_fd())
    }

    /// Returns to the stage, where other runs can find this process, and lets them in.
    pub(super) fn open_to_others(&mut self) -> Result<()> {
        let Some(shared) = &mut self.0 else { return Ok(()) };
        let open = |shared: &mut Shared| -> io::Result<()> {
            shared
                .namespace
                .take()
                .map_or(Ok(()), |stage| setns(stage, CloneFlags::CLONE_NEWNS))?;
            fcntl(&shared.members, F_SETLK(&whole_file(libc::F_RDLCK)))?;
            shared.door.unlock().map(|()| shared.removed.clear())
        };
        open(shared).during(Step::Supervise, "share the layers")
    }

    /// Waits until nobody is entering through this process, which must then exit.
    pub(super) fn leave(self) {
        if let Some(shared) = self.0 {
            let _ = shared.door.lock();
            drop((shared.members, shared.mounted));
        }
    }
}

impl Shared {
    fn lock(dir: &Path) -> io::Result<Self> {
        let open = |name| {
            File::options().read(true).write(true).create(true).truncate(false).open(dir.join(name))
        };
        let door = open("stage.door")
            .or_else(|_| fs::create_dir_all(dir).and_then(|()| open("stage.door")))?;
        door.lock()?;
        Ok(Self {
            door,
            members: open("stage.members")?,
            mounted: open("stage.mounted")?,
            namespace: None,
            removed: Vec::new(),
        })
    }

    fn join_or_found(&self) -> Result<()> {
        let give_up = Instant::now() + LAST_GASP;
        loop {
            let mut member = whole_file(libc::F_WRLCK);
            fcntl(&self.members, F_GETLK(&mut member))
                .during(Step::Supervise, "look for other runs")?;
            if i32::from(member.l_type) != libc::F_UNLCK {
                let open = |name| File::open(format!("/proc/{}/ns/{name}", member.l_pid));
                if let (Ok(user), Ok(mounts)) = (open("user"), open("mnt")) {
                    setns(user, CloneFlags::CLONE_NEWUSER)
                        .during(Step::Supervise, "join another run")?;
                    setns(mounts, CloneFlags::CLONE_NEWNS)
                        .during(Step::Supervise, "join another run")?;
                    break;
                }
            } else if self.mounted.try_lock().is_ok() {
                found()?;
                break;
            }
            if Instant::now() > give_up {
                return Err(io::Error::other("a run that cannot be joined is using them"))
                    .during(Step::Supervise, "mount the layers");
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        self.mounted.lock_shared().during(Step::Supervise, "lock the layers")
    }
}

fn whole_file(kind: libc::c_int) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 }
}

/// Moves this process into a new stage.
fn found() -> Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)
        .during(Step::Namespaces, "create namespaces")?;
    map_ids((uid, gid), (uid.as_raw(), gid.as_raw()))
}

fn mount_stored(layer: &Layer, store: &Store, removed: &mut Vec<OwnedFd>) -> io::Result<()> {
    let dir = Path::new(&store.dir);
    let merged = dir.join("merged");
    match is_mount_point(merged.as_os_str()) {
        Ok(true) => return Ok(()),
        Ok(false) => {}
        Err(_) => fs::create_dir_all(&merged)?,
    }
    // `volatile` spares the unmount a sync of the whole disk, and leaves a marker to remove.
    let marker = dir.join("work/work/incompat");
    if marker.exists() {
        // The kernel removes the outermost of these itself.
        let folders = marker.join("volatile");
        removed.extend(folders.ancestors().take(3).flat_map(|it| open_real(it.as_os_str())));
        fs::remove_dir_all(marker)?;
    }
    mount_overlay(&merged, &open_real(&layer.lower)?, &File::open(dir)?.into(), ",volatile")
}

fn cover_lower(layer: &Layer) -> io::Result<()> {
    let lower = Path::new(&layer.lower);
    match &layer.store {
        Some(store) => Ok(attach(
            clone_tree(AT_FDCWD, &Path::new(&store.dir).join("merged"))?,
            AT_FDCWD,
            lower,
        )?),
        None => {
            let original = open_real(&layer.lower)?;
            mount_tmpfs(lower, "mode=0700")?;
            mount_overlay(lower, &original, &open_real(&layer.lower)?, "")
        }
    }
}
