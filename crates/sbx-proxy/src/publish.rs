//! Listeners on `localhost`, and `--publish`.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use sbx_policy::Error;
use sbx_policy::egress::{Port, Publish};
use socket2::{Domain, Socket};

use crate::report::setup_error;
use crate::server::{Handler, Listener, raise_fd_limit};
use crate::sockets::{self, TcpSockets};

/// Listens on both addresses of `localhost`, or on the first where there is no IPv6.
pub(crate) fn listen_on_localhost(
    sockets: TcpSockets<'_>,
    port: Port,
    handler: Handler,
    listeners: &mut Vec<Listener>,
) -> io::Result<()> {
    raise_fd_limit(listeners.len());
    for address in sockets::localhost(port.get()) {
        match sockets::listen(sockets, address) {
            Ok(socket) => listeners.push(Listener { socket, handler: Arc::clone(&handler) }),
            Err(error) if address.is_ipv6() && error.kind() != ErrorKind::AddrInUse => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Listens on the host for a mapping. `inside` makes sockets in the sandbox's network.
pub(crate) fn open(
    mapping: Publish,
    inside: impl Fn(Domain) -> io::Result<Socket> + Send + Sync + 'static,
    listeners: &mut Vec<Listener>,
) -> Result<(), Error> {
    let (host_port, port) = (mapping.host_port(), mapping.port());
    let handler: Handler = Arc::new(move |session| {
        let server =
            sockets::connect(&inside, &sockets::localhost(port.get()), &session.shared.stop)?;
        session.admit(&server)
    });
    listen_on_localhost(&sockets::host_socket, host_port, handler, listeners).map_err(|error| {
        let why = match error.kind() {
            ErrorKind::AddrInUse => "it is in use".to_owned(),
            _ => error.to_string(),
        };
        setup_error(
            format!("cannot publish on port {host_port} of the host: {why}"),
            &format!("choose another with --publish HOST_PORT:{port}"),
        )
    })
}
