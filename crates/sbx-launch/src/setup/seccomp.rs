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
    /// These fail with `EOPNOTSUPP` when all of an entry's conditions hold.
    pub unsupported_if: Vec<(Syscall, Vec<Condition>)>,
    /// These succeed without effect.
    pub faked: Vec<Syscall>,
    /// So do these, when all of an entry's conditions hold.
    pub faked_if: Vec<(Syscall, Vec<Condition>)>,
    /// Init answers these, when all of an entry's conditions hold and nothing above applies.
    pub brokered: Vec<(Syscall, Vec<Condition>)>,
}

/// A test of the lower 32 bits of an argument, which is counted from 0.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Condition {
    Is(u8, Constant),
    IsNot(u8, Constant),
    HasBits(u8, Constant),
    LacksBits(u8, Constant),
    IsNotZero(u8),
    IsNumber(u8, u32),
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

            #[cfg(target_os = "linux")]
            #[allow(dead_code, reason = "only calls are looked up")]
            pub(crate) fn of(value: libc::c_long) -> Option<Self> {
                [$(Self::$variant,)*].into_iter().find(|name| name.value() == Some(value))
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
    Bind = SYS_bind,
    Bpf = SYS_bpf,
    #[cfg(target_arch = "x86_64")]
    Chown = SYS_chown,
    Clone = SYS_clone,
    Clone3 = SYS_clone3,
    Connect = SYS_connect,
    Fchown = SYS_fchown,
    Fchownat = SYS_fchownat,
    Fsetxattr = SYS_fsetxattr,
    Ioctl = SYS_ioctl,
    IoUringSetup = SYS_io_uring_setup,
    Keyctl = SYS_keyctl,
    Kill = SYS_kill,
    #[cfg(target_arch = "x86_64")]
    Lchown = SYS_lchown,
    Listen = SYS_listen,
    MqOpen = SYS_mq_open,
    MqUnlink = SYS_mq_unlink,
    Msgctl = SYS_msgctl,
    Msgget = SYS_msgget,
    Msgrcv = SYS_msgrcv,
    Msgsnd = SYS_msgsnd,
    #[cfg(target_arch = "x86_64")]
    Open = SYS_open,
    Openat = SYS_openat,
    Openat2 = SYS_openat2,
    OpenByHandleAt = SYS_open_by_handle_at,
    PerfEventOpen = SYS_perf_event_open,
    Prctl = SYS_prctl,
    Prlimit64 = SYS_prlimit64,
    #[cfg(target_arch = "x86_64")]
    Rename = SYS_rename,
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    Renameat = SYS_renameat,
    Renameat2 = SYS_renameat2,
    RequestKey = SYS_request_key,
    Seccomp = SYS_seccomp,
    Semctl = SYS_semctl,
    Semget = SYS_semget,
    Semop = SYS_semop,
    Semtimedop = SYS_semtimedop,
    Sendmmsg = SYS_sendmmsg,
    Sendmsg = SYS_sendmsg,
    Sendto = SYS_sendto,
    Setgroups = SYS_setgroups,
    Setns = SYS_setns,
    Setsockopt = SYS_setsockopt,
    Shmat = SYS_shmat,
    Shmctl = SYS_shmctl,
    Shmget = SYS_shmget,
    Socket = SYS_socket,
    Socketpair = SYS_socketpair,
    Syslog = SYS_syslog,
    Truncate = SYS_truncate,
    Unshare = SYS_unshare,
    Userfaultfd = SYS_userfaultfd,
});

libc_names!(Constant, "", {
    AfInet = AF_INET,
    AfInet6 = AF_INET6,
    AfNetlink = AF_NETLINK,
    AfUnix = AF_UNIX,
    CloneNewuser = CLONE_NEWUSER,
    IpAddMembership = IP_ADD_MEMBERSHIP,
    IpAddSourceMembership = IP_ADD_SOURCE_MEMBERSHIP,
    IpOptions = IP_OPTIONS,
    IpprotoIp = IPPROTO_IP,
    IpprotoIpv6 = IPPROTO_IPV6,
    IpprotoTcp = IPPROTO_TCP,
    IpprotoUdp = IPPROTO_UDP,
    Ipv6AddMembership = IPV6_ADD_MEMBERSHIP,
    Ipv6PktOptions = IPV6_2292PKTOPTIONS,
    Ipv6Rthdr = IPV6_RTHDR,
    McastJoinGroup = MCAST_JOIN_GROUP,
    McastJoinSourceGroup = MCAST_JOIN_SOURCE_GROUP,
    MsgFastopen = MSG_FASTOPEN,
    NetlinkRoute = NETLINK_ROUTE,
    OAccmode = O_ACCMODE,
    OCreat = O_CREAT,
    ONoctty = O_NOCTTY,
    ORdwr = O_RDWR,
    OTrunc = O_TRUNC,
    PrSetDumpable = PR_SET_DUMPABLE,
    SeccompFilterFlagNewListener = SECCOMP_FILTER_FLAG_NEW_LISTENER,
    SockDgram = SOCK_DGRAM,
    SockRdm = SOCK_RDM,
    SolSocket = SOL_SOCKET,
    SoReuseport = SO_REUSEPORT,
    TcpFastopenConnect = TCP_FASTOPEN_CONNECT,
    Tiocgptpeer = TIOCGPTPEER,
    Tioclinux = TIOCLINUX,
    Tiocsti = TIOCSTI,
});
