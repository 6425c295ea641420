//! Descriptors: leaving the caller's behind, and waiting on several.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Closes every descriptor but `kept`, and puts `/dev/null` on the standard three.
///
/// # Safety
///
/// Nothing may use or drop another descriptor that is open now. A process that has just been
/// forked or started, and that ends with `_exit`, satisfies this.
pub(crate) unsafe fn keep_only(kept: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut kept: Vec<_> = kept.iter().map(AsRawFd::as_raw_fd).collect();
    kept.extend([0, 1, 2]);
    kept.sort_unstable();
    let ends = kept.iter().skip(1).map(|next| next - 1).chain([RawFd::MAX]);
    let mut gaps = kept.iter().map(|fd| fd + 1).zip(ends).filter(|(first, last)| first <= last);
    // SAFETY: the caller gives up these descriptors.
    if !gaps.all(|(first, last)| unsafe { close_range(first, last) }) {
        let listing = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
        let open: Vec<RawFd> = std::fs::read_dir(listing)?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect();
        for fd in open.into_iter().filter(|fd| !kept.contains(fd)) {
            // SAFETY: as above.
            unsafe { libc::close(fd) };
        }
    }
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)?;
    nix::unistd::dup2_stdout(&null)?;
    Ok(nix::unistd::dup2_stderr(&null)?)
}

#[cfg(target_os = "linux")]
unsafe fn close_range(first: RawFd, last: RawFd) -> bool {
    // SAFETY: the call takes no pointers, and the caller gives up these descriptors.
    unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) == 0 }
}

#[cfg(not(target_os = "linux"))]
unsafe fn close_range(_: RawFd, _: RawFd) -> bool {
    false
}

/// Waits until a descriptor is ready or `deadline` passes, and says which are ready.
pub(crate) fn wait_for<const N: usize>(
    watched: [Option<(BorrowedFd<'_>, PollFlags)>; N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    let mut fds: Vec<_> =
        watched.iter().flatten().map(|(fd, flags)| PollFd::new(*fd, *flags)).collect();
    let timeout = deadline.map_or(PollTimeout::NONE, |deadline| {
        let millis = deadline.saturating_duration_since(Instant::now()).as_micros().div_ceil(1000);
        PollTimeout::try_from(millis).unwrap_or(PollTimeout::MAX)
    });
    match poll(&mut fds, timeout) {
        Ok(_) | Err(Errno::EINTR) => {}
        Err(errno) => return Err(errno.into()),
    }
    let mut ready = fds.iter().map(|fd| fd.any().unwrap_or(true));
    Ok(watched.map(|fd| fd.is_some() && ready.next() == Some(true)))
}

/// Watches `fd` for something to read.
pub(crate) fn readable(fd: &impl std::os::fd::AsFd) -> Option<(BorrowedFd<'_>, PollFlags)> {
    Some((fd.as_fd(), PollFlags::POLLIN))
}
