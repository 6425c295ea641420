#![doc = include_str!("../README.md")]

mod argv;
pub mod bwrap;
pub mod oci;
pub mod wsl;

pub use argv::{Arg, Argv, quote};
