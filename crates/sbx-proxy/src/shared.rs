//! The state that a proxy's threads share.

use std::sync::Arc;

use crate::dial::Dialer;
use crate::inspect::Inspector;
use crate::latch::Latch;
use crate::pipes::Pipes;
use crate::pump::Pump;
use crate::report::Reporter;
use crate::sync::WaitGroup;
use crate::tunnels::Tunnels;

pub(crate) struct Shared {
    pub(crate) dialer: Dialer,
    pub(crate) reporter: Arc<Reporter>,
    pub(crate) pipes: Arc<Pipes>,
    pub(crate) pump: Pump,
    pub(crate) inspector: Option<Box<dyn Inspector>>,
    pub(crate) tunnels: Tunnels,
    /// Ends the accepting thread.
    pub(crate) closing: Latch,
    /// Ends every connection.
    pub(crate) stop: Arc<Latch>,
    pub(crate) connections: Arc<WaitGroup>,
    /// Connections that may still hold bytes which the sandbox sent.
    pub(crate) undelivered: Arc<WaitGroup>,
}
