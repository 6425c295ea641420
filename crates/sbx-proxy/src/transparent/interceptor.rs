//! Making connections to an address arrive at the proxy: by redirection, or else by listening there.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex};

use sbx_policy::egress::Egress;
use socket2::SockRef;

use super::connection::handler;
use super::names::{NAME_SERVER, Names};
use super::netns::Netns;
use super::nftables::{Nftables, OPEN_PORT};
use super::routes::Routes;
use crate::server::{Handler, Listener, raise_fd_limit};
use crate::sockets::localhost;

pub(super) enum Interceptor {
    Redirect(Nftables),
    /// Where nftables is missing. A listener keeps the sandbox from binding its port on 0.0.0.0.
    Listen(Netns, Handler),
}

impl Interceptor {
    /// Catches `literals`, and opens the socket on which DNS queries arrive.
    pub(super) fn install(
        inside: Netns,
        names: &Arc<Mutex<Names>>,
        literals: &[SocketAddr],
        listeners: &mut Vec<Listener>,
    ) -> io::Result<(Self, UdpSocket)> {
        // Names work without netlink; only literals need it.
        let routes = Routes::open(&inside);
        if let Ok(routes) = &routes {
            let _ = routes.add_second_address();
        }
        let redirecting = || -> io::Result<_> {
            let [v4, v6] = localhost(OPEN_PORT);
            let mut sockets = vec![inside.listen(v4)?];
            if literals.iter().any(SocketAddr::is_ipv6) {
                sockets.push(inside.listen(v6)?);
            }
            Ok((sockets, inside.udp(v4)?, Nftables::install(&inside, literals)?))
        };
        let (interceptor, dns) = match redirecting() {
            Ok((sockets, dns, nftables)) => {
                let handler = handler(names, original_destination);
                listeners.extend(
                    sockets
                        .into_iter()
                        .map(|socket| Listener { socket, handler: Arc::clone(&handler) }),
                );
                if let Ok(routes) = &routes {
                    routes.add_default()?;
                }
                (Self::Redirect(nftables), dns)
            }
            Err(_) => {
                let dns = inside.udp((NAME_SERVER, 53).into())?;
                (Self::Listen(inside, handler(names, TcpStream::local_addr)), dns)
            }
        };
        if !literals.is_empty() {
            let routes = routes?;
            literals.iter().try_for_each(|address| routes.add_local(address.ip()))?;
            interceptor.catch(literals, listeners)?;
        }
        Ok((interceptor, dns))
    }

    /// Catches as many of the addresses as it can, and returns the first failure.
    pub(super) fn catch(
        &self,
        addresses: &[SocketAddr],
        listeners: &mut Vec<Listener>,
    ) -> io::Result<()> {
        let (inside, handler) = match self {
            Self::Redirect(nftables) => return nftables.catch(addresses),
            Self::Listen(inside, handler) => (inside, handler),
        };
        let mut outcome = Ok(());
        for &address in addresses {
            raise_fd_limit(listeners.len());
            match inside.listen(address) {
                Ok(socket) => listeners.push(Listener { socket, handler: Arc::clone(handler) }),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    /// Catches the addresses that `*` allows, which takes nftables.
    pub(super) fn catch_any_host(&self, egress: &Egress) -> io::Result<()> {
        let Some(nftables) = self.nftables() else { return Ok(()) };
        egress.ports_of_any_host().try_for_each(|port| nftables.catch_remote(port.get()))
    }

    pub(super) fn nftables(&self) -> Option<&Nftables> {
        match self {
            Self::Redirect(nftables) => Some(nftables),
            Self::Listen(..) => None,
        }
    }
}

fn original_destination(client: &TcpStream) -> io::Result<SocketAddr> {
    let (socket, local) = (SockRef::from(client), client.local_addr()?);
    let original =
        if local.is_ipv4() { socket.original_dst_v4() } else { socket.original_dst_v6() };
    // A client that dialled the proxy's own port, as a port scan does, asked for nothing.
    Ok(original?.as_socket().filter(|&dialled| dialled != local).ok_or(ErrorKind::InvalidInput)?)
}
