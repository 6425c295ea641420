//! Catching the connections of clients that know of no proxy.
//!
//! The namespace has only a loopback device, so nothing leaves it except through this process. Each
//! name is given an address there, and the address that a client dials tells which name it meant.

mod inside;
mod names;
mod netlink;
mod nftables;
mod resolver;
mod routes;
mod trap;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use sbx_policy::egress::{Egress, Host, Port, Target};
use sbx_policy::{Error, ErrorKind};

pub(crate) use self::inside::Inside;
pub use self::inside::SocketRequest;
use self::names::Names;
use self::resolver::Resolver;
use self::trap::Trap;
use crate::dial::Route;
use crate::parse::http;
use crate::publish;
use crate::server::{Handler, Listener, Opened, setup_error};
use crate::session::Session;
use crate::wire::Wire;

/// The `/etc/resolv.conf` of a sandbox behind a transparent proxy.
pub const RESOLV_CONF: &str = "nameserver 127.0.0.53\noptions ndots:0\n";
const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);

pub(crate) fn open(egress: &Egress, inside: Inside) -> Result<Opened, Error> {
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
    let direct = trap::handler(&names, |client| client.local_addr());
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
    if egress.allowed().is_empty() && egress.pins().is_empty() {
        return Ok((listeners, None));
    }
    let (trap, dns) = Trap::set(inside, &names, &remote, &mut listeners).map_err(cannot_set_up)?;
    Ok((listeners, Some(Box::new(Resolver::new(dns, trap, names)))))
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
    setup_error(
        format!("cannot set up the sandbox's network: {error}"),
        "run `sbx doctor`, or use --engine landlock, which needs no network namespace",
    )
}

fn serve(session: &mut Session<'_>, target: &Target) -> io::Result<()> {
    let (dialler, stop) = (&session.shared.dialler, &session.shared.stop);
    let route = dialler.route(target, target.port() == Port::HTTP, stop);
    let route = route.map_err(|refusal| session.report(&refusal))?;
    let mut already_read = Vec::new();
    // Most proxies refuse CONNECT to port 80, and must be sent the request itself.
    if matches!(route, Route::Chained(..)) && target.port() == Port::HTTP {
        let (request, head) = session.wire().read(|bytes| match http::request(bytes) {
            Err(crate::parse::Fault::Malformed) => Ok((None, bytes.len())),
            parsed => parsed.map(|(request, length)| (Some(request), length)),
        })?;
        if let Some(request) = request.filter(|request| !request.needs_tunnel()) {
            let server = dialler.open(target, &route, stop).map_err(|r| session.report(&r))?;
            return session.forward(target, &request, &route, &server);
        }
        already_read = head;
    }
    let server = dialler.tunnel(target, &route, stop).map_err(|r| session.report(&r))?;
    Wire::new(&server, stop).write(&already_read)?;
    session.tunnel(target, &server)
}
