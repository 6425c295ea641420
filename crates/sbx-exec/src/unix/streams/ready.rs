//! Waiting on descriptors that may be terminals.

use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::select::{FD_SETSIZE, FdSet, select};
use nix::sys::time::{TimeVal, TimeValLike};

/// Says which of `fds` are ready. After a signal or the timeout, none is.
pub(in crate::unix) fn wait(
    fds: &mut [PollFd<'_>],
    timeout: Option<Duration>,
) -> nix::Result<Vec<bool>> {
    let polled = poll(fds, timeout.and_then(|timeout| PollTimeout::try_from(timeout).ok()));
    // macOS cannot poll `/dev/tty`, and says so at once.
    let is_refused = |fd: &PollFd<'_>| fd.revents().is_some_and(|it| it == PollFlags::POLLNVAL);
    let ready = polled.and_then(|_| match fds.iter().any(is_refused) {
        true => by_select(fds, timeout),
        false => Ok(fds.iter().map(|fd| fd.any().unwrap_or(true)).collect()),
    });
    if ready == Err(Errno::EINTR) { Ok(vec![false; fds.len()]) } else { ready }
}

fn by_select(fds: &[PollFd<'_>], timeout: Option<Duration>) -> nix::Result<Vec<bool>> {
    if fds.iter().any(|fd| fd.as_fd().as_raw_fd() as usize >= FD_SETSIZE) {
        return Err(Errno::EMFILE);
    }
    let [mut reading, mut writing] = [PollFlags::POLLIN, PollFlags::POLLOUT].map(|event| {
        let mut set = FdSet::new();
        fds.iter().filter(|fd| fd.events().contains(event)).for_each(|fd| set.insert(fd.as_fd()));
        set
    });
    let mut timeout = timeout.map(|timeout| TimeVal::microseconds(timeout.as_micros() as i64));
    select(None, &mut reading, &mut writing, None, timeout.as_mut())?;
    Ok(fds.iter().map(|fd| reading.contains(fd.as_fd()) || writing.contains(fd.as_fd())).collect())
}

#[cfg(test)]
mod tests {
    use std::io::{Write, pipe};

    use super::*;

    #[test]
    fn select_finds_the_same_descriptors_ready_as_poll() {
        let [(empty, open), (filled, mut writer)] = [(); 2].map(|()| pipe().unwrap());
        writer.write_all(b"x").unwrap();
        let mut fds = [
            PollFd::new(empty.as_fd(), PollFlags::POLLIN),
            PollFd::new(filled.as_fd(), PollFlags::POLLIN),
            PollFd::new(open.as_fd(), PollFlags::POLLOUT),
        ];
        assert_eq!(wait(&mut fds, None).unwrap(), [false, true, true]);
        assert_eq!(by_select(&fds, None).unwrap(), [false, true, true]);
        assert_eq!(by_select(&fds[..1], Some(Duration::from_millis(1))).unwrap(), [false]);
    }
}
