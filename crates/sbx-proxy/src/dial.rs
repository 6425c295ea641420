//! From a target to a connection: decide, look up, check each address, connect.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use sbx_policy::Error;
use sbx_policy::egress::{Egress, Host, HostName, Target};

use crate::latch::Latch;
use crate::parse::http;
use crate::report::{Denial, setup_error};
use crate::rules::Rules;
use crate::sockets;
use crate::upstream::{Server, Upstream};
use crate::wire::Wire;

/// The host's resolver and sockets; a stub in tests.
pub(crate) trait Network: Send + Sync {
    fn resolve(&self, name: &HostName) -> io::Result<Vec<IpAddr>>;
    fn connect(&self, addresses: &[SocketAddr], stop: &Latch) -> io::Result<TcpStream>;
}

struct HostNetwork;

impl Network for HostNetwork {
    fn resolve(&self, name: &HostName) -> io::Result<Vec<IpAddr>> {
        Ok((name.as_str(), 0).to_socket_addrs()?.map(|address| address.ip()).collect())
    }

    fn connect(&self, addresses: &[SocketAddr], stop: &Latch) -> io::Result<TcpStream> {
        sockets::connect(&sockets::host_socket, addresses, stop)
    }
}

#[derive(Debug)]
pub(crate) enum Refusal {
    Denied(Denial),
    Failed(Error),
}

/// How an allowed target is reached.
pub(crate) enum Route<'a> {
    Direct(Vec<SocketAddr>),
    /// Through an upstream proxy, which is asked for this target.
    Chained(&'a Server, Target),
}

pub(crate) struct Dialer {
    pub(crate) rules: Arc<Rules>,
    pub(crate) upstream: Upstream,
    pub(crate) network: Arc<dyn Network>,
}

impl Dialer {
    pub(crate) fn new(egress: Egress) -> Self {
        Self {
            rules: Arc::new(Rules::new(egress)),
            upstream: Upstream::default(),
            network: Arc::new(HostNetwork),
        }
    }

    pub(crate) fn check(&self, target: &Target) -> Result<(), Refusal> {
        self.rules.check(target).map_err(Refusal::Denied)
    }

    pub(crate) fn route(
        &self,
        target: &Target,
        plain_http: bool,
        stop: &Latch,
    ) -> Result<Route<'_>, Refusal> {
        self.check(target)?;
        let (egress, port) = (self.rules.current(), target.port());
        let server = self.upstream.server(plain_http).filter(|_| !self.upstream.exempts(target));
        let (addresses, given) = match target.host() {
            // A server on the host's `localhost` may listen in either family.
            host if host.is_localhost() && egress.host_ports().contains(&port) => {
                return Ok(Route::Direct(sockets::localhost(port.get()).into()));
            }
            Host::Ip(ip) => (vec![*ip], true),
            Host::Name(name) if egress.pinned(name).next().is_some() => {
                (egress.pinned(name).collect(), true)
            }
            Host::Name(name) => match (self.resolve(name, stop), server) {
                (Ok(addresses), _) => (addresses, false),
                // Behind a proxy, often only the proxy can resolve outside names.
                (Err(_), Some(server)) => return Ok(Route::Chained(server, target.clone())),
                (Err(error), None) => return Err(unreachable(target, &error)),
            },
        };
        let checked = self.check_addresses(target, &addresses)?;
        let first = Target::new(Host::Ip(checked[0].ip()), port);
        Ok(match server.filter(|_| !self.upstream.exempts(&first)) {
            None => Route::Direct(checked),
            // Given the name, the proxy could pick an address that was ruled out.
            Some(server) if given || checked.len() < addresses.len() => {
                Route::Chained(server, first)
            }
            Some(server) => Route::Chained(server, target.clone()),
        })
    }

    /// The addresses that the policy allows; never none.
    fn check_addresses(&self, target: &Target, all: &[IpAddr]) -> Result<Vec<SocketAddr>, Refusal> {
        let egress = self.rules.current();
        let decisions = all.iter().map(|&ip| (ip, egress.decide_address(target, ip)));
        let (allowed, denied): (Vec<_>, Vec<_>) = decisions.partition(|(_, d)| d.is_allowed());
        if allowed.is_empty() {
            return Err(match denied.first() {
                Some((_, decision)) => Refusal::Denied(Denial::connect(target, decision)),
                None => unreachable(target, &io::Error::other("it has no address")),
            });
        }
        Ok(allowed.iter().map(|(ip, _)| (ip.to_canonical(), target.port().get()).into()).collect())
    }

    /// A lookup cannot be interrupted, so it gets a thread that holds no socket of the sandbox.
    fn resolve(&self, name: &HostName, stop: &Latch) -> io::Result<Vec<IpAddr>> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let (network, name) = (Arc::clone(&self.network), name.clone());
        std::thread::Builder::new().spawn(move || sender.send(network.resolve(&name)))?;
        loop {
            match receiver.recv_timeout(Duration::from_millis(50)) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if !stop.is_raised() => {}
                Err(_) => return Err(io::Error::other("the lookup was abandoned")),
            }
        }
    }

    /// Connects to the first hop of a route: the target, or the upstream proxy.
    pub(crate) fn open(
        &self,
        target: &Target,
        route: &Route<'_>,
        stop: &Latch,
    ) -> Result<TcpStream, Refusal> {
        match route {
            Route::Direct(addresses) => {
                self.network.connect(addresses, stop).map_err(|error| unreachable(target, &error))
            }
            Route::Chained(server, _) => {
                self.connect_upstream(server, stop).map_err(|e| upstream_failed(target, server, &e))
            }
        }
    }

    /// Connects all the way to the target.
    pub(crate) fn tunnel(
        &self,
        target: &Target,
        route: &Route<'_>,
        stop: &Latch,
    ) -> Result<TcpStream, Refusal> {
        let socket = self.open(target, route, stop)?;
        if let Route::Chained(server, asked) = route {
            request_tunnel(&Wire::new(&socket, stop), server, asked)
                .map_err(|error| upstream_failed(target, server, &error))?;
        }
        Ok(socket)
    }

    fn connect_upstream(&self, server: &Server, stop: &Latch) -> io::Result<TcpStream> {
        let ips = match server.target.host() {
            Host::Ip(ip) => vec![*ip],
            Host::Name(name) => self.resolve(name, stop)?,
        };
        let port = server.target.port().get();
        let addresses: Vec<_> = ips.into_iter().map(|ip| SocketAddr::new(ip, port)).collect();
        self.network.connect(&addresses, stop)
    }
}

fn request_tunnel(wire: &Wire<'_>, server: &Server, target: &Target) -> io::Result<()> {
    let login = &server.authorization;
    wire.write(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n").as_bytes())?;
    match wire.read(http::response_status)?.0 {
        200..300 => Ok(()),
        status => Err(io::Error::other(format!("it answered with status {status}"))),
    }
}

fn unreachable(target: &Target, error: &io::Error) -> Refusal {
    let message = format!("{target} is allowed but cannot be reached: {error}");
    Refusal::Failed(setup_error(message, "check that it can be reached from the host"))
}

fn upstream_failed(target: &Target, server: &Server, error: &io::Error) -> Refusal {
    let message = format!("the proxy {} gave no way to {target}: {error}", server.target);
    Refusal::Failed(setup_error(message, &format!("check {} and NO_PROXY", server.variable)))
}

#[cfg(test)]
mod tests;
