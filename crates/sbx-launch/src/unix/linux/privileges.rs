//! Giving up capabilities, changing users, and keeping init's memory from the command.

use std::ffi::{CStr, c_char};
use std::os::fd::{BorrowedFd, OwnedFd};

use caps::{CapSet, Capability, CapsHashSet};
use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::stat::{Mode, fchmod};
use nix::sys::statfs::fstatfs;
use nix::unistd::fchown;

use crate::setup::Account;
use crate::unix::failure::{During, Failure, Result, Step};

unsafe extern "C" {
    /// The start of the first argument, in both glibc and musl.
    static program_invocation_name: *mut c_char;
}

/// Without `no_new_privs`, init needs these to confine a command and to read its calls' arguments.
/// They are outside the bounding set, so no program that it runs has them.
const OF_INIT: [Capability; 2] = [Capability::CAP_SYS_ADMIN, Capability::CAP_SYS_PTRACE];

/// Drops every capability of the calling thread but `kept` for good.
pub(in crate::unix) fn drop_all_but(kept: &[String], has_users: bool) -> Result<()> {
    let failed = |error| Failure::new(Step::Seccomp, "drop capabilities", error);
    let kept = kept.iter().map(|name| name.parse().map_err(failed));
    let mut kept = kept.collect::<Result<CapsHashSet>>()?;
    // By number, to cover capabilities newer than this program. EINVAL follows the last.
    // SAFETY: PR_CAPBSET_DROP takes integers only.
    let drop_bound = |capability: u8| unsafe {
        libc::prctl(libc::PR_CAPBSET_DROP, libc::c_ulong::from(capability), 0, 0, 0)
    };
    let mut dropped = (0..64).filter(|index| kept.iter().all(|it| it.index() != *index));
    let refusal = dropped.find_map(|capability| Errno::result(drop_bound(capability)).err());
    if has_users {
        let refusal = refusal.filter(|errno| *errno != Errno::EINVAL);
        refusal.map_or(Ok(()), Err).during(Step::Seccomp, "drop capabilities")?;
        kept.extend(OF_INIT);
    } else {
        // With this, a thread that may not drop them cannot gain them either.
        prctl::set_no_new_privs().during(Step::Seccomp, "set no_new_privs")?;
    }
    let none = CapsHashSet::new();
    [(CapSet::Effective, &kept), (CapSet::Inheritable, &none), (CapSet::Permitted, &kept)]
        .into_iter()
        .try_for_each(|(set, capabilities)| caps::set(None, set, capabilities))
        .map_err(failed)
}

/// Makes the calling thread `account`'s. It does not allocate, and libc's wrappers would signal the
/// threads of the process whose memory it shares.
pub(in crate::unix) fn become_user(Account { uid, gid, groups }: &Account) -> nix::Result<()> {
    // SAFETY: the first call reads as many ids as `groups` has, and the others take integers.
    unsafe {
        Errno::result(libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()))?;
        Errno::result(libc::syscall(libc::SYS_setresgid, *gid, *gid, *gid))?;
        Errno::result(libc::syscall(libc::SYS_setresuid, *uid, *uid, *uid)).map(drop)
    }
}

/// Gives up the capabilities that executing a program would take away.
pub(in crate::unix) fn drop_as_exec_would() -> nix::Result<()> {
    let mut kept = caps::read(None, CapSet::Permitted).map_err(|_| Errno::EPERM)?;
    kept.retain(|it| nix::unistd::geteuid().is_root() && !OF_INIT.contains(it));
    [CapSet::Effective, CapSet::Permitted]
        .into_iter()
        .try_for_each(|set| caps::set(None, set, &kept))
        .map_err(|_| Errno::EPERM)
}

/// Lets any user inside open `/dev/stdout` and its kin. Only a process that has a pipe can reach
/// it, so its mode protects nothing.
pub(in crate::unix) fn share_streams(
    account: &Account,
    streams: [BorrowedFd<'_>; 3],
    terminal: Option<&OwnedFd>,
) {
    const PIPEFS_MAGIC: u32 = 0x5049_5045;
    let is_pipe =
        |it: &_| fstatfs(it).is_ok_and(|it| it.filesystem_type().0 as u32 == PIPEFS_MAGIC);
    for pipe in streams.into_iter().filter(is_pipe) {
        let _ = fchmod(pipe, Mode::from_bits_truncate(0o666));
    }
    terminal.inspect(|it| _ = fchown(it, Some(account.uid.into()), None));
}

/// Makes this process untraceable, and wipes the owner's arguments and variables from it.
pub(in crate::unix) fn conceal() -> Result<()> {
    const TITLE: &CStr = c"sbx-init";
    prctl::set_dumpable(false).during(Step::Supervise, "become untraceable")?;
    prctl::set_name(TITLE).during(Step::Supervise, "name init")?;
    // SAFETY: libc sets this pointer before main, and getauxval has no preconditions.
    let (start, end) =
        unsafe { (program_invocation_name, libc::getauxval(libc::AT_EXECFN) as usize) };
    // The kernel lays out the arguments, then the variables, then the name that AT_EXECFN gives.
    let length =
        end.checked_sub(start as usize).filter(|length| !start.is_null() && *length < 64 << 20);
    if let Some(length) = length.filter(|length| *length > TITLE.count_bytes()) {
        // SAFETY: that range is this process's own writable stack, no other thread is reading it,
        // and init never looks at its arguments or variables again.
        unsafe {
            start.write_bytes(0, length);
            start.copy_from_nonoverlapping(TITLE.as_ptr(), TITLE.count_bytes());
        }
    }
    Ok(())
}
