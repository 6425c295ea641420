//! Catching the connections of clients that know of no proxy.
//!
//! The namespace has only a loopback device, so nothing leaves it except through this process. Each
//! name is given an address there, and the address that a client dials tells which name it meant.

mod connection;
mod interceptor;
mod names;
mod netlink;
mod netns;
mod nftables;
mod resolver;
mod routes;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use sbx_policy::egress::{Egress, Host};
use sbx_policy::{Error, ErrorKind};

use self::interceptor::Interceptor;
use self::names::Names;
pub(crate) use self::netns::Netns;
pub use self::netns::SocketRequest;
use self::resolver::Resolver;
use crate::publish;
use crate::report::setup_error;
use crate::rules::Rules;
use crate::server::{Handler, Listener, Opened};

pub(crate) fn open(rules: &Rules, inside: Netns) -> Result<Opened, Error> {
    let egress = &*rules.current();
    let (loopback, remote): (Vec<_>, Vec<_>) =
        literals(egress).into_iter().partition(|address| address.ip().is_loopback());
    let mut listeners = Vec::new();
    for &mapping in egress.published() {
        let leads_out =
            |a: &SocketAddr| Host::Ip(a.ip()).is_localhost() && a.port() == mapping.port().get();
        if egress.host_ports().contains(&mapping.port()) || loopback.iter().any(leads_out) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!(
                    "port {} of the sandbox is published and also leads to the host",
                    mapping.port()
                ),
                "give the server inside another port",
            ));
        }
        let inside = inside.clone();
        publish::open(mapping, move |domain| inside.tcp(domain), &mut listeners)?;
    }
    let names = Arc::new(Mutex::new(Names::default()));
    let direct = connection::handler(&names, |client| client.local_addr());
    let mut forward_loopback = || -> io::Result<()> {
        for &port in egress.host_ports() {
            let handler: Handler = Arc::clone(&direct);
            publish::listen_on_localhost(
                &|domain| inside.tcp(domain),
                port,
                handler,
                &mut listeners,
            )?;
        }
        let covered = |a: &SocketAddr| {
            Host::Ip(a.ip()).is_localhost()
                && egress.host_ports().iter().any(|p| p.get() == a.port())
        };
        for &address in loopback.iter().filter(|address| !covered(address)) {
            listeners
                .push(Listener { socket: inside.listen(address)?, handler: Arc::clone(&direct) });
        }
        Ok(())
    };
    forward_loopback().map_err(cannot_set_up)?;
    // With only ports to forward, names and other addresses fail as they do with no network.
    // Whoever pins a name expects to reach it, and must hear that it has to be allowed too.
    if !egress.allows_hosts() && egress.pins().is_empty() {
        return Ok((listeners, None));
    }
    let (interceptor, dns) =
        Interceptor::install(inside, &names, &remote, &mut listeners).map_err(cannot_set_up)?;
    if let Some(nftables) = interceptor.nftables().filter(|_| rules.ask.get().is_some()) {
        nftables.catch_all().map_err(cannot_set_up)?;
    }
    interceptor.catch_any_host(egress).map_err(cannot_set_up)?;
    Ok((listeners, Some(Box::new(Resolver::new(dns, interceptor, names)))))
}

/// The addresses and ports that rules allow without a name.
fn literals(egress: &Egress) -> Vec<SocketAddr> {
    let mut addresses = Vec::new();
    for ip in egress.allowed().iter().filter_map(|rule| rule.address()) {
        let ports = egress.allowed_ports(&Host::Ip(ip));
        addresses.extend(ports.iter().map(|port| SocketAddr::new(ip, port.get())));
    }
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}

fn cannot_set_up(error: io::Error) -> Error {
    if error.raw_os_error() == Some(nix::libc::EMFILE) {
        let message = "the ports to forward need more open files than `ulimit -Hn` allows";
        return setup_error(message.to_owned(), "name fewer ports, or use --net host");
    }
    setup_error(
        format!("cannot set up the sandbox's network: {error}"),
        "run `sbx doctor`, or use --engine landlock, which needs no network namespace",
    )
}
