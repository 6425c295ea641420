#![doc = include_str!("../README.md")]

mod options;
#[cfg(unix)]
mod unix;

pub use options::{Options, RunOptions};
#[cfg(unix)]
pub use unix::{Client, Container, explain, podman_behind};
