#![doc = include_str!("../README.md")]
#![cfg(target_os = "linux")]

mod apply;
mod baseline;
mod content;
mod dir;
mod discard;
mod entry;
mod git_data;
mod guard;
mod journal;
mod land;
mod named;
mod origin;
mod outline;
mod patch;
mod pending;
mod protected;
mod review;
mod row;
mod scan;
mod stamp;
mod stored;
mod text;

pub use apply::{Applied, Apply};
pub use baseline::Doubt;
pub use guard::Guard;
pub use patch::{LineCounts, Output};
pub use pending::{Pending, Run};
pub use protected::{Hidden, Item, Protected, Refusal, Showing, Window};
pub use review::{Change, ChangeKind, Review};
