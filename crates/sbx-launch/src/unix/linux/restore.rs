//! Putting guards back. Nothing inside a sandbox may mount, so a short-lived process joins its
//! mount namespace from outside, where the command cannot see it.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::process::Stdio;

use nix::errno::Errno;
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::stat::fstat;
use nix::unistd::fchdir;

use super::guards::is_down;
use super::mounts::{create_file, mount_tmpfs, remount_read_only};
use crate::setup::{Guard, GuardKind};
use crate::unix::channel::Channel;
use crate::unix::failure::{During, Failure, Result, Step};
use crate::unix::helper::{Role, Spawner};
use crate::unix::sys::mount::{
    ITSELF, READ_ONLY, attach, clone_exact, clone_tree, open_exact, owner_of, restrict,
};
use crate::unix::sys::{fds, process};

/// Has the guards put back, and waits for that.
pub(in crate::unix) fn request(
    guards: Vec<Guard>,
    namespace: &OwnedFd,
    spawner: &Spawner,
) -> Result<()> {
    let (near, far) = Channel::pair().during(Step::Guards, "open a channel")?;
    let pid = match spawner.forkable() {
        Some(single) => {
            let restorer = move |_| {
                // With the owner's ends of its channels, it would keep the sandbox up past a kill.
                // SAFETY: this is a new process, which exits when this function returns.
                if unsafe { fds::keep_only(&[far.as_fd()]) }.is_ok() {
                    serve(&far);
                }
            };
            single.fork(0, restorer).during(Step::Guards, "start a process")?
        }
        None => spawner.spawn(Role::Restore, far.into(), Stdio::null())?,
    };
    let answer = near.send(&guards, &[namespace.as_fd()]).and_then(|()| near.receive());
    near.hang_up();
    process::wait(Some(pid), 0);
    match answer.during(Step::Guards, "put a guard back")? {
        Some((restored, _)) => restored,
        None => Err(Failure::new(Step::Guards, "put a guard back", "the helper was killed")),
    }
}

pub(in crate::unix) fn serve(owner: &Channel<Result<()>, Vec<Guard>>) {
    if let Ok(Some((guards, mut fds))) = owner.receive()
        && let Some(namespace) = fds.pop()
    {
        let _ = owner.send(&restore_all(&guards, namespace), &[]);
    }
}

fn restore_all(guards: &[Guard], namespace: OwnedFd) -> Result<()> {
    let restorer =
        Restorer::join(namespace).during(Step::Guards, "enter the sandbox to put a guard back")?;
    guards.iter().enumerate().try_for_each(|(index, guard)| match restorer.restore(guard, index) {
        // It is being replaced again, which init will notice.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        restored => restored.during_on(Step::Guards, "put back the guard on", &guard.guest),
    })
}

struct Restorer {
    sandbox: OwnedFd,
    /// A private mount namespace, in which `/proc` holds an unreadable `file` and `dir`.
    blanks: File,
    /// This process's `/proc/self/fd`. The sandbox's `/proc` does not show it.
    descriptors: File,
}

impl Restorer {
    fn join(sandbox: OwnedFd) -> io::Result<Self> {
        setns(owner_of(&sandbox)?, CloneFlags::CLONE_NEWUSER)?;
        unshare(CloneFlags::CLONE_NEWNS)?;
        let blanks = File::open("/proc/self/ns/mnt")?;
        let descriptors = File::open("/proc/self/fd")?;
        mount_tmpfs("/proc", "mode=0700")?;
        create_file("/proc/file", 0)?;
        fs::DirBuilder::new().mode(0o0).create("/proc/dir")?;
        setns(&sandbox, CloneFlags::CLONE_NEWNS)?;
        Ok(Self { sandbox, blanks, descriptors })
    }

    fn restore(&self, guard: &Guard, index: usize) -> io::Result<()> {
        // A guard on a folder above may have settled it.
        if !is_down(guard)? {
            return Ok(());
        }
        let place = open_exact(&guard.guest)?;
        let tree = match &guard.kind {
            GuardKind::SealedDevice => return self.seal(&place, || Ok(())),
            GuardKind::Hidden => {
                let is_dir = fstat(&place)?.st_mode & libc::S_IFMT == libc::S_IFDIR;
                self.stand_in(|| Ok(if is_dir { "/proc/dir" } else { "/proc/file" }.into()))?
            }
            GuardKind::Linked(target) => self.stand_in(|| {
                let link = format!("/proc/{index}");
                symlink(target, &link).map(|()| link)
            })?,
            GuardKind::ReadOnly | GuardKind::Pinned => clone_tree(&place, ITSELF)?,
        };
        let mount = || attach(&tree, &place, ITSELF);
        if guard.kind == GuardKind::Pinned {
            return Ok(mount()?);
        }
        match self.seal(&tree, mount) {
            // Another save has taken the mount away before its remount.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput && is_down(guard)? => {
                Err(io::ErrorKind::NotFound.into())
            }
            sealed => sealed,
        }
    }

    /// Makes `tree` read-only and calls `mount`. Before Linux 5.12 that takes a remount, which only
    /// works afterwards.
    fn seal(&self, tree: &OwnedFd, mount: impl FnOnce() -> nix::Result<()>) -> io::Result<()> {
        match restrict(tree, ITSELF, READ_ONLY, true) {
            Err(Errno::ENOSYS) => {
                mount()?;
                fchdir(&self.descriptors)?;
                Ok(remount_read_only(tree.as_raw_fd().to_string().as_str())?)
            }
            restricted => Ok(restricted.and_then(|()| mount())?),
        }
    }

    /// A mount of what `make` names among the blanks.
    fn stand_in(&self, make: impl FnOnce() -> io::Result<String>) -> io::Result<OwnedFd> {
        setns(&self.blanks, CloneFlags::CLONE_NEWNS)?;
        let tree = make().and_then(|path| Ok(clone_exact(&path)?));
        setns(&self.sandbox, CloneFlags::CLONE_NEWNS)?;
        tree
    }
}
