#![doc = include_str!("../README.md")]
#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod distribution;
mod errors;
mod flags;
mod paths;
mod run;

pub use distribution::Distribution;
pub use run::{Invocation, Program, Run};
