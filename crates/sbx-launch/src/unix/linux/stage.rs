//! Where the runs that use stored layers at the same time share one mount of them.
//!
//! Two mounts of one upper folder corrupt it in silence. So the first run founds a *stage*, a user
//! and mount namespace in which each layer is mounted, and later runs join it through any run that
//! is still in it. Three locks in the meeting point keep order:
//!
//! - `stage.door`, held exclusively while a run enters, mounts or leaves;
//! - `stage.members`, on which each member holds a record lock, which tells others its process id;
//! - `stage.mounted`, shared by every process that keeps the layers mounted, init included.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::fcntl::{F_GETLK, F_SETLK, fcntl};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{Signal, kill};

use super::namespaces::{self, Briefing, Init};
use super::{cores, layers, mounts};
use crate::unix::entry::await_setup;
use crate::unix::failure::{During, Result};
use crate::unix::spec::{Layer, Setup};
use crate::unix::sys::process::{self, SingleThreaded};
use crate::unix::{Channel, Step};

/// How long the sandbox of a killed run may take to go.
const LAST_GASP: Duration = Duration::from_secs(10);

/// Runs `init` on the stage that meets at `dir`, to its end. It begins before the layers are
/// mounted, and without `known` before the owner has said which they are.
pub(super) fn run_init(
    init: Init<'_>,
    dir: &Path,
    known: Option<&Setup>,
    single: SingleThreaded,
) -> Result<()> {
    let stage = Stage::enter(dir)?;
    let brief = |pid, to_init: &Channel| {
        let setup = known.cloned().map_or_else(|| await_setup(init.channel), Ok)?;
        let _ = cores::pass_on(pid);
        stage.mount(&setup.layers, || {
            // If init has failed, it has told the owner.
            let _ = to_init.send(&setup, &[]).and_then(|()| to_init.receive::<()>());
            Ok(())
        })
    };
    let run = || {
        let (near, far) = Channel::pair().during(Step::Supervise, "open a channel")?;
        let pid = init.spawn(Briefing::FromStage(&far, &stage), single)?;
        drop(far);
        let briefed = brief(pid, &near);
        if briefed.is_err() {
            let _ = kill(pid, Signal::SIGKILL);
        }
        process::wait(Some(pid), 0);
        briefed
    };
    let ran = run();
    stage.leave();
    ran
}

/// This process's membership. It must exit once it has left, or has met an error.
pub(super) struct Stage {
    door: File,
    members: File,
    mounted: File,
}

impl Stage {
    /// Moves this process into the stage that meets at `dir`, or into a new one.
    pub(super) fn enter(dir: &Path) -> Result<Self> {
        let stage = Self::lock(dir).during_on(Step::Supervise, "lock", dir)?;
        stage.join_or_found()?;
        // So that a layer reaches an init that began before it was mounted.
        mounts::make_shared().during(Step::Root, "share the stage's mounts")?;
        fcntl(&stage.members, F_SETLK(&whole_file(libc::F_RDLCK)))
            .map_err(io::Error::from)
            .and_then(|_| stage.door.unlock())
            .during(Step::Supervise, "share the layers")?;
        Ok(stage)
    }

    /// The lock that init must hold.
    pub(super) fn in_use(&self) -> BorrowedFd<'_> {
        self.mounted.as_fd()
    }

    /// Mounts those of `layers` that are not yet, and does `work` before another run may.
    fn mount<T>(&self, layers: &[Layer], work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.door.lock().during(Step::Supervise, "lock the layers")?;
        let _freed_once_others_may_enter = layers::mount_stored(layers)?;
        let done = work()?;
        let _ = self.door.unlock();
        Ok(done)
    }

    /// As [`mount`](Self::mount), with `work` done in a copy of the stage that no other run sees.
    pub(super) fn mount_aside<T>(
        &self,
        layers: &[Layer],
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.mount(layers, || {
            let stage =
                File::open("/proc/self/ns/mnt").during(Step::Supervise, "open the stage")?;
            unshare(CloneFlags::CLONE_NEWNS)
                .during(Step::Namespaces, "create a mount namespace")?;
            let done = work()?;
            setns(stage, CloneFlags::CLONE_NEWNS).during(Step::Supervise, "share the layers")?;
            Ok(done)
        })
    }

    /// Waits until nobody is entering through this process.
    pub(super) fn leave(self) {
        let _ = self.door.lock();
        drop((self.members, self.mounted));
    }

    fn lock(dir: &Path) -> io::Result<Self> {
        let open = |name| {
            File::options().read(true).write(true).create(true).truncate(false).open(dir.join(name))
        };
        let door = open("stage.door")
            .or_else(|_| fs::create_dir_all(dir).and_then(|()| open("stage.door")))?;
        door.lock()?;
        Ok(Self { door, members: open("stage.members")?, mounted: open("stage.mounted")? })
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
                namespaces::enter_own()?;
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
