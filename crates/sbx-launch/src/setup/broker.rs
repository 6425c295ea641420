//! What init allows when it makes a socket call in the command's place.

use std::ffi::OsString;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SocketRules {
    /// The Unix sockets that may be reached, besides those on which the command listens.
    pub granted: Vec<OsString>,
    pub network: Reach,
    /// Whether Landlock refuses every connection that these rules would, so that the kernel can be
    /// left to connect a socket that init has no copy of.
    pub is_backed: bool,
}

/// What may be reached by an address that is not a path.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    /// Everything, since the network namespace is the sandbox's own.
    Namespace,
    /// Every Internet address, and the command's own abstract sockets.
    #[default]
    Internet,
    /// The command's own servers, which are on the host's loopback.
    Loopback {
        /// The host's servers there that may be reached too.
        on_host: Vec<SocketAddr>,
        /// The only ports on which the command may listen; `None` is any.
        served: Option<Vec<u16>>,
    },
}
