//! Which flags an installed bubblewrap has. Distributions backport them, so versions do not tell.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use memchr::memmem;

use crate::small_file;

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
    pub fn inspect(path: &Path) -> Self {
        let embedded = small_file::read(path)
            .filter(|bytes| bytes.starts_with(b"\x7fELF") && has_flag(bytes, "--unshare-user "));
        let usage = embedded.unwrap_or_else(|| {
            let help = Command::new(path).arg("--help").stdin(Stdio::null()).output();
            help.map(|help| [help.stdout, help.stderr].concat()).unwrap_or_default()
        });
        let is_plain = !is_setuid(path);
        Self {
            path: path.to_owned(),
            overlays: is_plain && has_flag(&usage, "--tmp-overlay "),
            sized_tmpfs: is_plain && has_flag(&usage, "--size "),
            bind_fd: has_flag(&usage, "--ro-bind-fd "),
        }
    }
}

fn has_flag(usage: &[u8], flag: &str) -> bool {
    memmem::find(usage, flag.as_bytes()).is_some()
}

/// A setuid build refuses some of the flags that it lists.
#[cfg(unix)]
fn is_setuid(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    path.metadata().is_ok_and(|metadata| metadata.mode() & 0o4000 != 0)
}

#[cfg(not(unix))]
fn is_setuid(_: &Path) -> bool {
    false
}
