//! Carrying on with this command line in a process that outlives the caller.
//!
//! The arguments travel over a socket, since one may be a secret. The new process keeps the
//! terminal until it is ready, so it can ask for a password and tell its own errors.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::{fs, process};

use nix::unistd;
use sbx_exec::{Error, ErrorKind};
use sbx_project::instances::Name;

use crate::output;

pub(super) const SUBCOMMAND: &str = "in-background";
/// Ends what the new process has for standard output, and says that it goes on.
const READY: u8 = 0;

/// The way back to the process that waits.
pub(super) struct Waiting(UnixStream);

fn failed(cause: impl Into<io::Error>) -> Error {
    let message = format!("cannot go on in the background: {}", cause.into());
    Error::new(ErrorKind::Setup, message, "check the limits on processes and open files")
}

/// Returns when the new process is ready or has ended, with the exit status to give.
pub(super) fn hand_over(instance: &Name) -> Result<i32, Error> {
    let (mut near, far) = UnixStream::pair().map_err(failed)?;
    let program = std::env::current_exe().map_err(failed)?;
    let mut child = process::Command::new(program)
        .arg0("sbx")
        .args([SUBCOMMAND, instance.as_str()])
        .stdout(OwnedFd::from(far))
        .spawn()
        .map_err(failed)?;
    let args: Vec<_> = std::env::args_os().map(OsString::into_encoded_bytes).collect();
    let mut said = Vec::new();
    // If any of this fails the process has ended, and its status says more.
    let _ = near
        .write_all(&args.join(&0))
        .and_then(|()| near.shutdown(std::net::Shutdown::Write))
        .and_then(|()| near.read_to_end(&mut said));
    let is_ready = said.pop_if(|last| *last == READY).is_some();
    output::print(said)?;
    if is_ready {
        return Ok(0);
    }
    let status = child.wait().map_err(failed)?;
    status.code().ok_or_else(|| failed(io::Error::other(status.to_string())))
}

/// In the new process: the command line that was handed over.
pub(super) fn receive() -> Result<(Vec<OsString>, Waiting), Error> {
    close_inherited();
    let mut socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned().map_err(failed)?);
    let mut line = Vec::new();
    socket.read_to_end(&mut line).map_err(|_| misused())?;
    let args = line.split(|&byte| byte == 0).map(|arg| OsStr::from_bytes(arg).into()).collect();
    Ok((args, Waiting(socket)))
}

pub(super) fn misused() -> Error {
    let message = format!("{SUBCOMMAND} is for sbx's own use");
    Error::new(ErrorKind::Invalid, message, "use `sbx start` or `sbx exec --detach`")
}

/// A pipe or lock that the caller left open would otherwise be held for the instance's life.
fn close_inherited() {
    let entries = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    open.into_iter().filter(|fd| *fd > 2).for_each(|fd| _ = unistd::close(fd));
}

impl Waiting {
    /// Leaves the caller's terminal, streams and folder, and lets it return. Fails if it has gone.
    pub(super) fn release(mut self) -> Result<(), Error> {
        let null = fs::File::options().read(true).write(true).open("/dev/null").map_err(failed)?;
        std::env::set_current_dir("/").map_err(failed)?;
        unistd::setsid()
            .and_then(|_| unistd::dup2_stdin(&null))
            .and_then(|()| unistd::dup2_stdout(&null))
            .and_then(|()| unistd::dup2_stderr(&null))
            .map_err(failed)?;
        self.0.write_all(&[READY]).map_err(failed)
    }
}
