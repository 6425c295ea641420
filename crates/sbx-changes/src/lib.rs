#![doc = include_str!("../README.md")]
#![cfg(target_os = "linux")]

mod apply;
mod baseline;
mod content;
mod dir;
mod entry;
mod git_index;
mod guard;
mod journal;
mod land;
mod patch;
mod pending;
mod review;
mod row;
mod scan;
mod stamp;
mod stored;
mod text;

pub use apply::{Applied, Apply};
pub use guard::Guard;
pub use patch::{LineCounts, Output};
pub use pending::{Pending, Run};
pub use review::{Change, ChangeKind, Review};

/// The entry point for the fuzzer.
#[cfg(fuzzing)]
pub fn fuzz_git_index(bytes: &[u8]) {
    let staged = git_index::staged(".git/index".as_ref(), bytes);
    assert!(staged.is_none_or(|staged| staged.len() < bytes.len()));
}
