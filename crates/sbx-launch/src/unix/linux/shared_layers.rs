//! One mount of each stored layer, for all the runs that use it at the same time.
//!
//! Two mounts of one upper folder corrupt it in silence. So the first run makes a user and mount
//! namespace in which each layer is mounted, and later runs join it through any run that is still
//! in it. Three lock files keep order:
//!
//! - `entry`, held exclusively while a run joins, mounts or leaves;
//! - `members`, on which each member holds a record lock, which tells others its process id;
//! - `mounted`, shared by every process that keeps the layers mounted, init included.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::fcntl::{F_GETLK, F_SETLK, fcntl};
use nix::sched::{CloneFlags, setns, unshare};

use super::{layers, namespaces};
use crate::setup::{Layer, SubordinateIds};
use crate::unix::failure::{During, Result, Step};

/// How long the sandbox of a killed run may take to go.
const TEARDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// The names of the lock files. Runs of every version must agree on them.
const ENTRY: &str = "stage.door";
const MEMBERS: &str = "stage.members";
const MOUNTED: &str = "stage.mounted";

/// This process's membership. It must exit once it has left, or has met an error.
pub(super) struct Membership {
    entry: File,
    members: File,
    mounted: File,
}

impl Membership {
    /// Moves this process into the namespaces of the runs that lock `dir`, or into new ones with `ids`.
    pub(super) fn join(dir: &Path, ids: Option<&SubordinateIds>) -> Result<Self> {
        let joined = Self::lock(dir).during_on(Step::Supervise, "lock", dir)?;
        joined.enter_namespaces(ids)?;
        fcntl(&joined.members, F_SETLK(&whole_file(libc::F_RDLCK)))
            .during(Step::Supervise, "share the layers")?;
        Ok(joined)
    }

    /// The lock that init must hold.
    pub(super) fn in_use(&self) -> BorrowedFd<'_> {
        self.mounted.as_fd()
    }

    /// Mounts those of `layers` that are not yet, does `work` in a copy of the mount namespace that
    /// no other run sees, and then lets others join.
    pub(super) fn mount<T>(&self, layers: &[Layer], work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _freed_once_others_may_join = layers::mount_stored(layers)?;
        let shared = File::open("/proc/self/ns/mnt").during(Step::Supervise, "share the layers")?;
        unshare(CloneFlags::CLONE_NEWNS).during(Step::Namespaces, "create a mount namespace")?;
        let done = work()?;
        setns(shared, CloneFlags::CLONE_NEWNS).during(Step::Supervise, "share the layers")?;
        let _ = self.entry.unlock();
        Ok(done)
    }

    /// Waits until nobody is entering through this process.
    pub(super) fn leave(self) {
        let _ = self.entry.lock();
        drop((self.members, self.mounted));
    }

    fn lock(dir: &Path) -> io::Result<Self> {
        let open = |name| {
            File::options().read(true).write(true).create(true).truncate(false).open(dir.join(name))
        };
        let entry = open(ENTRY).or_else(|_| fs::create_dir_all(dir).and_then(|()| open(ENTRY)))?;
        entry.lock()?;
        Ok(Self { entry, members: open(MEMBERS)?, mounted: open(MOUNTED)? })
    }

    fn enter_namespaces(&self, ids: Option<&SubordinateIds>) -> Result<()> {
        let give_up = Instant::now() + TEARDOWN_TIMEOUT;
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
                namespaces::enter_own(ids)?;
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
