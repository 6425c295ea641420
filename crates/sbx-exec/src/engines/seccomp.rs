//! The system call filter. It denies what a process without capabilities could still misuse, with
//! errors that ordinary programs fall back from.

use sbx_launch::setup::seccomp::Condition::{self, HasBits, Is, IsNot, IsNotZero};
use sbx_launch::setup::seccomp::Constant::*;
use sbx_launch::setup::seccomp::Filter;
use sbx_launch::setup::seccomp::Syscall::{self, *};
use sbx_policy::Policy;

const ALWAYS_DENIED: &[Syscall] = &[
    Bpf,
    PerfEventOpen,
    Userfaultfd,
    // The keyrings are shared with the host.
    Keyctl,
    AddKey,
    RequestKey,
    // Its operations bypass this filter. Without a ring the other two calls are useless.
    IoUringSetup,
    Syslog,
    OpenByHandleAt,
];

/// What reaches the host's processes where there is no IPC namespace.
pub(super) const SHARED_IPC: &[Syscall] = &[
    Shmget, Shmat, Shmctl, Semget, Semop, Semtimedop, Semctl, Msgget, Msgsnd, Msgrcv, Msgctl,
    MqOpen, MqUnlink,
];

/// An image has one user, so package managers are let believe that these worked.
const OWNERSHIP: &[Syscall] = &[Chown, Lchown, Fchown, Fchownat, Setgroups];

/// The sockets that may be made.
#[derive(Clone, Copy)]
pub(super) enum Sockets {
    Unix,
    UnixAndTcp,
    Internet,
}

pub(super) fn filter(policy: &Policy, sockets: Sockets) -> Filter {
    let mut filter = Filter { denied: ALWAYS_DENIED.to_vec(), ..Filter::default() };
    // These type into a terminal.
    filter.denied_if.extend([Tiocsti, Tioclinux].map(|request| (Ioctl, vec![Is(1, request)])));
    // Lowering the limits of init, or of a keeper, would stop it from supervising.
    filter.denied_if.push((Prlimit64, vec![IsNotZero(0)]));
    filter.denied_if.extend(socket_denials(sockets));
    if !policy.allows_nested() {
        let new_user = |call| (call, vec![HasBits(0, CloneNewuser)]);
        filter.denied_if.extend([Clone, Unshare].map(new_user));
        filter.denied.push(Setns);
        // Its flags are in memory, out of a filter's sight. libc falls back to clone.
        filter.absent.push(Clone3);
    }
    if policy.has_root() {
        filter.faked.extend(OWNERSHIP);
    }
    filter
}

fn socket_denials(sockets: Sockets) -> Vec<(Syscall, Vec<Condition>)> {
    let not_unix = IsNot(0, AfUnix);
    let not_ip = vec![not_unix, IsNot(0, AfInet), IsNot(0, AfInet6)];
    match sockets {
        Sockets::Unix => vec![(Socket, vec![not_unix])],
        Sockets::UnixAndTcp => vec![
            (Socket, not_ip),
            // Landlock knows TCP only. A stream has type 1, and every other type one of these bits.
            (Socket, vec![not_unix, HasBits(1, SockDgram)]),
            (Socket, vec![not_unix, HasBits(1, SockRdm)]),
            (Socket, vec![not_unix, IsNotZero(2), IsNot(2, IpprotoTcp)]),
            // Fast Open connects without `connect`, and most kernels do not ask Landlock about it.
            (Sendto, vec![HasBits(3, MsgFastopen)]),
            (Sendmsg, vec![HasBits(2, MsgFastopen)]),
            (Sendmmsg, vec![HasBits(3, MsgFastopen)]),
        ],
        // Other families, such as vsock, reach past a network namespace.
        Sockets::Internet => vec![(Socket, [not_ip, vec![IsNot(0, AfNetlink)]].concat())],
    }
}
