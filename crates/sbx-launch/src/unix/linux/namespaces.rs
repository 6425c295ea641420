//! New namespaces.

use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{Gid, Pid, Uid, getegid, geteuid, sethostname};

use super::mounts;
use crate::setup::Namespaces;
use crate::unix::failure::{During, Result, Step};
use crate::unix::helper::detached;
use crate::unix::message::ToOwner;
use crate::unix::sys::process::SingleThreaded;

/// Runs `init` as process 1 of new namespaces. It holds `lock` for as long as it lives.
pub(in crate::unix) fn spawn(
    wanted: Namespaces,
    owner: &ToOwner,
    lock: Option<BorrowedFd<'_>>,
    single: SingleThreaded,
    init: fn(&ToOwner, SingleThreaded) -> Result<()>,
) -> Result<Pid> {
    let outside = (geteuid(), getegid());
    let child = |single| {
        detached(owner, lock.as_slice(), || {
            map_ids(outside, (wanted.uid, wanted.gid))?;
            unshare_the_rest(wanted)?;
            init(owner, single)
        });
    };
    single
        .fork(libc::CLONE_NEWUSER | libc::CLONE_NEWPID, child)
        .during(Step::Namespaces, "create namespaces")
}

/// These are not made in the clone, which the parent waits for.
fn unshare_the_rest(wanted: Namespaces) -> Result<()> {
    let system = CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWCGROUP;
    let system = if wanted.own_system { system } else { CloneFlags::empty() };
    unshare(CloneFlags::CLONE_NEWNS | system).during(Step::Namespaces, "create namespaces")?;
    if wanted.own_system {
        sethostname("sbx").during(Step::Namespaces, "set the host name")?;
    }
    if wanted.own_network {
        unshare(CloneFlags::CLONE_NEWNET).during(Step::Namespaces, "create a network namespace")?;
        bring_up_loopback().during(Step::Loopback, "bring up the loopback interface")?;
    }
    Ok(())
}

/// Moves this process into new user and mount namespaces, with the ids that it has.
pub(super) fn enter_own() -> Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)
        .during(Step::Namespaces, "create namespaces")?;
    map_ids((uid, gid), (uid.as_raw(), gid.as_raw()))?;
    // A host that forbids mounts says so here, and not as if a layer were at fault.
    mounts::make_slave().during(Step::Root, "detach from the host's mounts")
}

/// Maps the one user and group of a new user namespace.
fn map_ids((uid, gid): (Uid, Gid), inside: (u32, u32)) -> Result<()> {
    let write =
        |name: &str, text: &str| fs::write(name, text).during_on(Step::IdMaps, "write", name);
    write("/proc/self/uid_map", &format!("{} {uid} 1", inside.0))?;
    write("/proc/self/setgroups", "deny")?;
    write("/proc/self/gid_map", &format!("{} {gid} 1", inside.1))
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
