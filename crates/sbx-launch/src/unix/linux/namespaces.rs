//! The native engine's init: one `clone`, then one linear list of steps.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{Gid, Pid, Uid, getegid, geteuid, sethostname};

use super::guards::Watch;
use super::{mounts, privileges, seccomp};
use crate::unix::entry::{detach, report};
use crate::unix::failure::{During, Result};
use crate::unix::inside::{self, Chores};
use crate::unix::spec::{Namespaces, Setup};
use crate::unix::sys::process::SingleThreaded;
use crate::unix::{Channel, Failure, Step};

/// Starts init in new namespaces. It keeps `held` open for as long as it lives.
pub(in crate::unix) fn spawn(
    setup: &Setup,
    namespaces: &Namespaces,
    channel: &Channel,
    held: Option<BorrowedFd<'_>>,
    single: SingleThreaded,
) -> Result<Pid> {
    let mut flags = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID;
    if namespaces.files.is_some() {
        flags |= libc::CLONE_NEWIPC | libc::CLONE_NEWUTS | libc::CLONE_NEWCGROUP;
    }
    let outside = (geteuid(), getegid());
    let init = |single| {
        report(channel, || {
            detach(&Vec::from_iter(held.into_iter().chain([channel.as_fd()])))?;
            map_ids(outside, (namespaces.uid, namespaces.gid))?;
            set_up(setup, namespaces)?;
            inside::run_as_init(
                setup,
                channel,
                Chores::watching(Watch::new(&setup.guards)?),
                single,
            )
        });
    };
    single.fork(flags, init).during(Step::Namespaces, "create namespaces")
}

/// Maps the one user and group of a new user namespace.
pub(super) fn map_ids((uid, gid): (Uid, Gid), inside: (u32, u32)) -> Result<()> {
    let write =
        |name: &str, text: &str| fs::write(name, text).during_on(Step::IdMaps, "write", name);
    write("/proc/self/uid_map", &format!("{} {uid} 1", inside.0))?;
    write("/proc/self/setgroups", "deny")?;
    write("/proc/self/gid_map", &format!("{} {gid} 1", inside.1))
}

/// The network namespace, capabilities and seccomp belong to a thread, and the mounts to all. So a
/// second thread builds the mounts while this one does the rest, and it is gone before the command.
fn set_up(setup: &Setup, namespaces: &Namespaces) -> Result<()> {
    privileges::conceal()?;
    let Some(files) = &namespaces.files else {
        mounts::refresh_proc()?;
        return privileges::drop_all();
    };
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().spawn_scoped(scope, || mounts::build(files));
        let builder = builder.during(Step::Supervise, "start a thread")?;
        sethostname("sbx").during(Step::Namespaces, "set the host name")?;
        if namespaces.own_network {
            unshare(CloneFlags::CLONE_NEWNET)
                .during(Step::Namespaces, "create a network namespace")?;
            bring_up_loopback().during(Step::Loopback, "bring up the loopback interface")?;
        }
        privileges::drop_all()?;
        setup.syscalls.map_or(Ok(()), seccomp::install)?;
        builder
            .join()
            .unwrap_or_else(|_| Err(Failure::new(Step::Root, "build the mounts", "a panic")))
    })
}

fn bring_up_loopback() -> nix::Result<()> {
    let socket = socket(AddressFamily::Unix, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: ifreq is plain data, for which all zeroes is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: SIOCSIFFLAGS reads one ifreq, and `request` is one.
    Errno::result(unsafe {
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    })
    .map(drop)
}
