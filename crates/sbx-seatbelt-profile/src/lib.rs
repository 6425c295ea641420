#![doc = include_str!("../README.md")]
#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod error;
mod files;
mod network;
mod profile;
mod runtime;
mod writer;

pub use profile::Profile;
pub use runtime::Runtime;
