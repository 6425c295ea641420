//! The far ends of the command's pseudo-terminals. They are in one folder with the user's own, and
//! Landlock takes no rule for a file that does not exist yet.

use std::fs;
use std::io;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use super::call::{Answer, Call};

/// `ioctl(master, TIOCGPTPEER, flags)`.
pub(super) fn by_master(call: &Call) -> io::Result<Answer> {
    match index_of(call, &call.int(0).to_string()) {
        Some(index) => give(call, &call.int(0).to_string(), index, call.int(2)),
        None => Ok(Answer::Continue),
    }
}

/// An `open` whose path is the argument at `place`, and whose flags follow. Landlock decides on any
/// other file than a terminal whose master the caller has.
pub(super) fn by_path(call: &Call, place: usize) -> io::Result<Answer> {
    let find = || {
        let index = call.path(place).ok()?.to_str()?.strip_prefix("/dev/pts/")?.parse().ok()?;
        let listing = fs::read_dir(format!("/proc/{}/fdinfo", call.thread())).ok()?;
        let mut numbers = listing.flatten().flat_map(|entry| entry.file_name().into_string());
        Some((numbers.find(|number| index_of(call, number) == Some(index))?, index))
    };
    find().map_or(Ok(Answer::Continue), |(master, index)| {
        give(call, &master, index, call.int(place + 1))
    })
}

/// The terminal whose master is the caller's descriptor of this number.
fn index_of(call: &Call, number: &str) -> Option<u32> {
    let about = fs::read_to_string(format!("/proc/{}/fdinfo/{number}", call.thread())).ok()?;
    about.lines().find_map(|line| line.strip_prefix("tty-index:"))?.trim().parse().ok()
}

fn give(call: &Call, master: &str, index: u32, flags: i32) -> io::Result<Answer> {
    let asked = OFlag::from_bits_truncate(flags) & (OFlag::O_ACCMODE | OFlag::O_NONBLOCK);
    let how = asked | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let terminal = open(format!("/dev/pts/{index}").as_str(), how, Mode::empty())?;
    // The index may have passed to another's terminal meanwhile. While that is open, it stays so.
    if index_of(call, master) != Some(index) {
        return Err(Errno::EIO.into());
    }
    Ok(Answer::Value(call.answer_with(terminal, flags)?.into()))
}
