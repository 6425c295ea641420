//! Names, addresses and ports, each with one spelling.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZeroU16;
use std::str::FromStr;

use idna::uts46::{AsciiDenyList, DnsLength, Hyphens, Uts46};

use crate::Error;

/// A DNS name in lower-case ASCII, without a trailing dot, that no resolver reads as an address.
///
/// An international name is accepted in the `xn--` form that clients send. Only rules, pins and a
/// parsed [`Target`], which people write, take its Unicode form.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostName(String);

impl HostName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Also takes an international name, which UTS 46 maps to its `xn--` form.
    pub(super) fn parse_unicode(text: &str) -> Result<Self, Error> {
        if text.is_ascii() {
            return text.parse();
        }
        let (denied, hyphens) = (AsciiDenyList::URL, Hyphens::CheckFirstLast);
        let ascii = Uts46::new().to_ascii(text.as_bytes(), denied, hyphens, DnsLength::Ignore);
        let invalid = |_| {
            let message = format!("{text:?} is not a valid international host name");
            Error::invalid(message, "check its spelling, or write its xn-- form")
        };
        ascii.map_err(invalid)?.parse()
    }

    pub(super) fn is_below(&self, parent: &Self) -> bool {
        self.0.strip_suffix(&parent.0).is_some_and(|rest| rest.ends_with('.'))
    }

    pub(super) fn is_localhost(&self) -> bool {
        self.0 == "localhost"
    }
}

impl FromStr for HostName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse =
            |why, hint| Err(Error::invalid(format!("{text:?} is not a host name: {why}"), hint));
        let example = "write a name such as api.example.com";
        if !text.is_ascii() {
            return refuse("it is not ASCII", "write its xn-- form, which `idn2 NAME` prints");
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if name.len() > 253 {
            return refuse("it is longer than 253 characters", example);
        }
        for label in name.split('.') {
            if !label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
                return refuse("only letters, digits, '-', '_' and '.' may appear", example);
            }
            if !(1..=63).contains(&label.len()) {
                return refuse("each part must have 1 to 63 characters", example);
            }
            if label.starts_with('-') || label.ends_with('-') {
                return refuse("a part starts or ends with '-'", example);
            }
        }
        if name.rsplit('.').next().is_some_and(is_number) {
            return refuse(
                "it ends in a number",
                "write an address as four decimal numbers without leading zeros, such as 192.0.2.1",
            );
        }
        Ok(Self(name))
    }
}

/// Resolvers read `2130706433`, `0x7f.1` and `0177.0.0.1` as addresses.
fn is_number(label: &str) -> bool {
    match label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => label.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A name or an address. IPv6 addresses are shown in brackets.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Host {
    /// A DNS name.
    Name(HostName),
    /// An IP address.
    Ip(IpAddr),
}

impl Host {
    /// As [`HostName::parse_unicode`]. An address is only ever ASCII.
    pub(super) fn parse_unicode(text: &str) -> Result<Self, Error> {
        if text.is_ascii() { text.parse() } else { HostName::parse_unicode(text).map(Self::Name) }
    }

    /// Whether this is `localhost`, `127.0.0.1` or `::1`, the spellings that `--host-port` covers.
    pub fn is_localhost(&self) -> bool {
        match self {
            Self::Name(name) => name.is_localhost(),
            Self::Ip(ip) => ip.to_canonical() == Ipv4Addr::LOCALHOST || *ip == Ipv6Addr::LOCALHOST,
        }
    }
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse_ip(text).map_or_else(|| text.parse().map(Self::Name), |ip| Ok(Self::Ip(ip)))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Ip(IpAddr::V4(ip)) => ip.fmt(f),
            Self::Ip(IpAddr::V6(ip)) => write!(f, "[{ip}]"),
        }
    }
}

pub(super) fn parse_ip(text: &str) -> Option<IpAddr> {
    let ip = match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(inner) => IpAddr::V6(inner.parse().ok()?),
        None => text.parse().ok()?,
    };
    Some(ip.to_canonical())
}

/// A TCP port, from 1 to 65535.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Port(NonZeroU16);

impl Port {
    /// Port 80.
    pub const HTTP: Self = Self::new(80).unwrap();
    /// Port 443.
    pub const HTTPS: Self = Self::new(443).unwrap();

    /// The port with this number, unless it is 0.
    pub const fn new(number: u16) -> Option<Self> {
        match NonZeroU16::new(number) {
            Some(number) => Some(Self(number)),
            None => None,
        }
    }

    /// The number.
    pub const fn get(self) -> u16 {
        self.0.get()
    }
}

impl FromStr for Port {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.parse() {
            Ok(number) if !text.starts_with('+') => Ok(Self(number)),
            _ => Err(Error::invalid(
                format!("{text:?} is not a port"),
                "write a number from 1 to 65535",
            )),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Where a connection goes: `HOST[:PORT]`, port 443 if none is written.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    host: Host,
    port: Port,
}

impl Target {
    /// A port of a host. An IPv4-mapped IPv6 address becomes the IPv4 address.
    pub fn new(host: Host, port: Port) -> Self {
        match host {
            Host::Ip(ip) => Self { host: Host::Ip(ip.to_canonical()), port },
            host => Self { host, port },
        }
    }

    /// Parses a URL's `HOST[:PORT]`, which is ASCII, with its scheme's port as the `default`.
    pub fn parse_or(text: &str, default: Port) -> Result<Self, Error> {
        let (host, port) = split_port(text)?;
        Ok(Self::new(host.parse()?, port.unwrap_or(default)))
    }

    /// The name or address.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The port.
    pub fn port(&self) -> Port {
        self.port
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (host, port) = split_port(text)?;
        Ok(Self::new(Host::parse_unicode(host)?, port.unwrap_or(Port::HTTPS)))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub(super) fn split_port(text: &str) -> Result<(&str, Option<Port>), Error> {
    if text.contains('/') {
        // The text is not repeated: a URL may hold a password.
        return Err(Error::invalid(
            "a URL or an address range was given where a host belongs",
            "write one host with no scheme or path, such as example.com or example.com:8443",
        ));
    }
    match text.rsplit_once(':') {
        Some((host, port)) if parse_ip(text).is_none() => Ok((host, Some(port.parse()?))),
        _ => Ok((text, None)),
    }
}
