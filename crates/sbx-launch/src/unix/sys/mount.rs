//! Linux's descriptor-based mount calls, which follow no link behind one's back.

use std::ffi::{CStr, OsStr};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use nix::NixPath;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

pub(crate) const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
pub(crate) const NO_SUID: u64 = libc::MOUNT_ATTR_NOSUID;
pub(crate) const NO_DEVICES: u64 = libc::MOUNT_ATTR_NODEV;

/// An empty path, for a call that should act on its descriptor.
pub(crate) const ITSELF: &CStr = c"";

/// Opens `path` as a mere handle. No link is followed; one at the end is opened itself.
pub(crate) fn open_exact(path: &OsStr) -> nix::Result<OwnedFd> {
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    openat2(AT_FDCWD, path, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))
}

/// Like [`open_exact`], for a path that is not a link either.
pub(crate) fn open_real(path: &OsStr) -> nix::Result<OwnedFd> {
    let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
    openat2(AT_FDCWD, path, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))
}

/// A detached copy of what is at `path` and of every mount below it.
pub(crate) fn clone_tree(dir: impl AsFd, path: &(impl NixPath + ?Sized)) -> nix::Result<OwnedFd> {
    open_tree(dir, path, libc::AT_RECURSIVE | libc::AT_EMPTY_PATH)
}

/// A detached mount of just what is at `path`, even if that is a link.
pub(crate) fn clone_exact(path: &str) -> nix::Result<OwnedFd> {
    open_tree(AT_FDCWD, path, libc::AT_SYMLINK_NOFOLLOW)
}

fn open_tree(dir: impl AsFd, path: &(impl NixPath + ?Sized), how: i32) -> nix::Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | how as u32;
    let dir = dir.as_fd().as_raw_fd();
    // SAFETY: `path` is a C string that outlives the call.
    let fd = path.with_nix_path(|path| unsafe {
        libc::syscall(libc::SYS_open_tree, dir, path.as_ptr(), flags)
    })?;
    // SAFETY: the call returned a new descriptor, which nothing else owns.
    Errno::result(fd).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as _) })
}

/// Adds `attributes` to a mount and, if `recursive`, to every mount below it.
pub(crate) fn restrict(
    dir: impl AsFd,
    path: &(impl NixPath + ?Sized),
    attributes: u64,
    recursive: bool,
) -> nix::Result<()> {
    let change =
        libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (dir, size) = (dir.as_fd().as_raw_fd(), size_of_val(&change));
    let result = path.with_nix_path(|path| {
        // SAFETY: `path` is a C string, and `change` is a live mount_attr of the size given.
        unsafe {
            libc::syscall(
                libc::SYS_mount_setattr,
                dir,
                path.as_ptr(),
                flags,
                &raw const change,
                size,
            )
        }
    })?;
    Errno::result(result).map(drop)
}

/// Mounts the detached `tree` at `path`.
pub(crate) fn attach(
    tree: impl AsFd,
    dir: impl AsFd,
    path: &(impl NixPath + ?Sized),
) -> nix::Result<()> {
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
    let (tree, dir) = (tree.as_fd().as_raw_fd(), dir.as_fd().as_raw_fd());
    let result = path.with_nix_path(|path| {
        // SAFETY: both paths are C strings that outlive the call.
        unsafe {
            libc::syscall(libc::SYS_move_mount, tree, ITSELF.as_ptr(), dir, path.as_ptr(), flags)
        }
    })?;
    Errno::result(result).map(drop)
}

/// Whether something is mounted at `path`. A final link is not followed.
pub(crate) fn is_mount_point(path: &OsStr) -> nix::Result<bool> {
    // SAFETY: statx is plain integers, for which all zeroes is a valid value.
    let mut found: libc::statx = unsafe { std::mem::zeroed() };
    let result = path.with_nix_path(|path| {
        // SAFETY: `path` is a C string, and `found` is a live statx.
        unsafe {
            libc::syscall(
                libc::SYS_statx,
                libc::AT_FDCWD,
                path.as_ptr(),
                libc::AT_SYMLINK_NOFOLLOW,
                0,
                &raw mut found,
            )
        }
    })?;
    Errno::result(result)?;
    let root = libc::STATX_ATTR_MOUNT_ROOT as u64;
    if found.stx_attributes_mask & root == 0 {
        Err(Errno::ENOSYS)
    } else {
        Ok(found.stx_attributes & root != 0)
    }
}

/// The user namespace that owns the namespace `namespace`.
pub(crate) fn owner_of(namespace: impl AsFd) -> nix::Result<OwnedFd> {
    // SAFETY: NS_GET_USERNS takes no argument.
    let fd = unsafe { libc::ioctl(namespace.as_fd().as_raw_fd(), libc::NS_GET_USERNS) };
    // SAFETY: the call returned a new descriptor, which nothing else owns.
    Errno::result(fd).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// A path by which calls that take no descriptor reach what `fd` refers to.
pub(crate) fn path_of(fd: impl AsFd) -> String {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())
}
