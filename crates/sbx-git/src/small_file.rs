//! Reading a file that a sandbox may have replaced with anything.

use std::fs::OpenOptions;
use std::io::Read;
use std::path::Path;

/// What [`read`] reads at most.
pub const MAX_BYTES: u64 = 4 << 20;

/// The start of a regular file. A pipe or device gives `None` instead of blocking.
pub fn read(path: &Path) -> Option<Vec<u8>> {
    read_up_to(path, MAX_BYTES)
}

/// As [`read`], for a file of up to `most` bytes.
pub(crate) fn read_up_to(path: &Path, most: u64) -> Option<Vec<u8>> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        use nix::fcntl::OFlag;
        use std::os::unix::fs::OpenOptionsExt;
        options.custom_flags((OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits());
    }
    let file = options.read(true).open(path).ok()?;
    let size = file.metadata().ok().filter(|metadata| metadata.is_file())?.len();
    let mut bytes = Vec::with_capacity(size.min(most) as usize + 1);
    file.take(most).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
