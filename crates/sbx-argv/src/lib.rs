#![doc = include_str!("../README.md")]

mod argv;
pub mod bwrap;
#[doc(hidden)]
pub mod wsl;

pub use argv::{Arg, Argv, quote};
