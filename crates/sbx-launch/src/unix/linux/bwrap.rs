//! Starting bubblewrap with sbx's init as its command.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::stat::Mode;
use nix::unistd::Pid;

use super::loader;
use crate::setup::{Bwrap, BwrapArg};
use crate::unix::failure::{During, Result, Step};
use crate::unix::helper::{MARKER, Role};
use crate::unix::message::ToOwner;
use crate::unix::sys::mount::open_real;

/// Descriptors that bubblewrap inherits under their own numbers.
#[derive(Default)]
struct Inherited(Vec<OwnedFd>);

impl Inherited {
    fn add(&mut self, fd: OwnedFd) -> RawFd {
        self.0.push(fd);
        self.0[self.0.len() - 1].as_raw_fd()
    }

    fn add_data(&mut self, bytes: &[u8]) -> io::Result<RawFd> {
        let mut file = File::from(memfd_create("sbx", MFdFlags::MFD_CLOEXEC)?);
        file.write_all(bytes)?;
        file.rewind()?;
        Ok(self.add(file.into()))
    }

    /// A path by which the sandbox can execute a host file that it cannot see.
    fn add_program(&mut self, path: &Path) -> io::Result<OsString> {
        let fd = self.add(open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?);
        Ok(format!("/proc/self/fd/{fd}").into())
    }
}

/// Starts bubblewrap with an empty environment. Init holds `lock` for as long as it lives.
pub(in crate::unix) fn spawn(
    bwrap: &Bwrap,
    helper: &Path,
    owner: &ToOwner,
    diagnostics: BorrowedFd<'_>,
    lock: Option<BorrowedFd<'_>>,
) -> Result<Pid> {
    let mut inherited = Inherited::default();
    let mut options = Vec::new();
    for arg in &bwrap.args {
        let fd = match arg {
            BwrapArg::Text(text) => {
                options.extend(text.as_bytes().iter().chain(&[0]));
                continue;
            }
            BwrapArg::Data(bytes) => {
                inherited.add_data(bytes).during(Step::Supervise, "pass a file to bubblewrap")?
            }
            BwrapArg::Opened(path) => {
                let opened = open_real(path).or_else(|errno| match errno {
                    Errno::ENOSYS => open(
                        path.as_os_str(),
                        OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
                        Mode::empty(),
                    ),
                    _ => Err(errno),
                });
                inherited.add(opened.during_on(Step::Mount, "open", path)?)
            }
        };
        options.extend(format!("{fd}\0").bytes());
    }
    let options =
        inherited.add_data(&options).during(Step::Supervise, "pass options to bubblewrap")?;
    let mut argv: Vec<OsString> =
        ["bwrap", "--args", &options.to_string(), "--"].map(OsString::from).into();
    argv.extend(init_command(bwrap, helper, &mut inherited).during_on(
        Step::Helper,
        "open the helper",
        helper,
    )?);
    argv.extend([MARKER, Role::Init.as_str()].map(OsString::from));
    let streams = [owner.as_fd(), lock.unwrap_or(diagnostics), diagnostics];
    start(&bwrap.program, &argv, streams, &inherited).during_on(
        Step::Bwrap,
        "start",
        &bwrap.program,
    )
}

/// In an image, the host's loader and libraries must come along.
fn init_command(
    bwrap: &Bwrap,
    helper: &Path,
    inherited: &mut Inherited,
) -> io::Result<Vec<OsString>> {
    let mut command = Vec::new();
    if let Some((loader, libraries)) = loader::in_use().filter(|_| !bwrap.has_host_libraries) {
        let libraries = libraries
            .iter()
            .map(|path| inherited.add_program(path))
            .collect::<io::Result<Vec<_>>>()?;
        command = vec![
            inherited.add_program(&loader)?,
            "--inhibit-cache".into(),
            "--preload".into(),
            libraries.join(OsStr::new(":")),
        ];
    }
    command.push(inherited.add_program(helper)?);
    Ok(command)
}

fn start(
    program: &OsStr,
    argv: &[OsString],
    streams: [BorrowedFd<'_>; 3],
    inherited: &Inherited,
) -> io::Result<Pid> {
    let mut actions = PosixSpawnFileActions::init()?;
    for (target, stream) in (0..).zip(streams) {
        actions.add_dup2(stream.as_raw_fd(), target)?;
    }
    // Duplicating a descriptor onto itself clears its close-on-exec flag, in the child only.
    inherited.0.iter().try_for_each(|fd| actions.add_dup2(fd.as_raw_fd(), fd.as_raw_fd()))?;
    // In a group of its own, so that a signal to the owner's cannot strand a half-built sandbox.
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_flags(PosixSpawnFlags::POSIX_SPAWN_SETPGROUP)?;
    let argv =
        argv.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    Ok(posix_spawn(program, &actions, &attributes, &argv, &[] as &[CString])?)
}
