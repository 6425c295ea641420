//! File operations that need no program inside. The tool is a fork of init that is confined as a
//! command is, so the policy alone decides. Its exit code is an error number.
//!
//! An entry is printed as `MODE SIZE MTIME NAME\0`, with the mode in hexadecimal.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::unistd::{Pid, geteuid};

use crate::unix::sys::process::{self, SingleThreaded};
use crate::unix::sys::{fds, signals};

/// Starts a process that calls `confine`, and then does what `args` say.
pub(super) fn start(args: &[OsString], confine: impl Fn() -> nix::Result<()>) -> io::Result<Pid> {
    let tool = || {
        confine()?;
        #[cfg(target_os = "linux")]
        crate::unix::linux::privileges::drop_as_exec_would()?;
        signals::reset_and_block()?;
        SigSet::empty().thread_set_mask()?;
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        // SAFETY: this is a new process, which exits when the operation is done.
        unsafe { fds::keep_only(&[input.as_fd(), output.as_fd()]) }?;
        perform(args, input, output)
    };
    // SAFETY: init never starts a thread.
    unsafe { SingleThreaded::assume() }.fork(0, |_| {
        process::exit(tool().map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |()| 0))
    })
}

fn perform(args: &[OsString], mut input: File, mut output: File) -> io::Result<()> {
    let [operation, path, rest @ ..] = args else { return Err(Errno::EINVAL.into()) };
    let path = Path::new(path);
    match (operation.to_str().unwrap_or_default(), rest) {
        ("read", [offset, length]) => {
            let mut file = open(path, File::options().read(true), libc::S_IRUSR)?;
            file.seek(SeekFrom::Start(number(offset, 10)?))?;
            io::copy(&mut file.take(number(length, 10)?), &mut output).map(drop)
        }
        (how @ ("write" | "append"), mode) => {
            let mut file = create(path, how == "append")?;
            // Before the content, which may be private.
            if let [mode] = mode {
                file.set_permissions(Permissions::from_mode(number(mode, 8)? as u32))?;
            }
            io::copy(&mut input, &mut file).map(drop)
        }
        ("stat", []) => describe(&fs::metadata(path)?, "".as_ref(), &mut output),
        ("list", []) => list(path, BufWriter::new(output)),
        ("mkdir", []) => fs::create_dir_all(path),
        ("remove", []) if fs::symlink_metadata(path)?.is_dir() => fs::remove_dir(path),
        ("remove-tree", []) if fs::symlink_metadata(path)?.is_dir() => fs::remove_dir_all(path),
        ("remove" | "remove-tree", []) => fs::remove_file(path),
        ("rename", [to]) => fs::rename(path, to),
        ("uid", []) => write!(output, "{}", geteuid()),
        _ => Err(Errno::EINVAL.into()),
    }
}

fn number(word: &OsStr, radix: u32) -> nix::Result<u64> {
    word.to_str().and_then(|word| u64::from_str_radix(word, radix).ok()).ok_or(Errno::EINVAL)
}

/// Opens a regular file, since any other could keep the caller waiting for ever. Root, too, needs
/// the owner's `right`: a caller who has taken that away means it.
fn open(path: &Path, options: &mut OpenOptions, right: libc::mode_t) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let found = file.metadata()?;
    match () {
        () if found.is_dir() => Err(Errno::EISDIR.into()),
        () if !found.is_file() => Err(Errno::EINVAL.into()),
        () if geteuid().is_root() && found.mode() as libc::mode_t & right == 0 => {
            Err(Errno::EACCES.into())
        }
        () => Ok(file),
    }
}

fn create(path: &Path, appends: bool) -> io::Result<File> {
    let attempt =
        || open(path, File::options().write(true).append(appends).create(true), libc::S_IWUSR);
    let file = match (attempt(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(parent).and_then(|()| attempt())?
        }
        (opened, _) => opened?,
    };
    // A link can lead to the host's sbx through /proc, and Linux 6.11 lets a running program be
    // written.
    let identity = |found: Metadata| (found.dev(), found.ino());
    if fs::metadata("/proc/self/exe").map(identity).ok() == Some(identity(file.metadata()?)) {
        return Err(Errno::ETXTBSY.into());
    }
    if appends { Ok(file) } else { file.set_len(0).map(|()| file) }
}

fn list(path: &Path, mut output: impl Write) -> io::Result<()> {
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        match entry.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            found => describe(&found?, &entry.file_name(), &mut output)?,
        }
    }
    output.flush()
}

fn describe(found: &Metadata, name: &OsStr, output: &mut impl Write) -> io::Result<()> {
    let numbers = format!("{:x} {} {} ", found.mode(), found.size(), found.mtime());
    output.write_all(&[numbers.as_bytes(), name.as_bytes(), b"\0"].concat())
}
