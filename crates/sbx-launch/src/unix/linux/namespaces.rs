//! New namespaces.

use std::fs;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{Gid, Pid, Uid, getegid, geteuid, sethostname};

use super::{mounts, subordinate_ids};
use crate::setup::{Namespaces, SubordinateIds};
use crate::unix::failure::{During, Result, Step};
use crate::unix::helper::detached;
use crate::unix::message::ToOwner;
use crate::unix::sys::process::{self, SingleThreaded};

/// Runs `init` as process 1 of new namespaces. It holds `lock` for as long as it lives.
pub(in crate::unix) fn spawn(
    (wanted, ids): (Namespaces, Option<&SubordinateIds>),
    owner: &ToOwner,
    lock: Option<BorrowedFd<'_>>,
    single: SingleThreaded,
    init: fn(&ToOwner, SingleThreaded) -> Result<()>,
) -> Result<Pid> {
    let outside = (geteuid(), getegid());
    // Only the parent can map more than one id. It closes this pipe once it has.
    let pipe = ids.map(|_| io::pipe()).transpose().during(Step::Supervise, "open a pipe")?;
    let (mapped, mut mapping) = pipe.unzip();
    let child = |single| {
        mapping.take();
        let is_mapped = mapped.is_some_and(|mut it| it.read(&mut [0]).is_ok());
        detached(owner, lock.as_slice(), || {
            if !is_mapped {
                map_ids(outside, (wanted.uid, wanted.gid))?;
            }
            unshare_the_rest(wanted)?;
            init(owner, single)
        });
    };
    let pid = single.fork(libc::CLONE_NEWUSER | libc::CLONE_NEWPID, child);
    let pid = pid.during(Step::Namespaces, "create namespaces")?;
    let passed = ids.map_or(Ok(()), |ids| subordinate_ids::pass_on(ids, pid));
    passed.map(|()| pid).inspect_err(|_| {
        let _ = kill(pid, Signal::SIGKILL);
        process::wait(Some(pid), 0);
    })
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
        // Port 80 here is nobody else's. A container may keep this file read-only.
        let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    }
    Ok(())
}

/// Moves this process into new user and mount namespaces, with the ids that it has and `ids`.
pub(super) fn enter_own(ids: Option<&SubordinateIds>) -> Result<()> {
    let create = |flags| unshare(flags).during(Step::Namespaces, "create namespaces");
    if let Some(ids) = ids {
        subordinate_ids::enter(ids)?;
        create(CloneFlags::CLONE_NEWNS)?;
    } else {
        let (uid, gid) = (geteuid(), getegid());
        create(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        map_ids((uid, gid), (uid.as_raw(), gid.as_raw()))?;
    }
    // A host that forbids mounts says so here, and not as if a layer were at fault.
    mounts::make_slave().during(Step::Root, "detach from the host's mounts")
}

/// Lets this process read, copy and delete all that its sandboxes have written, whatever the modes
/// and, if that user has subordinate ids, the owners. It must have a single thread.
pub fn enter_user_namespace(name: &str, uid: u32) -> bool {
    subordinate_ids::find(name, uid).is_ok_and(|ids| subordinate_ids::enter(&ids).is_ok())
        || enter_own(None).is_ok()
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
