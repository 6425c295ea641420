//! Putting guards back. Nothing inside a sandbox may mount, so a short-lived process joins its
//! mount namespace from outside, where the command cannot see it.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::process::Stdio;

use nix::fcntl::AT_FDCWD;
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::stat::fstat;

use super::guards::is_down;
use super::mounts::{create_file, mount_tmpfs};
use crate::unix::entry::{Role, report};
use crate::unix::failure::{During, Result};
use crate::unix::spec::{Guard, GuardKind};
use crate::unix::sys::mount::{
    ITSELF, READ_ONLY, attach, clone_tree, open_exact, owner_of, restrict,
};
use crate::unix::sys::process;
use crate::unix::{Channel, Event, Failure, Spawner, Step};

/// Has the guards put back, and waits for that.
pub(in crate::unix) fn request(
    guards: &[&Guard],
    namespace: &OwnedFd,
    spawner: &Spawner,
) -> Result<()> {
    let (near, far) = Channel::pair().during(Step::Guards, "open a channel")?;
    let pid = match spawner.forkable() {
        Some(single) => single
            .fork(0, move |_| report(&far, || serve(&far)))
            .during(Step::Guards, "start a process")?,
        None => spawner.spawn(Role::Mend, far, Stdio::null())?,
    };
    let answer = near.send(&guards, &[namespace.as_fd()]).and_then(|()| near.receive());
    near.hang_up();
    process::wait(Some(pid), 0);
    match answer.during(Step::Guards, "put a guard back")? {
        Some((Event::Ready, _)) => Ok(()),
        Some((Event::Failed(failure), _)) => Err(failure),
        _ => Err(Failure::new(Step::Guards, "put a guard back", "the helper was killed")),
    }
}

pub(in crate::unix) fn serve(channel: &Channel) -> Result<()> {
    let received = channel.receive::<Vec<Guard>>().during(Step::Guards, "read the request")?;
    let Some((guards, Some(namespace))) = received.map(|(guards, mut fds)| (guards, fds.pop()))
    else {
        return Ok(());
    };
    let mender =
        Mender::join(namespace).during(Step::Guards, "enter the sandbox to put a guard back")?;
    for guard in &guards {
        match mender.mend(guard) {
            // It is being replaced again, which init will notice.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            mended => mended.during_on(Step::Guards, "put back the guard on", &guard.guest)?,
        }
    }
    channel.send(&Event::Ready, &[]).during(Step::Guards, "report")
}

struct Mender {
    sandbox: OwnedFd,
    /// A private mount namespace, in which `/proc` holds an unreadable `file` and `dir`.
    workshop: File,
}

impl Mender {
    fn join(sandbox: OwnedFd) -> io::Result<Self> {
        setns(owner_of(&sandbox)?, CloneFlags::CLONE_NEWUSER)?;
        unshare(CloneFlags::CLONE_NEWNS)?;
        let workshop = File::open("/proc/self/ns/mnt")?;
        mount_tmpfs("/proc", "mode=0700")?;
        create_file("/proc/file", 0)?;
        fs::DirBuilder::new().mode(0o0).create("/proc/dir")?;
        setns(&sandbox, CloneFlags::CLONE_NEWNS)?;
        Ok(Self { sandbox, workshop })
    }

    fn mend(&self, guard: &Guard) -> io::Result<()> {
        // A guard on a folder above may have settled it.
        if !is_down(guard)? {
            return Ok(());
        }
        let place = open_exact(&guard.guest)?;
        let tree = match guard.kind {
            GuardKind::SealedDevice => return Ok(restrict(&place, ITSELF, READ_ONLY, true)?),
            GuardKind::Hidden => {
                self.blank(fstat(&place)?.st_mode & libc::S_IFMT == libc::S_IFDIR)?
            }
            GuardKind::ReadOnly | GuardKind::Pinned => clone_tree(&place, ITSELF)?,
        };
        if guard.kind != GuardKind::Pinned {
            restrict(&tree, ITSELF, READ_ONLY, true)?;
        }
        Ok(attach(&tree, &place, ITSELF)?)
    }

    fn blank(&self, is_dir: bool) -> io::Result<OwnedFd> {
        setns(&self.workshop, CloneFlags::CLONE_NEWNS)?;
        let tree = clone_tree(AT_FDCWD, if is_dir { "/proc/dir" } else { "/proc/file" });
        setns(&self.sandbox, CloneFlags::CLONE_NEWNS)?;
        Ok(tree?)
    }
}
