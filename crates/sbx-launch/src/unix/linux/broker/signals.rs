//! `kill` from one command of an instance to another. Without a PID namespace each has a Landlock
//! domain of its own, which keeps init and the keepers out of its reach, and the other commands too.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::unistd::{Pid, getpgid};

use super::call::{Answer, Call};
use crate::unix::sys::process;

pub(super) fn kill(call: &Call) -> io::Result<Answer> {
    let own = keeper_of(call.thread());
    call.confirm()?;
    let targets: Vec<_> = match call.int(0) {
        pid @ 1.. => vec![Pid::from_raw(pid)],
        -1 | 0 => Vec::new(),
        group => {
            let group = Pid::from_raw(group.wrapping_neg());
            process::all().filter(|pid| getpgid(Some(*pid)) == Ok(group)).collect()
        }
    };
    let mut answer = Answer::Continue;
    for target in targets {
        // Taken before the check, it cannot come to mean another process.
        let Ok(handle) = handle_on(target) else { continue };
        if keeper_of(target).is_some_and(|keeper| Some(keeper) != own) {
            match send(&handle, call.int(1)) {
                Ok(()) | Err(Errno::ESRCH) => answer = Answer::Value(0),
                Err(errno) => return Err(errno.into()),
            }
        }
    }
    Ok(answer)
}

/// The child of init that `pid` descends from.
fn keeper_of(pid: Pid) -> Option<Pid> {
    // Bounded, since ids that are used again while this looks could make a circle.
    let line = std::iter::successors(process::parent_of(pid), |it| process::parent_of(*it));
    let line: Vec<_> = line.take(1000).collect();
    line.windows(2).find(|pair| pair[1] == Pid::this()).map(|pair| pair[0])
}

fn handle_on(pid: Pid) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes no pointers.
    let fd = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0) })?;
    // SAFETY: the call returned a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as _) })
}

fn send(handle: &OwnedFd, signal: i32) -> nix::Result<()> {
    let call = libc::SYS_pidfd_send_signal;
    // SAFETY: with a null siginfo the call reads no memory.
    Errno::result(unsafe { libc::syscall(call, handle.as_raw_fd(), signal, 0_usize, 0) }).map(drop)
}
