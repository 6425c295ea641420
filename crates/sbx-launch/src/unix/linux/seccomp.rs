//! The system call filter. It denies what a process without capabilities could still misuse, with
//! errors that ordinary programs fall back from.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, TargetArch, sock_filter,
};

use crate::unix::failure::Result;
use crate::unix::spec::{Sockets, Syscalls};
use crate::unix::{Failure, Step};

const ALWAYS_DENIED: &[c_long] = &[
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    // The keyrings are shared with the host.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // Its operations bypass this filter. Without a ring the other two calls are useless.
    libc::SYS_io_uring_setup,
    libc::SYS_syslog,
    libc::SYS_open_by_handle_at,
];

const SHARED_IPC: &[c_long] = &[
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

const OWNERSHIP: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setgroups,
];

/// Set in the number of every x32 call, which shares x86-64's architecture tag.
const X32_BIT: u32 = 0x4000_0000;
const NUMBER_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;

/// Installs the filter on the calling thread.
pub(super) fn install(syscalls: Syscalls) -> Result<()> {
    let failed = |error: &dyn std::fmt::Display| {
        Failure::new(Step::Seccomp, "install the system call filter", error)
    };
    let program = compile(syscalls).map_err(|error| failed(&error))?;
    seccompiler::apply_filter(&program).map_err(|error| failed(&error))
}

fn compile(syscalls: Syscalls) -> Result<BpfProgram, BackendError> {
    let arch = TargetArch::try_from(std::env::consts::ARCH)?;
    let denied = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(denials(syscalls)?, SeccompAction::Allow, denied, arch)?;
    Ok([preamble(syscalls, arch), filter.try_into()?].concat())
}

/// What seccompiler cannot say: it has one error for all, kills a foreign call, and misses x32.
fn preamble(syscalls: Syscalls, arch: TargetArch) -> BpfProgram {
    let instruction = |code: u32, jt, jf, k| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset);
    let fail =
        |errno: i32| instruction(BPF_RET | BPF_K, 0, 0, libc::SECCOMP_RET_ERRNO | errno as u32);
    let fail_if =
        |test, value, errno| [instruction(BPF_JMP | test | BPF_K, 0, 1, value), fail(errno)];
    let machine = match arch {
        TargetArch::x86_64 => libc::EM_X86_64,
        TargetArch::aarch64 => libc::EM_AARCH64,
        TargetArch::riscv64 => libc::EM_RISCV,
    };
    let audit_arch = u32::from(machine) | 0xc000_0000;

    let mut program = vec![
        load(ARCH_OFFSET),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, 1, 0, audit_arch),
        fail(libc::ENOSYS),
    ];
    program.push(load(NUMBER_OFFSET));
    program.extend(fail_if(BPF_JGE, X32_BIT, libc::ENOSYS));
    if !syscalls.allow_nested {
        // Its flags are in memory, out of a filter's sight. libc falls back to clone.
        program.extend(fail_if(BPF_JEQ, libc::SYS_clone3 as u32, libc::ENOSYS));
    }
    for &call in OWNERSHIP.iter().filter(|_| syscalls.fake_ownership) {
        program.extend(fail_if(BPF_JEQ, call as u32, 0));
    }
    program
}

/// A rule that holds when each `(argument, comparison, value)` does.
fn when(conditions: &[(u8, SeccompCmpOp, i32)]) -> Result<SeccompRule, BackendError> {
    // The kernel ignores the upper half of these arguments, so the filter must too.
    let condition = |(index, op, value): &(u8, SeccompCmpOp, i32)| {
        SeccompCondition::new(*index, SeccompCmpArgLen::Dword, op.clone(), u64::from(*value as u32))
    };
    SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)
}

fn denials(syscalls: Syscalls) -> Result<BTreeMap<c_long, Vec<SeccompRule>>, BackendError> {
    let mut denied: BTreeMap<_, _> = ALWAYS_DENIED.iter().map(|&call| (call, Vec::new())).collect();
    let typing = [libc::TIOCSTI, libc::TIOCLINUX].map(|request| when(&[(1, Eq, request as i32)]));
    denied.insert(libc::SYS_ioctl, typing.into_iter().collect::<Result<_, _>>()?);
    denied.insert(libc::SYS_socket, socket_denials(syscalls.sockets)?);
    if matches!(syscalls.sockets, Sockets::UnixAndTcp) {
        // TCP Fast Open connects without `connect`, and most kernels do not ask Landlock about it.
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            let fast_open = (flags, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN);
            denied.insert(call, vec![when(&[fast_open])?]);
        }
    }
    if !syscalls.allow_nested {
        let new_user = when(&[(0, MaskedEq(libc::CLONE_NEWUSER as u64), libc::CLONE_NEWUSER)])?;
        denied.extend(
            [libc::SYS_clone, libc::SYS_unshare].map(|call| (call, vec![new_user.clone()])),
        );
        denied.insert(libc::SYS_setns, Vec::new());
    }
    // Lowering the limits of init, or of a keeper, would stop it from supervising.
    denied.insert(libc::SYS_prlimit64, vec![when(&[(0, Ne, 0)])?]);
    if syscalls.shares_processes {
        denied.extend(SHARED_IPC.iter().map(|&call| (call, Vec::new())));
    }
    Ok(denied)
}

fn socket_denials(sockets: Sockets) -> Result<Vec<SeccompRule>, BackendError> {
    let not_unix = (0, Ne, libc::AF_UNIX);
    let not_ip = [not_unix.clone(), (0, Ne, libc::AF_INET), (0, Ne, libc::AF_INET6)];
    match sockets {
        Sockets::Unix => Ok(vec![when(&[not_unix])?]),
        // Landlock knows TCP only. Stream sockets have type 1, and every other type another bit.
        Sockets::UnixAndTcp => Ok(vec![
            when(&not_ip)?,
            when(&[not_unix.clone(), (1, MaskedEq(2), 2)])?,
            when(&[not_unix.clone(), (1, MaskedEq(4), 4)])?,
            when(&[not_unix, (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)])?,
        ]),
        // Other families, such as vsock, reach past a network namespace.
        Sockets::Internet => Ok(vec![when(&[&not_ip[..], &[(0, Ne, libc::AF_NETLINK)]].concat())?]),
    }
}
