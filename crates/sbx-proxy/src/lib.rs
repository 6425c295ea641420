#![cfg_attr(unix, doc = include_str!("../README.md"))]
#![cfg_attr(not(unix), doc = "Empty on this platform: the proxy needs Unix.")]
#![cfg(unix)]

mod dial;
mod explicit;
#[cfg(any(fuzzing, test))]
#[cfg_attr(not(fuzzing), allow(unreachable_pub))]
pub mod fuzzing;
mod inspect;
mod latch;
mod offline;
mod parse;
mod pipes;
mod proxy;
mod publish;
mod pump;
mod relay;
mod report;
mod rules;
mod server;
mod session;
mod shared;
mod sockets;
mod sync;
#[cfg(target_os = "linux")]
mod transparent;
mod tunnels;
mod upstream;
mod wire;

pub use explicit::Endpoint;
pub use inspect::{Inspected, Inspector, Permit};
pub use offline::OfflineResolver;
pub use proxy::{Builder, Proxy, Standby};
pub use report::{Denial, DenialKind, Summary};
#[cfg(target_os = "linux")]
pub use transparent::SocketRequest;
pub use upstream::Upstream;
