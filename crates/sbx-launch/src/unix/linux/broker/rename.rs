//! `rename` on an overlay, which without privilege refuses to move a folder of a lower layer.
//!
//! Init [lifts](Lift) the folder and then leaves the call to the kernel, so the rights that count
//! are the command's own.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::stat::fstat;

use super::call::{Answer, Call};
use super::lift::Lift;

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
    pub(super) fn decide(&mut self, call: &Call, has_folders: bool) -> Answer {
        if !self.is_busy() && self.served.replace(call.id()) != Some(call.id()) {
            self.lift = begin(call, has_folders).ok().flatten();
        }
        if self.is_busy() { Answer::Later } else { Answer::Continue }
    }
}

fn begin(call: &Call, has_folders: bool) -> io::Result<Option<Lift>> {
    let (parent, name) = locate(call, 0, has_folders)?;
    // To another mount it would not move anyway.
    let stays = || Ok(fstat(locate(call, 1, has_folders)?.0)?.st_dev == fstat(&parent)?.st_dev);
    Lift::begin(&parent, name.as_os_str(), stays)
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
