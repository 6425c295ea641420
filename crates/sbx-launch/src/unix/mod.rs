//! Starting a sandbox and talking to its init.
//!
//! The owner calls [`Link::start`]. Init, the first process of the sandbox, locks itself down and
//! then runs and supervises commands on request. It ends everything when its channel closes, so a
//! sandbox lives exactly as long as the owner's process.

mod channel;
mod entry;
mod failure;
mod inside;
mod link;
#[cfg(target_os = "linux")]
pub(crate) mod linux;
mod message;
pub mod spec;
mod sys;

pub use channel::Channel;
pub use entry::{Spawner, run_if_helper};
pub use failure::{Failure, Step};
pub use link::{HeadStart, Link, SocketMaker};
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub use linux::bare_main::start_as_rust_does;
pub use message::{Ending, Event, Exit, Request};
pub use sys::signals::SignalPipe;
pub use sys::tty::{copy_window_size, unread_bytes};
