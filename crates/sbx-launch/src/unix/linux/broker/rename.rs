//! `rename` on an overlay, which without privilege refuses to move a folder of a lower layer.
//!
//! Init [lifts](Lift) the folder and then leaves the call to the kernel, so the rights that count
//! are the command's own.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::stat::fstat;
use nix::unistd::{AccessFlags, faccessat, geteuid};

use super::call::{Answer, Call};
use super::lift::{Lift, list, open_folder};
use crate::setup::Account;
use crate::setup::seccomp::Syscall;
use crate::unix::linux::privileges;
use crate::unix::sys::process;

#[derive(Default)]
pub(super) struct Renames {
    lift: Option<Lift>,
    /// The call that the latest lift was for. It does not get another.
    served: Option<u64>,
}

impl Renames {
    pub(super) fn is_busy(&self) -> bool {
        self.lift.is_some()
    }

    pub(super) fn work(&mut self) {
        self.lift.take_if(|lift| !lift.work());
    }

    /// `has_folders` if each path comes after the descriptor of a folder.
    pub(super) fn decide(&mut self, call: &Call, has_folders: bool) -> io::Result<Answer> {
        if !self.is_busy() && self.served.replace(call.id()) != Some(call.id()) {
            match begin(call, has_folders) {
                // The overlay would say EXDEV first.
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                    return Err(error);
                }
                begun => self.lift = begun.ok().flatten(),
            }
        }
        Ok(if self.is_busy() { Answer::Later } else { Answer::Continue })
    }
}

fn begin(call: &Call, has_folders: bool) -> io::Result<Option<Lift>> {
    let (parent, name) = locate(call, 0, has_folders)?;
    Lift::begin(&parent, name.as_os_str(), |moved| {
        could_succeed(call, (&parent, moved), has_folders)
    })
}

/// A lifted folder no longer shows what the host adds to it, so none is lifted in vain.
fn could_succeed(
    call: &Call,
    (source, moved): (&OwnedFd, &OwnedFd),
    has_folders: bool,
) -> io::Result<bool> {
    let (parent, name) = locate(call, 1, has_folders)?;
    let flags = if call.syscall().is_some_and(|it| matches!(it, Syscall::Renameat2)) {
        call.int(4) as u32
    } else {
        0
    };
    if fstat(&parent)?.st_dev != fstat(source)?.st_dev {
        return Ok(false);
    }
    match open_folder(&parent, name.as_os_str()) {
        _ if flags & libc::RENAME_EXCHANGE != 0 => {}
        Err(Errno::ENOENT) => {}
        Ok(target) if flags == 0 && fstat(&target)?.st_ino != fstat(moved)?.st_ino => {
            list(&target)?.is_empty().then_some(()).ok_or(Errno::ENOTEMPTY)?;
        }
        _ => return Ok(false),
    }
    let account = account_of(call)?;
    let may_write = process::run_in_child(|| {
        if account.uid != geteuid().as_raw() {
            privileges::become_user(&account)?;
        }
        [source, &parent]
            .iter()
            .try_for_each(|it| faccessat(it, c".", AccessFlags::W_OK, AtFlags::empty()))
    });
    Ok(may_write.is_ok())
}

/// The ids with which the caller reaches files.
fn account_of(call: &Call) -> io::Result<Account> {
    let status = fs::read(format!("/proc/{}/status", call.thread()))?;
    let status = String::from_utf8_lossy(&status);
    let ids = |field: &str| {
        let values = status.lines().find_map(|line| line.strip_prefix(field)).unwrap_or_default();
        Vec::from_iter(values.split_whitespace().filter_map(|id| id.parse::<u32>().ok()))
    };
    let (uid, gid) = ids("Uid:").pop().zip(ids("Gid:").pop()).ok_or(Errno::ESRCH)?;
    Ok(Account { uid, gid, groups: ids("Groups:") })
}

/// The folder that holds the first or second path, and its name there.
fn locate(call: &Call, which: usize, has_folders: bool) -> io::Result<(OwnedFd, PathBuf)> {
    let path = call.path(if has_folders { 2 * which + 1 } else { which })?;
    let start = match call.int(2 * which) {
        fd @ 0.. if has_folders => format!("/proc/self/fd/{fd}"),
        _ => ".".into(),
    };
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
    Ok((call.resolve(&Path::new(&start).join(parent))?, name.into()))
}
