#![doc = include_str!("../README.md")]
#![cfg(target_os = "linux")]

mod apply;
mod baseline;
mod content;
mod dir;
mod git_index;
mod guard;
mod journal;
mod land;
mod patch;
mod pending;
mod review;
mod scan;
mod stamp;
mod stored;
mod text;

pub use apply::{Applied, Apply};
pub use guard::Guard;
pub use patch::{LineCounts, Output};
pub use pending::{Pending, Run};
pub use review::{Change, ChangeKind, Review};
