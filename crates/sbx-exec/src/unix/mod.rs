//! Running on Linux and macOS, where every engine is driven through sbx's init.

mod boot;
mod disk;
mod failures;
#[cfg_attr(not(target_os = "linux"), path = "holder/unsupported.rs")]
mod holder;
pub(crate) mod instance;
mod kept;
mod limits;
mod listening;
mod live;
mod lost;
mod network;
mod network_watch;
mod questions;
mod refusals;
mod running;
mod streams;

pub(crate) use limits::forecast as forecast_limits;
pub(crate) use running::{Control, Running, Target, start};
