//! The host's own proxies, which allowed connections are sent through.

use std::fmt;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sbx_policy::egress::{Host, Port, Target};
use sbx_policy::{Error, ErrorKind};

/// The values of the host's `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. The default is no proxy.
#[derive(Debug, Clone, Default)]
pub struct Upstream {
    http: Option<Server>,
    https: Option<Server>,
    exempt: Vec<NoProxyRule>,
}

impl Upstream {
    /// Sets the proxy for plain HTTP, as `[http://][USER:PASSWORD@]HOST[:PORT]`. Empty means none.
    pub fn http_proxy(mut self, url: &str) -> Result<Self, Error> {
        self.http = Server::parse(url, "HTTP_PROXY")?;
        Ok(self)
    }

    /// Sets the proxy for everything else, in the same form.
    pub fn https_proxy(mut self, url: &str) -> Result<Self, Error> {
        self.https = Server::parse(url, "HTTPS_PROXY")?;
        Ok(self)
    }

    /// Sets what is reached directly: `*`, domains (with their subdomains), addresses and address
    /// ranges, separated by commas or spaces. As in other tools, an unreadable entry matches nothing.
    #[must_use]
    pub fn no_proxy(mut self, list: &str) -> Self {
        let entries = list.split(|c: char| c == ',' || c.is_whitespace());
        self.exempt = entries.filter_map(NoProxyRule::parse).collect();
        self
    }

    pub(crate) fn server(&self, plain_http: bool) -> Option<&Server> {
        if plain_http { self.http.as_ref() } else { self.https.as_ref() }
    }

    pub(crate) fn exempts(&self, target: &Target) -> bool {
        let loopback = matches!(target.host(), Host::Ip(ip) if ip.is_loopback());
        loopback || target.host().is_localhost() || self.exempt.iter().any(|e| e.covers(target))
    }
}

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) target: Target,
    /// The variable that named it.
    pub(crate) variable: &'static str,
    /// A whole `Proxy-Authorization` line, or nothing.
    pub(crate) authorization: String,
}

impl Server {
    fn parse(url: &str, variable: &'static str) -> Result<Option<Self>, Error> {
        // The value is never repeated: it may hold a password.
        let refuse = |why| {
            let hint = "set it to http://[USER:PASSWORD@]HOST:PORT, or unset it for sbx";
            Error::new(ErrorKind::Invalid, format!("{variable} {why}"), hint)
        };
        let rest = match url.trim().split_once("://") {
            None if url.trim().is_empty() => return Ok(None),
            None => url.trim(),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => rest,
            Some(_) => return Err(refuse("names a proxy that is not reached by http://")),
        };
        let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let target = Target::parse_or(address.trim_end_matches('/'), Port::HTTP)
            .map_err(|_| refuse("has no valid host and port"))?;
        let mut authorization = String::new();
        if !login.is_empty() {
            let mut pair: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
            if !login.contains(':') {
                pair.push(b':');
            }
            authorization = format!("Proxy-Authorization: Basic {}\r\n", STANDARD.encode(pair));
        }
        Ok(Some(Self { target, variable, authorization }))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("target", &self.target).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone)]
enum NoProxyRule {
    Everything,
    Host(Host, Option<Port>),
    Range(IpAddr, u32),
}

impl NoProxyRule {
    fn parse(entry: &str) -> Option<Self> {
        if entry == "*" {
            return Some(Self::Everything);
        }
        if let Some((network, prefix)) = entry.split_once('/') {
            return Some(Self::Range(network.parse().ok()?, prefix.parse().ok()?));
        }
        let entry = entry.trim_start_matches(['*', '.']);
        if let Ok(host) = entry.parse() {
            return Some(Self::Host(host, None));
        }
        let target: Target = entry.parse().ok()?;
        Some(Self::Host(target.host().clone(), Some(target.port())))
    }

    fn covers(&self, target: &Target) -> bool {
        match (self, target.host()) {
            (Self::Everything, _) => true,
            (Self::Host(_, Some(port)), _) if *port != target.port() => false,
            (Self::Host(Host::Name(domain), _), Host::Name(name)) => {
                let rest = name.as_str().strip_suffix(domain.as_str());
                rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
            (Self::Host(exempt, _), host) => exempt == host,
            (Self::Range(IpAddr::V4(network), prefix), Host::Ip(IpAddr::V4(ip))) => {
                (network.to_bits() ^ ip.to_bits()).leading_zeros() >= *prefix
            }
            (Self::Range(IpAddr::V6(network), prefix), Host::Ip(IpAddr::V6(ip))) => {
                (network.to_bits() ^ ip.to_bits()).leading_zeros() >= *prefix
            }
            (Self::Range(..), _) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_covers_domains_ports_and_ranges() {
        let upstream =
            Upstream::default().no_proxy(".a.test, B.test:8443 10.0.0.0/8,fd00::/8,<x>,");
        let exempt = |target: &str| upstream.exempts(&target.parse().unwrap());
        for target in ["a.test", "x.a.test", "b.test:8443", "10.9.9.9", "[fd12::1]", "127.0.0.2"] {
            assert!(exempt(target), "{target}");
        }
        for target in ["xa.test", "b.test", "11.0.0.1", "[fe00::1]"] {
            assert!(!exempt(target), "{target}");
        }
    }

    #[test]
    fn the_password_is_never_shown() {
        let upstream = Upstream::default().https_proxy("http://u:hunter2@p.test:3128/").unwrap();
        let shown = format!("{upstream:?}");
        assert!(!shown.contains("hunter2") && !shown.contains("Basic"), "{shown}");
        for url in ["socks5://u:hunter2@p.test", "http://u:hunter2", "u:hunter2@p.test:x"] {
            let error = Upstream::default().https_proxy(url).unwrap_err().to_string();
            assert!(error.starts_with("HTTPS_PROXY") && !error.contains("hunter2"), "{error}");
        }
    }
}
