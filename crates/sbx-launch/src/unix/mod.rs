//! Starting a sandbox and talking to its init.
//!
//! The owner calls [`Link::start`], as early as it can, and then [`Link::set_up`]. Init, the first
//! process of the sandbox, carries the set-up out and then runs and supervises commands on request.
//! It ends everything when its channel closes, so a sandbox lives exactly as long as the owner's
//! process.

mod channel;
mod entry;
mod failure;
mod helper;
pub(crate) mod init;
mod launcher;
mod link;
#[cfg(target_os = "linux")]
pub(crate) mod linux;
mod message;
mod sys;

pub use channel::{Channel, decode};
pub use entry::run_if_helper;
pub use failure::{Failure, Step};
pub use helper::Spawner;
pub use link::{Link, SocketMaker};
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
pub use linux::resolvers::use_built_in_resolvers;
#[cfg(target_os = "linux")]
pub use linux::{namespaces::enter_user_namespace, subordinate_ids::find as subordinate_ids};
pub use message::{Event, Request, ToInit};
#[cfg(target_os = "macos")]
pub(crate) use sys::darwin;
pub use sys::signals::SignalPipe;
pub use sys::tty::{copy_window_size, unread_bytes};
