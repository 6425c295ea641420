//! Which flags an installed bubblewrap has. Distributions backport them, so versions do not tell.

use std::io;
use std::path::{Path, PathBuf};

use memchr::memmem;
use sbx_git::small_file;

/// An installed bubblewrap.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bwrap {
    /// The program.
    pub path: PathBuf,
    /// Whether it has `--tmp-overlay`.
    pub overlays: bool,
    /// Whether it has `--size`.
    pub sized_tmpfs: bool,
    /// Whether it has `--bind-fd`.
    pub bind_fd: bool,
}

impl Bwrap {
    /// Reads the flags from the usage text inside the program, which is far quicker than starting
    /// it. Only a wrapper, which has no such text, is asked with `--help`.
    ///
    /// Fails if the wrapper cannot be started, or takes more than five seconds and is ended.
    pub fn inspect(path: &Path) -> io::Result<Self> {
        let embedded = small_file::read(path)
            .filter(|bytes| bytes.starts_with(b"\x7fELF") && has_flag(bytes, "--unshare-user "));
        let usage = embedded.map_or_else(|| ask_for_help(path), Ok)?;
        // A setuid build refuses some of the flags that it lists.
        let is_plain = !Self::is_setuid(path);
        Ok(Self {
            path: path.to_owned(),
            overlays: is_plain && has_flag(&usage, "--tmp-overlay "),
            sized_tmpfs: is_plain && has_flag(&usage, "--size "),
            bind_fd: has_flag(&usage, "--ro-bind-fd "),
        })
    }

    /// Whether the program at `path` runs as its owner, and so may need no user namespace.
    pub fn is_setuid(path: &Path) -> bool {
        #[cfg(unix)]
        let mode = |metadata| std::os::unix::fs::MetadataExt::mode(&metadata);
        #[cfg(not(unix))]
        let mode = |_| 0;
        path.metadata().map_or(0, mode) & 0o4000 != 0
    }
}

/// Polls, since the caller may go on to fork and so can have no second thread.
#[cfg(unix)]
fn ask_for_help(path: &Path) -> io::Result<Vec<u8>> {
    use std::io::Read;
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};
    use std::time::{Duration, Instant};

    use nix::fcntl::{FcntlArg, OFlag, fcntl};
    use nix::sys::signal::{Signal, killpg};
    use nix::unistd::Pid;

    const TIMEOUT: Duration = Duration::from_secs(5);
    const MAX_BYTES: u64 = 1 << 20;

    let (reader, writer) = io::pipe()?;
    fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    let mut command = Command::new(path);
    command.arg("--help").stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let (mut wrapper, began) = (command.process_group(0).spawn()?, Instant::now());
    let (mut reader, mut usage) = (reader.take(MAX_BYTES), Vec::new());
    while began.elapsed() < TIMEOUT {
        let has_ended = wrapper.try_wait()?.is_some();
        // This takes what is there, and then fails because it would block.
        let _ = reader.read_to_end(&mut usage);
        if has_ended {
            return Ok(usage);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    killpg(Pid::from_raw(wrapper.id() as i32), Signal::SIGKILL)?;
    wrapper.wait()?;
    let message = format!("it did not answer --help within {} s", TIMEOUT.as_secs());
    Err(io::Error::new(io::ErrorKind::TimedOut, message))
}

#[cfg(not(unix))]
fn ask_for_help(_: &Path) -> io::Result<Vec<u8>> {
    Err(io::ErrorKind::Unsupported.into())
}

fn has_flag(usage: &[u8], flag: &str) -> bool {
    memmem::find(usage, flag.as_bytes()).is_some()
}
