#![doc = include_str!("../README.md")]
#![cfg(target_os = "linux")]

mod cgroup;
mod control;
#[cfg(test)]
mod fixture_tests;
mod group;
mod hierarchy;
mod host;
mod leaf;
mod limits;
mod offer;
mod placement;
mod scope;

pub use cgroup::{Cgroup, Usage};
pub use limits::{Limits, Resource, Status};
pub use offer::{Mechanism, Offer, offers};
