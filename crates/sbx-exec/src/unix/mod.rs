//! Running on Linux and macOS, where every engine is driven through sbx's init.

mod boot;
mod engines;
mod failures;
pub(crate) mod instance;
mod limits;
mod live;
mod network;
mod running;
mod streams;

pub(crate) use engines::{Prepared, oci, plan, prepare};
pub(crate) use running::{Control, Running, start};
