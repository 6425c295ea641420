#![doc = include_str!("../README.md")]

mod allow_list;
mod carried;
pub mod config;
mod edits;
mod global;
mod guarded;
pub mod harmless;
mod ignored;
pub mod index;
mod planted;
mod pointer;
mod repositories;
pub mod small_file;
mod tracked;
mod work_tree;

pub use carried::{Carried, Inside};
pub use edits::{changed_keys, replay};
pub use global::Global;
pub use guarded::Guarded;
pub use ignored::Ignored;
pub use planted::is_redirected;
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

/// Whether the work tree of `git_dir` seems to have had a commit or tag made since `time`.
pub fn has_commit_since(git_dir: &std::path::Path, time: std::time::SystemTime) -> bool {
    // The clock for files lags by up to a tick.
    let time = time - std::time::Duration::from_millis(10);
    let is_new = |name| {
        git_dir.join(name).metadata().and_then(|it| it.modified()).is_ok_and(|it| it >= time)
    };
    let is_made = |log: Vec<u8>| {
        let last = log.rsplit(|&byte| byte == b'\t').next().map(String::from_utf8_lossy);
        let only_moves = ["checkout:", "reset:", "clone:", "Fast-forward"];
        last.is_some_and(|message| !only_moves.iter().any(|kind| message.contains(kind)))
    };
    is_new("COMMIT_EDITMSG")
        || is_new("logs/HEAD")
            && small_file::read_up_to(&git_dir.join("logs/HEAD"), 16 << 20).is_some_and(is_made)
}

/// The branch that is checked out in `git_dir`.
pub fn branch(git_dir: &std::path::Path) -> Option<String> {
    let name = pointer::read(&git_dir.join("HEAD"), b"ref: refs/heads/")?;
    Some(name.to_string_lossy().into_owned())
}
