#![doc = include_str!("../README.md")]
#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod argv;
pub mod bwrap;

pub use argv::{Arg, Argv, quote};
