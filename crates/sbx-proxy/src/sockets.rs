//! Making TCP sockets, in the host's network or the sandbox's.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::PollFlags;
use socket2::{Domain, SockRef, Socket, Type};

use crate::latch::Latch;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The head start of one address over the next, as RFC 8305 recommends.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// Makes closing the socket reset the connection, so that the peer cannot take it for a clean end.
pub(crate) fn reset_on_close(socket: &TcpStream) {
    let _ = SockRef::from(socket).set_linger(Some(Duration::ZERO));
}

/// Makes TCP sockets in one network: the host's or the sandbox's.
pub(crate) type TcpSockets<'a> = &'a dyn Fn(Domain) -> io::Result<Socket>;

pub(crate) fn host_socket(domain: Domain) -> io::Result<Socket> {
    Socket::new(domain, Type::STREAM, None)
}

/// Connects to whichever address answers first, so that a dead address family costs little.
pub(crate) fn connect(
    sockets: TcpSockets<'_>,
    addresses: &[SocketAddr],
    stop: &Latch,
) -> io::Result<TcpStream> {
    let mut untried = addresses.iter();
    let mut attempts: Vec<Socket> = Vec::new();
    let mut first_error = None;
    loop {
        if let Some(&address) = untried.next() {
            match begin_connect(sockets, address) {
                Ok(socket) => attempts.push(socket),
                Err(error) => {
                    first_error.get_or_insert(error);
                    continue;
                }
            }
        }
        if attempts.is_empty() {
            return Err(first_error.unwrap_or_else(|| io::Error::other("it has no address")));
        }
        let last = untried.len() == 0;
        let interests: Vec<_> = attempts.iter().map(|s| (s.as_fd(), PollFlags::POLLOUT)).collect();
        match stop.wait(&interests, Some(if last { CONNECT_TIMEOUT } else { ATTEMPT_DELAY }))? {
            Some(index) => {
                let socket = attempts.swap_remove(index);
                let Some(error) = socket.take_error()? else { return Ok(socket.into()) };
                first_error.get_or_insert(error);
            }
            None if last => return Err(ErrorKind::TimedOut.into()),
            None => {}
        }
    }
}

fn begin_connect(sockets: TcpSockets<'_>, address: SocketAddr) -> io::Result<Socket> {
    let socket = sockets(Domain::for_address(address))?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_keepalive(true)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(Errno::EINPROGRESS as i32) => Err(error),
        _ => Ok(socket),
    }
}

pub(crate) fn listen(sockets: TcpSockets<'_>, address: SocketAddr) -> io::Result<Socket> {
    let socket = sockets(Domain::for_address(address))?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(4096)?;
    Ok(socket)
}

/// A port of `localhost` in both families, IPv4 first.
pub(crate) fn localhost(port: u16) -> [SocketAddr; 2] {
    [(std::net::Ipv4Addr::LOCALHOST, port).into(), (std::net::Ipv6Addr::LOCALHOST, port).into()]
}
