//! The one decision that the proxy enforces and `sbx why connect` explains.

use std::fmt;
use std::net::IpAddr;

use super::address::is_public;
use super::rules::DEFAULT_PORTS;
use super::{AllowRule, DenyRule, Egress, Host, HostName, Port, RequestRule, Target};

/// What settled a decision. Displays as the flag, or in words where no flag did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Allowed by this `--allow-host`.
    AllowHost(AllowRule),
    /// Allowed by this `--host-port`.
    HostPort(Port),
    /// Denied by this `--deny-host`.
    DenyHost(DenyRule),
    /// Denied because no rule covers the host and port.
    NotListed,
    /// Denied because the name leads to this loopback, private or link-local address.
    PrivateAddress(IpAddr),
    /// Allowed by this `--allow-request`.
    AllowRequest(RequestRule),
    /// Denied because the host has these `--allow-request` rules, and none matches.
    OtherRequests(Vec<RequestRule>),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AllowHost(rule) => write!(f, "--allow-host {rule}"),
            Self::HostPort(port) => write!(f, "--host-port {port}"),
            Self::DenyHost(rule) => write!(f, "--deny-host {rule}"),
            Self::NotListed => f.write_str("no rule allows it"),
            Self::PrivateAddress(ip) => write!(f, "it resolves to {ip}, which is not public"),
            Self::AllowRequest(rule) => write!(f, "--allow-request '{rule}'"),
            Self::OtherRequests(rules) => {
                let rules: Vec<_> = rules.iter().map(|rule| format!("'{rule}'")).collect();
                write!(f, "--allow-request allows only {}", rules.join(", "))
            }
        }
    }
}

/// Whether a connection is allowed, why, and what would allow it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    reason: Reason,
    hint: Option<String>,
}

impl Decision {
    /// Whether the connection may be made.
    pub fn is_allowed(&self) -> bool {
        matches!(self.reason, Reason::AllowHost(_) | Reason::HostPort(_) | Reason::AllowRequest(_))
    }

    /// The rule that settled it.
    pub fn reason(&self) -> &Reason {
        &self.reason
    }

    /// For a denial, the flag to add, or `remove --deny-host RULE`.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl Egress {
    /// Decides on a connection, with no lookup. Each address that an allowed name then resolves to
    /// must pass [`decide_address`](Self::decide_address).
    pub fn decide(&self, target: &Target) -> Decision {
        let (host, port) = (target.host(), target.port());
        let listed = if host.is_localhost() && self.host_ports.contains(&port) {
            Decision { reason: Reason::HostPort(port), hint: None }
        } else if let Some(rule) = self.allowed.iter().find(|rule| rule.covers(target)) {
            Decision { reason: Reason::AllowHost(rule.clone()), hint: None }
        } else {
            Decision { reason: Reason::NotListed, hint: Some(flag_for(target)) }
        };
        self.unless_denied(host, listed)
    }

    /// Decides on a connection to `target` at one `address` that its name resolves to.
    pub fn decide_address(&self, target: &Target, address: IpAddr) -> Decision {
        let address = address.to_canonical();
        let by_name = self.decide(target);
        let (Reason::AllowHost(_), Host::Name(name)) = (&by_name.reason, target.host()) else {
            return by_name;
        };
        let given = self.pinned(name).any(|pinned| pinned == address)
            || self.allowed.iter().any(|rule| rule.address() == Some(address));
        let decision = if given || is_public(address) {
            by_name
        } else {
            let hint = Some(format!("--add-host {name}:{address}"));
            Decision { reason: Reason::PrivateAddress(address), hint }
        };
        self.unless_denied(&Host::Ip(address), decision)
    }

    /// Whether sbx reads the requests to `target`, to match them or to add a secret.
    pub fn inspects(&self, target: &Target) -> bool {
        let requests = self.requests.iter().map(RequestRule::host);
        requests.chain(self.secret_hosts.iter().map(|it| it.host())).any(|it| it.covers(target))
    }

    /// Decides on a request to `target`, whose `path` is as it was sent and has no query. A denial
    /// has no hint if servers read that path in different ways.
    pub fn decide_request(&self, target: &Target, method: &str, path: &str) -> Decision {
        let connection = self.decide(target);
        let rules = || self.requests.iter().filter(|rule| rule.host().covers(target));
        if !connection.is_allowed() || rules().next().is_none() {
            return connection;
        }
        match rules().find(|rule| rule.matches(method, path)) {
            Some(rule) => Decision { reason: Reason::AllowRequest(rule.clone()), hint: None },
            None => Decision {
                reason: Reason::OtherRequests(rules().cloned().collect()),
                hint: RequestRule::text_for(method, target, path)
                    .map(|rule| format!("--allow-request '{rule}'")),
            },
        }
    }

    /// The rule to ask the user for, if only the lack of one denies a public `target`.
    pub fn rule_to_ask_for(&self, target: &Target) -> Option<AllowRule> {
        let is_open = self.asks && self.decide(target).reason == Reason::NotListed;
        AllowRule::for_public(target).filter(|_| is_open)
    }

    /// The ports on which `*` allows every public host.
    pub fn ports_of_any_host(&self) -> impl Iterator<Item = Port> {
        self.allowed
            .iter()
            .filter(|rule| rule.is_for_any_host())
            .flat_map(AllowRule::ports)
            .copied()
    }

    /// The addresses that `--add-host` gives a name, in order.
    pub fn pinned(&self, name: &HostName) -> impl Iterator<Item = IpAddr> {
        self.pins.iter().filter(move |pin| pin.name() == name).map(|pin| pin.address())
    }

    /// The ports on which [`decide`](Self::decide) allows a host by an `--allow-host` rule.
    pub fn allowed_ports(&self, host: &Host) -> Vec<Port> {
        if self.denied.iter().any(|rule| rule.matches(host)) {
            return Vec::new();
        }
        let rules = self.allowed.iter().filter(|rule| rule.matches(host));
        let mut ports: Vec<Port> = rules.flat_map(AllowRule::ports).copied().collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    fn unless_denied(&self, host: &Host, otherwise: Decision) -> Decision {
        let rules: Vec<_> = self.denied.iter().filter(|rule| rule.matches(host)).collect();
        let Some(&first) = rules.first() else { return otherwise };
        let written = |rule: &&DenyRule| match self.denied_by.iter().find(|(own, _)| own == *rule) {
            Some((_, place)) => format!("deny_host {rule} at {place}"),
            None => format!("--deny-host {rule}"),
        };
        let flags: Vec<_> = rules.iter().map(written).collect();
        let addition = otherwise.hint.map(|flag| format!(" and add {flag}")).unwrap_or_default();
        let hint = Some(format!("remove {}{addition}", flags.join(" ")));
        Decision { reason: Reason::DenyHost(first.clone()), hint }
    }
}

fn flag_for(target: &Target) -> String {
    let unspecified = matches!(target.host(), Host::Ip(ip) if ip.is_unspecified());
    if target.host().is_localhost() || unspecified {
        format!("--host-port {}", target.port())
    } else if DEFAULT_PORTS.contains(&target.port()) {
        format!("--allow-host {}", target.host())
    } else {
        format!("--allow-host {target}")
    }
}
