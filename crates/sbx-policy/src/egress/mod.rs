//! The ways through a sandbox's network boundary, and the decision on each connection.
//!
//! ```
//! use sbx_policy::egress::Egress;
//!
//! let mut egress = Egress::default();
//! egress.allow_host("*.example.com".parse()?);
//! assert!(egress.decide(&"api.example.com:443".parse()?).is_allowed());
//!
//! let ssh = egress.decide(&"git.example.com:22".parse()?);
//! assert_eq!(ssh.hint(), Some("--allow-host git.example.com:22"));
//! # Ok::<(), sbx_policy::Error>(())
//! ```

mod address;
mod decision;
mod host;
mod rules;
#[cfg(test)]
mod tests;
mod unique;

pub use decision::{Decision, Reason};
pub use host::{Host, HostName, Port, Target};
pub use rules::{AllowRule, DenyRule, Pin, Publish};
use unique::Unique;

/// What may cross the boundary. The default lets nothing through; adding a value twice is harmless.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Egress {
    allowed: Unique<AllowRule>,
    denied: Unique<DenyRule>,
    denied_by: Unique<(DenyRule, crate::Origin)>,
    pins: Unique<Pin>,
    host_ports: Unique<Port>,
    published: Unique<Publish>,
}

impl Egress {
    /// Adds an `--allow-host` rule.
    pub fn allow_host(&mut self, rule: AllowRule) -> &mut Self {
        self.allowed.push(rule);
        self
    }

    /// Adds a `--deny-host` rule, which wins over every `--allow-host`.
    pub fn deny_host(&mut self, rule: DenyRule) -> &mut Self {
        self.denied.push(rule);
        self
    }

    /// As [`deny_host`](Self::deny_host). If `origin` is a file, hints name it instead of the flag.
    pub fn deny_host_by(&mut self, rule: DenyRule, origin: crate::Origin) -> &mut Self {
        if let crate::Origin::File(_) = origin {
            self.denied_by.push((rule.clone(), origin));
        }
        self.deny_host(rule)
    }

    /// Adds an `--add-host` pin. It says where a name leads, and does not allow the name.
    pub fn add_host(&mut self, pin: Pin) -> &mut Self {
        self.pins.push(pin);
        self
    }

    /// Adds a `--host-port`.
    pub fn host_port(&mut self, port: Port) -> &mut Self {
        self.host_ports.push(port);
        self
    }

    /// Adds a `--publish` mapping.
    pub fn publish(&mut self, mapping: Publish) -> &mut Self {
        self.published.push(mapping);
        self
    }

    /// The `--allow-host` rules.
    pub fn allowed(&self) -> &[AllowRule] {
        &self.allowed
    }

    /// The `--deny-host` rules.
    pub fn denied(&self) -> &[DenyRule] {
        &self.denied
    }

    /// The `--add-host` pins.
    pub fn pins(&self) -> &[Pin] {
        &self.pins
    }

    /// The ports of the host's loopback that the sandbox may reach.
    pub fn host_ports(&self) -> &[Port] {
        &self.host_ports
    }

    /// The ports of the sandbox that the host may reach.
    pub fn published(&self) -> &[Publish] {
        &self.published
    }

    /// Whether any connection in or out is allowed. `--deny-host` and `--add-host` allow none.
    pub fn allows_connections(&self) -> bool {
        // Ratings depend on this, so a new list must be named here.
        let Self { allowed, host_ports, published, denied: _, denied_by: _, pins: _ } = self;
        !(allowed.is_empty() && host_ports.is_empty() && published.is_empty())
    }

    /// Whether all five lists are empty.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
