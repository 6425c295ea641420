#![doc = include_str!("../README.md")]

mod files;
mod network;
mod profile;
mod runtime;
mod writer;

pub use profile::Profile;
pub use runtime::Runtime;
