//! The system call filter. It denies what a process without capabilities could still misuse, with
//! errors that ordinary programs fall back from.

use sbx_launch::setup::landlock::Rights;
use sbx_launch::setup::seccomp::Condition::{HasBits, Is, IsNotZero, IsNumber, LacksBits};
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
const SHARED_IPC: &[Syscall] =
    &[Semget, Semop, Semtimedop, Semctl, Msgget, Msgsnd, Msgrcv, Msgctl, MqOpen, MqUnlink];
const SHARED_MEMORY: [Syscall; 3] = [Shmget, Shmat, Shmctl];

/// Each with the place of its flags.
const OPENS: [(Syscall, u8); 2] = [(Open, 1), (Openat, 2)];

/// Where an image has one user, package managers are let believe that these worked.
const OWNERSHIP: &[Syscall] = &[Chown, Lchown, Fchown, Fchownat, Setgroups];

/// A filter cannot read an attribute's name, so `security.capability` is known by its size.
const FILE_CAPABILITY_SIZE: u32 = 20;

/// All but the rules on sockets.
pub(super) fn filter(policy: &Policy) -> Filter {
    let mut filter = Filter { denied: ALWAYS_DENIED.to_vec(), ..Filter::default() };
    // These type into a terminal.
    filter.denied_if.extend([Tiocsti, Tioclinux].map(|request| (Ioctl, vec![Is(1, request)])));
    // Lowering the limits of init, or of a keeper, would stop it from supervising.
    filter.denied_if.push((Prlimit64, vec![IsNotZero(0)]));
    if !policy.allows_nested() {
        let new_user = |call| (call, vec![HasBits(0, CloneNewuser)]);
        filter.denied_if.extend([Clone, Unshare].map(new_user));
        filter.denied.push(Setns);
        // Its flags are in memory, out of a filter's sight. libc falls back to clone.
        filter.absent.push(Clone3);
    }
    if policy.has_root() {
        filter.faked.extend(OWNERSHIP.iter().filter(|_| !policy.maps_users()));
        // The kernel would refuse with EPERM, which apk 2 takes for a broken package.
        filter.unsupported_if.push((Fsetxattr, vec![IsNumber(3, FILE_CAPABILITY_SIZE)]));
    }
    filter
}

/// Keeps the host's IPC objects and terminals from the command, and has init give it its own.
pub(super) fn stand_in_for_namespaces(filter: &mut Filter, has_broker: bool) {
    filter.denied.extend(SHARED_IPC);
    if !has_broker {
        return filter.denied.extend(SHARED_MEMORY);
    }
    filter.brokered.extend(SHARED_MEMORY.map(|call| (call, Vec::new())));
    filter.brokered.push((Ioctl, vec![Is(1, Tiocgptpeer)]));
    // Terminals are opened with these flags, and hardly any other file.
    filter.brokered.extend(OPENS.map(|(call, flags)| {
        (call, vec![HasBits(flags, ONoctty), HasBits(flags, ORdwr), LacksBits(flags, OCreat)])
    }));
}

/// Stops what Landlock lets a command do to files without the rights that this kernel lacks.
pub(super) fn stand_in_for_rights(filter: &mut Filter, lacking: Rights, has_broker: bool) {
    for (call, flags) in OPENS {
        // This mode asks for no right at all, and still truncates, and takes `ioctl`.
        if lacking.contains(Rights::IOCTL_DEV) {
            filter.denied_if.push((call, vec![HasBits(flags, OAccmode)]));
        }
        if lacking.contains(Rights::TRUNCATE) {
            filter.denied_if.push((call, vec![HasBits(flags, OTrunc), LacksBits(flags, OAccmode)]));
        }
    }
    // Its flags are in memory. Its callers fall back to openat.
    filter.absent.extend(lacking.contains(Rights::IOCTL_DEV).then_some(Openat2));
    match (lacking.contains(Rights::TRUNCATE), has_broker) {
        (true, true) => filter.brokered.push((Truncate, Vec::new())),
        (true, false) => filter.denied.push(Truncate),
        (false, _) => {}
    }
}

/// Lets init make a folder of an overlay movable before the kernel is asked to move it.
pub(super) fn help_renames(filter: &mut Filter) {
    filter.brokered.extend([Rename, Renameat, Renameat2].map(|call| (call, Vec::new())));
}

/// What a filter needs if init is to refuse any call.
pub(super) fn guard_the_broker(filter: &mut Filter) {
    if !filter.brokered.is_empty() {
        // Once init is dead, a listener of the command's own could let those calls through.
        filter.denied_if.push((Seccomp, vec![HasBits(1, SeccompFilterFlagNewListener)]));
        // Init could no longer read the arguments of a program that does this, such as ssh-agent.
        filter.faked_if.push((Prctl, vec![Is(0, PrSetDumpable)]));
    }
}
