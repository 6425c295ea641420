#![doc = include_str!("../README.md")]
#![cfg(target_os = "linux")]

mod apply;
mod baseline;
mod content;
mod dir;
mod discard;
mod entry;
mod feed;
mod follower;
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
mod refreshed;
mod rescan;
mod review;
mod row;
mod scan;
mod scope;
mod stale;
mod stamp;
mod stored;
mod table;
mod text;
mod watch;

pub use apply::{Applied, Apply};
pub use baseline::Doubt;
pub use feed::Feed;
pub use guard::Guard;
pub use patch::{LineCounts, Output};
pub use pending::{Pending, Run};
pub use protected::{Hidden, Item, Protected, Refusal, Showing, Window};
pub use review::{Change, ChangeKind, Review};
