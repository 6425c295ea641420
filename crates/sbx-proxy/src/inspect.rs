//! Handing over a connection whose requests must be read.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;

use sbx_policy::Error;
use sbx_policy::egress::Target;

use crate::report::{Denial, Reporter};
use crate::rules::Rules;
use crate::sync::WaitGuard;

/// Reads the requests to the hosts that [`Egress::inspects`](sbx_policy::egress::Egress::inspects).
pub trait Inspector: Send + Sync {
    /// Takes a connection over, and returns at once.
    fn serve(&self, connection: Inspected) -> io::Result<()>;

    /// Closes every connection.
    fn stop(&self);
}

/// A connection to an allowed host, of which nothing has been passed on. Neither socket blocks.
pub struct Inspected {
    /// From the sandbox.
    pub client: TcpStream,
    /// To an address that the rules allow for the target, or through the host's proxy.
    pub server: TcpStream,
    /// The head of a request in plain HTTP, if the client has sent that to the proxy itself.
    pub already_read: Vec<u8>,
    /// To be kept while the connection is open.
    pub permit: Permit,
}

/// The rules and the reports, for one connection.
pub struct Permit {
    pub(crate) target: Target,
    pub(crate) rules: Arc<Rules>,
    pub(crate) reporter: Arc<Reporter>,
    pub(crate) _open: Arc<WaitGuard>,
    /// Through which a withdrawal of its host ends the connection.
    pub(crate) _client: Arc<TcpStream>,
}

impl Permit {
    /// What the client dialled.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Whether only some requests may reach it.
    pub fn has_request_rules(&self) -> bool {
        let egress = self.rules.current();
        egress.requests().iter().any(|rule| rule.host().covers(&self.target))
    }

    /// Decides on a request, and reports a denial.
    pub fn check(&self, method: &str, path: &str) -> Result<(), Denial> {
        let decision = self.rules.current().decide_request(&self.target, method, path);
        if decision.is_allowed() {
            return Ok(());
        }
        let (reason, hint) = match decision.hint() {
            Some(hint) => (decision.reason().to_string(), hint),
            None => (
                format!("{}, and servers read this path in different ways", decision.reason()),
                "send a path with no empty or dot segment, backslash, %2f, %5c or %25",
            ),
        };
        Err(self.deny(method, path, reason, hint))
    }

    /// Reports a request that is denied for `reason`. `hint` says what would allow it.
    pub fn deny(&self, method: &str, path: &str, reason: String, hint: &str) -> Denial {
        let denial = Denial::request(&self.target, (method, path), reason, hint);
        self.reporter.deny(&denial);
        denial
    }

    /// Reports why something that the rules allow did not work.
    pub fn fail(&self, failure: &Error) {
        self.reporter.fail(failure);
    }
}
