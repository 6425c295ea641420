#![doc = include_str!("../README.md")]
#![cfg(target_os = "linux")]

mod cgroup;
mod control;
#[cfg(test)]
mod fixture_tests;
mod group;
mod host;
mod limits;
mod scope;
mod unified;

pub use cgroup::{Cgroup, Usage};
pub use host::{Mechanism, Offer, offers};
pub use limits::{Limits, Resource, Status};
