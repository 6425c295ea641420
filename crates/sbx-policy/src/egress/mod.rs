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
mod request;
mod rules;
#[cfg(test)]
mod tests;
mod unique;

pub use decision::{Decision, Reason};
pub use host::{Host, HostName, Port, Target};
pub use request::RequestRule;
pub use rules::{AllowRule, DenyRule, Pin, Publish, SecretHost};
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
    requests: Unique<RequestRule>,
    secret_hosts: Unique<SecretHost>,
    asks: bool,
}

impl Egress {
    /// Adds an `--allow-host` rule.
    pub fn allow_host(&mut self, rule: AllowRule) -> &mut Self {
        self.allowed.push(rule);
        self
    }

    /// Takes an `--allow-host` rule back, and gives whether there was such a rule.
    pub fn withdraw_host(&mut self, rule: &AllowRule) -> bool {
        self.allowed.remove(rule)
    }

    /// Adds an `--allow-request` rule. Its host is allowed, and gets only requests that match one.
    pub fn allow_request(&mut self, rule: RequestRule) -> &mut Self {
        self.allowed.push(rule.host().clone());
        self.requests.push(rule);
        self
    }

    /// Adds a `--secret-host` rule, and allows its host. The policy must set the variable.
    pub fn secret_host(&mut self, rule: SecretHost) -> &mut Self {
        self.allowed.push(rule.host().clone());
        self.secret_hosts.push(rule);
        self
    }

    /// Sets `--ask`: whether the user is asked about a public host that no rule names.
    pub fn ask(&mut self, asks: bool) -> &mut Self {
        self.asks = asks;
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

    /// The `--allow-request` rules.
    pub fn requests(&self) -> &[RequestRule] {
        &self.requests
    }

    /// The `--secret-host` rules.
    pub fn secret_hosts(&self) -> &[SecretHost] {
        &self.secret_hosts
    }

    /// Whether `--ask` is set.
    pub fn asks(&self) -> bool {
        self.asks
    }

    /// The `--allow-host` rules, with the hosts of `--allow-request` and `--secret-host`.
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
        let Self {
            host_ports,
            published,
            allowed: _,
            asks: _,
            denied: _,
            denied_by: _,
            pins: _,
            requests: _,
            secret_hosts: _,
        } = self;
        self.allows_hosts() || !host_ports.is_empty() || !published.is_empty()
    }

    /// Whether a host other than this one may be reached, by a rule or by asking.
    pub fn allows_hosts(&self) -> bool {
        self.asks || !self.allowed.is_empty()
    }

    /// Whether nothing at all is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
