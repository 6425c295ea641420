//! The values of the network flags. Each displays as text that parses back to it.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use super::host::{Host, HostName, Port, parse_ip, split_port};
use crate::Error;

pub(super) const DEFAULT_PORTS: [Port; 2] = [Port::HTTP, Port::HTTPS];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Pattern {
    Exact(Host),
    Below(HostName),
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, Error> {
        let parent = text.strip_prefix("*.");
        if parent.unwrap_or(text).contains('*') {
            return Err(Error::invalid(
                format!("{text:?} has a '*' that does not stand for the subdomains of a name"),
                "write *.example.com, or use --net host for the whole network",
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
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(host) => host.fmt(f),
            Self::Below(parent) => write!(f, "*.{parent}"),
        }
    }
}

/// `--allow-host`: `NAME`, `*.NAME` (subdomains at any depth) or an address, with an optional
/// `:PORT`. Without one it covers ports 80 and 443.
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
        let pattern = Pattern::parse(host)?;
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
