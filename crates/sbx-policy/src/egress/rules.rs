//! The values of the network flags. Each displays as text that parses back to it.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use super::address::is_public;
use super::host::{Host, HostName, Port, Target, parse_ip, split_port};
use crate::Error;

pub(super) const DEFAULT_PORTS: [Port; 2] = [Port::HTTP, Port::HTTPS];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Pattern {
    Exact(Host),
    Below(HostName),
    /// Every name, and every public address.
    Any,
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, Error> {
        let parent = text.strip_prefix("*.");
        if parent.unwrap_or(text).contains('*') {
            return Err(Error::invalid(
                format!("{text:?} has a '*' that does not stand for the subdomains of a name"),
                "write *.example.com, or allow '*' for every public host",
            ));
        }
        match parent {
            Some(parent) => HostName::parse_unicode(parent).map(Self::Below),
            None => Host::parse_unicode(text).map(Self::Exact),
        }
    }

    fn matches(&self, host: &Host) -> bool {
        match (self, host) {
            (Self::Exact(exact), Host::Ip(ip)) => *exact == Host::Ip(ip.to_canonical()),
            (Self::Exact(exact), host) => exact == host,
            (Self::Below(parent), Host::Name(name)) => name.is_below(parent),
            (Self::Below(_), Host::Ip(_)) => false,
            (Self::Any, Host::Name(name)) => name.as_str().rsplit('.').next() != Some("localhost"),
            (Self::Any, Host::Ip(ip)) => is_public(*ip),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(host) => host.fmt(f),
            Self::Below(parent) => write!(f, "*.{parent}"),
            Self::Any => f.write_str("*"),
        }
    }
}

/// `--allow-host`: `NAME`, `*.NAME` (subdomains at any depth), an address or `*` (every public
/// host), with an optional `:PORT`. Without one it covers ports 80 and 443.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AllowRule {
    pattern: Pattern,
    port: Option<Port>,
}

impl AllowRule {
    /// Whether the rule names this host, on whatever port.
    pub fn matches(&self, host: &Host) -> bool {
        self.pattern.matches(host)
    }

    /// Whether the rule names this host and this port.
    pub fn covers(&self, target: &Target) -> bool {
        self.matches(target.host()) && self.ports().contains(&target.port())
    }

    /// The rule for a public `target` alone, and for its other default port.
    pub(super) fn for_public(target: &Target) -> Option<Self> {
        let port = Some(target.port()).filter(|port| !DEFAULT_PORTS.contains(port));
        let rule = Self { pattern: Pattern::Exact(target.host().clone()), port };
        Pattern::Any.matches(target.host()).then_some(rule)
    }

    pub(super) fn is_for_any_host(&self) -> bool {
        self.pattern == Pattern::Any
    }

    /// The ports it covers.
    pub(super) fn ports(&self) -> &[Port] {
        if self.port.is_some() { self.port.as_slice() } else { &DEFAULT_PORTS }
    }

    /// The address, if the rule gives one instead of a name.
    pub fn address(&self) -> Option<IpAddr> {
        match self.pattern {
            Pattern::Exact(Host::Ip(ip)) => Some(ip),
            _ => None,
        }
    }
}

impl FromStr for AllowRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (host, port) = split_port(text)?;
        let pattern = if host == "*" { Pattern::Any } else { Pattern::parse(host)? };
        let use_host_port = |why: &str| {
            let port = port.map_or("PORT".to_owned(), |port| port.to_string());
            let hint = format!("use --host-port {port} to reach a server on the host");
            Err(Error::invalid(format!("{host:?} {why}"), hint))
        };
        match &pattern {
            Pattern::Exact(Host::Name(name)) if name.is_localhost() => {
                use_host_port("is the sandbox's own loopback")
            }
            Pattern::Exact(Host::Ip(ip)) if ip.is_unspecified() || ip.is_multicast() => {
                use_host_port("is not the address of one host")
            }
            _ => Ok(Self { pattern, port }),
        }
    }
}

impl fmt::Display for AllowRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pattern.fmt(f)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// `--secret-host`: `VAR=HOST[:PORT]`. The variable's value stays outside, and only requests to
/// that host get it. The host is written as for an [`AllowRule`], but is not `*`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SecretHost {
    variable: String,
    host: AllowRule,
}

impl SecretHost {
    /// The variable's name.
    pub fn variable(&self) -> &str {
        &self.variable
    }

    /// The host and ports.
    pub fn host(&self) -> &AllowRule {
        &self.host
    }
}

impl FromStr for SecretHost {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // The text is not repeated: it may be the secret itself.
        let refuse = |why: &str| {
            let hint = "write VAR=HOST[:PORT], such as API_KEY=api.example.com";
            Error::invalid(format!("a secret's host {why}"), hint)
        };
        let is_name = |name: &str| {
            !name.is_empty() && !name.contains(|it: char| it.is_whitespace() || it.is_control())
        };
        let (variable, host) = (text.split_once('='))
            .filter(|(variable, _)| is_name(variable))
            .ok_or_else(|| refuse("has no variable"))?;
        let host: AllowRule =
            host.parse().map_err(|_| refuse("is not a name or an address, or is localhost"))?;
        if host.is_for_any_host() {
            return Err(refuse("cannot be *, which would hand it to anyone"));
        }
        Ok(Self { variable: variable.into(), host })
    }
}

impl fmt::Display for SecretHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.variable, self.host)
    }
}

/// `--deny-host`: `NAME`, `*.NAME` or an address, on every port.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DenyRule(Pattern);

impl DenyRule {
    /// Whether the rule names this host.
    pub fn matches(&self, host: &Host) -> bool {
        self.0.matches(host)
    }
}

impl FromStr for DenyRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match split_port(text)? {
            (host, None) => Pattern::parse(host).map(Self),
            (_, Some(_)) => Err(Error::invalid(
                format!("{text:?} has a port, but a host is denied on every port"),
                "leave the port out",
            )),
        }
    }
}

impl fmt::Display for DenyRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `--add-host`: `NAME:IP` (or `NAME=IP`). The name leads to that address, with no lookup.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Pin {
    name: HostName,
    address: IpAddr,
}

impl Pin {
    /// The name.
    pub fn name(&self) -> &HostName {
        &self.name
    }

    /// The address, as the host sees it.
    pub fn address(&self) -> IpAddr {
        self.address
    }
}

impl FromStr for Pin {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text.split_once([':', '=']).and_then(|(name, ip)| Some((name, parse_ip(ip)?)));
        let (name, address) = parts.ok_or_else(|| {
            Error::invalid(
                format!("{text:?} is not a name and an address"),
                "write NAME:IP, such as db.example.com:10.0.0.5",
            )
        })?;
        Ok(Self { name: HostName::parse_unicode(name)?, address })
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.address)
    }
}

/// `--publish`: `[HOST_PORT:]PORT`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Publish {
    host_port: Port,
    port: Port,
}

impl Publish {
    /// Makes `port` of the sandbox reachable at `host_port` of the host's loopback.
    pub fn new(host_port: Port, port: Port) -> Self {
        Self { host_port, port }
    }

    /// The port on the host's loopback.
    pub fn host_port(&self) -> Port {
        self.host_port
    }

    /// The port inside the sandbox.
    pub fn port(&self) -> Port {
        self.port
    }
}

impl FromStr for Publish {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (host_port, port) = text.split_once(':').unwrap_or((text, text));
        match (host_port.parse(), port.parse()) {
            (Ok(host_port), Ok(port)) => Ok(Self { host_port, port }),
            _ => Err(Error::invalid(
                format!("{text:?} is not a port to publish"),
                "write PORT or HOST_PORT:PORT, each from 1 to 65535; the address is always loopback",
            )),
        }
    }
}

impl fmt::Display for Publish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host_port != self.port {
            write!(f, "{}:", self.host_port)?;
        }
        self.port.fmt(f)
    }
}
