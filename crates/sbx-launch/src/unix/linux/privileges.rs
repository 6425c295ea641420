//! Giving up capabilities, and keeping init's memory from the command.

use std::ffi::{CStr, c_char};

use caps::{CapSet, CapsHashSet};
use nix::errno::Errno;
use nix::sys::prctl;

use crate::unix::failure::{During, Failure, Result, Step};

unsafe extern "C" {
    /// The start of the first argument, in both glibc and musl.
    static program_invocation_name: *mut c_char;
}

/// Drops every capability of the calling thread for good.
pub(in crate::unix) fn drop_all() -> Result<()> {
    prctl::set_no_new_privs().during(Step::Seccomp, "set no_new_privs")?;
    // By number, to cover capabilities newer than this program. A thread that may not drop them
    // cannot gain them either, because of no_new_privs.
    // SAFETY: PR_CAPBSET_DROP takes integers only.
    let drop_bound = |capability: libc::c_ulong| unsafe {
        libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0)
    };
    (0..64).all(|capability| Errno::result(drop_bound(capability)).is_ok());
    [CapSet::Effective, CapSet::Inheritable, CapSet::Permitted]
        .into_iter()
        .try_for_each(|set| caps::set(None, set, &CapsHashSet::new()))
        .map_err(|error| Failure::new(Step::Seccomp, "drop capabilities", error))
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
