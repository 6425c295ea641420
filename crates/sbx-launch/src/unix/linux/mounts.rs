//! Single mounts.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::{fs, io};

use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, SFlag, mknod, umask};
use nix::sys::statvfs::statvfs;

use crate::unix::sys::mount::path_of;

pub(super) const PLAIN: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);
const NONE: Option<&str> = None;

/// A mount that the host makes later would otherwise appear inside, and writable.
pub(super) fn make_private() -> nix::Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
}

/// The host's later mounts still arrive, and none goes out.
pub(super) fn make_slave() -> nix::Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
}

pub(super) fn mount_tmpfs(at: &(impl nix::NixPath + ?Sized), options: &str) -> nix::Result<()> {
    mount(Some("tmpfs"), at, Some("tmpfs"), PLAIN, Some(options))
}

/// Mounts an overlay. Its folders are given by descriptor, so their names need no escaping.
pub(super) fn mount_overlay(
    at: &Path,
    lowers: &[OwnedFd],
    store: &OwnedFd,
    flags: MsFlags,
    extra: &str,
) -> io::Result<()> {
    let (lowers, store) = (Vec::from_iter(lowers.iter().map(path_of)), path_of(store));
    let lower = lowers.join(":");
    let permissions = fs::metadata(lowers.last().unwrap_or(&lower))?.permissions();
    for name in ["upper", "work"] {
        let dir = format!("{store}/{name}");
        match fs::create_dir(&dir) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            // The overlay's top folder takes its mode from the upper.
            made => made.and_then(|()| fs::set_permissions(&dir, permissions.clone()))?,
        }
    }
    let options =
        format!("lowerdir={lower},upperdir={store}/upper,workdir={store}/work,userxattr{extra}");
    Ok(mount(Some("overlay"), at, Some("overlay"), flags, Some(options.as_str()))?)
}

pub(super) fn create_file(path: &(impl nix::NixPath + ?Sized), mode: u32) -> io::Result<()> {
    Ok(mknod(path, SFlag::S_IFREG, Mode::from_bits_truncate(mode), 0)?)
}

pub(super) fn mount_proc(at: &Path, is_writable: bool) -> io::Result<()> {
    let access = if is_writable { MsFlags::empty() } else { MsFlags::MS_RDONLY };
    Ok(mount(Some("proc"), at, Some("proc"), PLAIN | MsFlags::MS_NOEXEC | access, NONE)?)
}

pub(super) fn mount_devpts(at: &Path) -> io::Result<()> {
    let (flags, options) =
        (MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620");
    Ok(mount(Some("devpts"), at, Some("devpts"), flags, Some(options))?)
}

pub(super) fn bind(source: &std::ffi::OsStr, at: &Path) -> io::Result<()> {
    Ok(mount(Some(source), at, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?)
}

/// A user namespace may not lift the mount's other restrictions, so they are asked for again.
pub(super) fn remount_read_only(at: &str) -> nix::Result<()> {
    let restrictions = MsFlags::MS_NOEXEC | PLAIN;
    let kept = MsFlags::from_bits_truncate(statvfs(at)?.flags().bits()) & restrictions;
    mount(NONE, at, NONE, MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | kept, NONE)
}

/// Runs `create` without the caller's umask, which is for the command's files and not the sandbox's.
pub(super) fn with_exact_modes<T>(create: impl FnOnce() -> T) -> T {
    let callers = umask(Mode::empty());
    let created = create();
    umask(callers);
    created
}
