#![doc = include_str!("../README.md")]

mod allow_list;
pub mod config;
mod edits;
mod global;
mod guarded;
pub mod harmless;
mod identity;
pub mod index;
mod pointer;
mod repositories;
pub mod small_file;
mod tracked;
mod work_tree;

pub use edits::{changed_keys, replay};
pub use global::Global;
pub use guarded::Guarded;
pub use repositories::Repositories;
pub use work_tree::{DotGit, enclosing_work_tree};

/// Feeds `bytes` to the parsers of files that a sandbox can write.
#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8]) {
    replay(b"", bytes, b"[core]\n\tbare = false\n");
    pointer::parse(bytes, b"gitdir: ");
    harmless::config("/".as_ref(), b"", b"", bytes);
}

fn path_from_bytes(bytes: &[u8]) -> std::path::PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// The branch that is checked out in `git_dir`.
pub fn branch(git_dir: &std::path::Path) -> Option<String> {
    let name = pointer::read(&git_dir.join("HEAD"), b"ref: refs/heads/")?;
    Some(name.to_string_lossy().into_owned())
}
