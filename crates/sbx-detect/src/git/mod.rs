//! A repository's layout and the user's git identity, found without running git: git obeys the
//! repository's configuration, which a sandbox may have written.

mod config;
mod identity;
mod layout;
mod pointer;

pub use identity::home_files;
pub use layout::{Layout, enclosing_work_tree};

/// Entry points for the fuzzer.
#[cfg(fuzzing)]
pub mod fuzz {
    /// Feeds `bytes` to the parsers of files that a sandbox can write.
    pub fn parse(bytes: &[u8]) {
        super::config::parse(bytes);
        super::pointer::parse(bytes, b"gitdir: ");
    }
}

fn path_from_bytes(bytes: &[u8]) -> std::path::PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}
