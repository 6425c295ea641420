//! A system call filter, by the kernel's names. Their numbers depend on the architecture.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Calls of another architecture fail with `ENOSYS`, and those that are not listed are allowed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Filter {
    /// These fail with `EPERM`.
    pub denied: Vec<Syscall>,
    /// These fail with `EPERM` when all of an entry's conditions hold.
    pub denied_if: Vec<(Syscall, Vec<Condition>)>,
    /// These fail with `ENOSYS`.
    pub absent: Vec<Syscall>,
    /// These succeed without effect.
    pub faked: Vec<Syscall>,
}

/// A test of the lower 32 bits of an argument, which is counted from 0.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Condition {
    Is(u8, Constant),
    IsNot(u8, Constant),
    HasBits(u8, Constant),
    IsNotZero(u8),
}

/// An enum of names from libc, which on Linux knows their values.
macro_rules! libc_names {
    ($name:ident, $prefix:literal, { $($(#[$only:meta])? $variant:ident = $libc:ident,)* }) => {
        #[derive(Debug, Clone, Copy, Serialize, Deserialize)]
        pub enum $name {
            $($variant,)*
        }

        impl $name {
            /// `None` where this architecture has no such thing.
            #[cfg(target_os = "linux")]
            #[allow(unreachable_patterns, reason = "some architectures have them all")]
            pub(crate) fn value(self) -> Option<libc::c_long> {
                match self {
                    $($(#[$only])? Self::$variant => Some(libc::$libc as _),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => &stringify!($libc)[$prefix.len()..],)*
                })
            }
        }
    };
}

libc_names!(Syscall, "SYS_", {
    AddKey = SYS_add_key,
    Bpf = SYS_bpf,
    #[cfg(target_arch = "x86_64")]
    Chown = SYS_chown,
    Clone = SYS_clone,
    Clone3 = SYS_clone3,
    Fchown = SYS_fchown,
    Fchownat = SYS_fchownat,
    Ioctl = SYS_ioctl,
    IoUringSetup = SYS_io_uring_setup,
    Keyctl = SYS_keyctl,
    #[cfg(target_arch = "x86_64")]
    Lchown = SYS_lchown,
    MqOpen = SYS_mq_open,
    MqUnlink = SYS_mq_unlink,
    Msgctl = SYS_msgctl,
    Msgget = SYS_msgget,
    Msgrcv = SYS_msgrcv,
    Msgsnd = SYS_msgsnd,
    OpenByHandleAt = SYS_open_by_handle_at,
    PerfEventOpen = SYS_perf_event_open,
    Prlimit64 = SYS_prlimit64,
    RequestKey = SYS_request_key,
    Semctl = SYS_semctl,
    Semget = SYS_semget,
    Semop = SYS_semop,
    Semtimedop = SYS_semtimedop,
    Sendmmsg = SYS_sendmmsg,
    Sendmsg = SYS_sendmsg,
    Sendto = SYS_sendto,
    Setgroups = SYS_setgroups,
    Setns = SYS_setns,
    Shmat = SYS_shmat,
    Shmctl = SYS_shmctl,
    Shmget = SYS_shmget,
    Socket = SYS_socket,
    Syslog = SYS_syslog,
    Unshare = SYS_unshare,
    Userfaultfd = SYS_userfaultfd,
});

libc_names!(Constant, "", {
    AfInet = AF_INET,
    AfInet6 = AF_INET6,
    AfNetlink = AF_NETLINK,
    AfUnix = AF_UNIX,
    CloneNewuser = CLONE_NEWUSER,
    IpprotoTcp = IPPROTO_TCP,
    MsgFastopen = MSG_FASTOPEN,
    SockDgram = SOCK_DGRAM,
    SockRdm = SOCK_RDM,
    Tioclinux = TIOCLINUX,
    Tiocsti = TIOCSTI,
});
