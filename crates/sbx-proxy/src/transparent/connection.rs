//! Serving one intercepted connection.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};

use sbx_policy::egress::{Port, Target};

use super::names::Names;
use crate::dial::Route;
use crate::parse::{ParseError, http};
use crate::server::Handler;
use crate::session::Session;
use crate::sync::lock;
use crate::wire::Wire;

/// Serves connections whose destination `dialled` can tell.
pub(super) fn handler(
    names: &Arc<Mutex<Names>>,
    dialled: fn(&TcpStream) -> io::Result<SocketAddr>,
) -> Handler {
    let names = Arc::clone(names);
    Arc::new(move |session| {
        let address = dialled(session.client)?;
        let target = lock(&names).target(address).ok_or(ErrorKind::InvalidInput)?;
        serve(session, &target)
    })
}

fn serve(session: &mut Session<'_>, target: &Target) -> io::Result<()> {
    if session.inspects(target) {
        let server = session.dial(target).map_err(|refusal| session.report(&refusal))?;
        return session.inspect(target, &server, Vec::new());
    }
    let (dialer, stop) = (&session.shared.dialer, &session.shared.stop);
    let route = dialer.route(target, target.port() == Port::HTTP, stop);
    let route = route.map_err(|refusal| session.report(&refusal))?;
    let mut already_read = Vec::new();
    // Most proxies refuse CONNECT to port 80, and must be sent the request itself.
    if matches!(route, Route::Chained(..)) && target.port() == Port::HTTP {
        let (request, head) = session.wire().read(|bytes| match http::request(bytes) {
            Err(ParseError::Malformed) => Ok((None, bytes.len())),
            parsed => parsed.map(|(request, length)| (Some(request), length)),
        })?;
        if let Some(request) = request.filter(|request| !request.needs_tunnel()) {
            let server = dialer.open(target, &route, stop).map_err(|r| session.report(&r))?;
            return session.forward(target, &request, &route, &server);
        }
        already_read = head;
    }
    let server = dialer.tunnel(target, &route, stop).map_err(|r| session.report(&r))?;
    Wire::new(&server, stop).write(&already_read)?;
    session.tunnel(target, &server)
}
