//! Making mount points where an earlier sandbox may have planted links. bubblewrap before 0.12
//! would follow those onto the host.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat};
use nix::sys::stat::{Mode, SFlag, fstatat, mkdirat, mknodat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::setup::MountPoint;
use crate::unix::failure::{During, Result, Step};

const HANDLE: OFlag =
    OFlag::O_PATH.union(OFlag::O_DIRECTORY).union(OFlag::O_NOFOLLOW).union(OFlag::O_CLOEXEC);

pub(super) fn prepare(point: &MountPoint) -> Result<()> {
    let walk = || {
        let path = Path::new(&point.path);
        let mut dir = open(point.base.as_os_str(), HANDLE, Mode::empty())?;
        for name in path.parent().into_iter().flatten() {
            ensure(&dir, name.as_ref(), true, false)?;
            dir = openat(&dir, name, HANDLE, Mode::empty())?;
        }
        ensure(
            &dir,
            path.file_name().unwrap_or_default().as_ref(),
            point.is_dir,
            point.replaces_link,
        )
    };
    walk().during_on(Step::Mount, "make the mount point", &point.path)
}

fn ensure(dir: &OwnedFd, name: &Path, is_dir: bool, replaces_link: bool) -> io::Result<()> {
    match fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW).map(|found| found.st_mode & libc::S_IFMT)
    {
        Ok(libc::S_IFLNK) if replaces_link => unlinkat(dir, name, UnlinkatFlags::NoRemoveDir)?,
        Ok(libc::S_IFLNK) => return Err(io::Error::other(format!("{name:?} is a symbolic link"))),
        Ok(libc::S_IFDIR) if is_dir => return Ok(()),
        Ok(libc::S_IFREG) if !is_dir => return Ok(()),
        Ok(_) => return Err(io::Error::other(format!("{name:?} is in the way"))),
        Err(Errno::ENOENT) => {}
        Err(errno) => return Err(errno.into()),
    }
    let made = match is_dir {
        true => mkdirat(dir, name, Mode::from_bits_truncate(0o755)),
        false => mknodat(dir, name, SFlag::S_IFREG, Mode::from_bits_truncate(0o644), 0),
    };
    Ok(made.or_else(|errno| if errno == Errno::EEXIST { Ok(()) } else { Err(errno) })?)
}
