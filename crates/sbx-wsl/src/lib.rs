#![doc = include_str!("../README.md")]

mod distribution;
mod errors;
mod flags;
mod paths;
mod run;

pub use distribution::Distribution;
pub use run::{Invocation, Program, Run};
