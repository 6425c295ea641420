//! Terminals and pipes, through their ioctls.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{F_SETFD, FdFlag, fcntl};

/// Opens a terminal and makes it this session's own. Gives the master and the slave.
pub(crate) fn open_controlling() -> io::Result<(OwnedFd, OwnedFd)> {
    let pty = nix::pty::openpty(None, None)?;
    for fd in [&pty.master, &pty.slave] {
        fcntl(fd, F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    // SAFETY: TIOCSCTTY takes an integer, not a pointer.
    Errno::result(unsafe { libc::ioctl(pty.slave.as_raw_fd(), libc::TIOCSCTTY as _, 0) })?;
    Ok((pty.master, pty.slave))
}

/// Gives the terminal `to` the size of the terminal `from`.
pub fn copy_window_size(from: impl AsFd, to: impl AsFd) -> io::Result<()> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: TIOCGWINSZ writes one winsize, and `size` is one.
    Errno::result(unsafe {
        libc::ioctl(from.as_fd().as_raw_fd(), libc::TIOCGWINSZ, &raw mut size)
    })?;
    // SAFETY: TIOCSWINSZ reads one winsize.
    Errno::result(unsafe {
        libc::ioctl(to.as_fd().as_raw_fd(), libc::TIOCSWINSZ, &raw const size)
    })?;
    Ok(())
}

/// How many bytes wait in a pipe.
pub fn unread_bytes(pipe: impl AsFd) -> io::Result<usize> {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, and `count` is one.
    Errno::result(unsafe {
        libc::ioctl(pipe.as_fd().as_raw_fd(), libc::FIONREAD, &raw mut count)
    })?;
    Ok(count as usize)
}
