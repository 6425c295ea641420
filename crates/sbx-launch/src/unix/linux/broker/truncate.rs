//! `truncate`, which Landlock does not see before ABI 3. Opening for writing, it does.

use std::io;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::{Mode, fstat};
use nix::unistd::ftruncate;

use super::call::{Answer, Call};
use crate::unix::linux::landlock::Rules;
use crate::unix::sys::mount::path_of;
use crate::unix::sys::process;

pub(super) fn by_path(call: &Call, rules: &Rules, max_size: Option<u64>) -> io::Result<Answer> {
    let (file, length) = (call.resolve(&call.path(0)?)?, call.arg(1) as i64);
    let (found, path) = (fstat(&file)?, path_of(&file));
    let is_too_long = length > found.st_size && max_size.is_some_and(|max| length as u64 > max);
    match found.st_mode & libc::S_IFMT {
        libc::S_IFREG if is_too_long => Err(Errno::EFBIG),
        libc::S_IFREG => process::run_in_child(|| {
            rules.restrict_self()?;
            let flags = OFlag::O_WRONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
            ftruncate(open(path.as_str(), flags, Mode::empty())?, length)
        }),
        libc::S_IFDIR => Err(Errno::EISDIR),
        _ => Err(Errno::EINVAL),
    }?;
    Ok(Answer::Value(0))
}
