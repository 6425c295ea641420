#![doc = include_str!("../README.md")]
#![cfg(unix)]

mod expiry;
mod layer;
mod own;
mod store;
mod tree;

pub use expiry::expire;
pub use own::{Content, read_own, remove_own};
pub use store::{InUse, Listed, RunDir, Store};
pub use tree::is_small;
