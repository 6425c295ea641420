#![doc = include_str!("../README.md")]

mod argv;
pub mod bwrap;

pub use argv::{Arg, Argv, quote};
