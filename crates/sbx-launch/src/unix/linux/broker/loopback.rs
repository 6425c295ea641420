//! Keeping a socket of the host's network to the loopback device.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use socket2::{SockFilter, Socket};

use super::held::Copy;

const DEVICE: &[u8] = b"lo";

/// It takes a capability to choose another device afterwards, but see [`fix_port`].
pub(super) fn tie(socket: &Socket) -> io::Result<()> {
    socket.bind_device(Some(DEVICE))
}

/// Makes a datagram socket send and receive nothing, for good. Its address can be in memory at
/// every send, so it cannot be checked, and yet programs need one to ask about the interfaces.
pub(super) fn mute(socket: &Socket) -> io::Result<()> {
    // With a port of its choice, it could swallow what is sent to a server of the host's.
    let unbound = socket.local_addr()?;
    if !unbound.is_unix() {
        socket.bind(&unbound)?;
    }
    // UDP complains that it is not connected, and does it.
    let _ = socket.shutdown(Shutdown::Write);
    socket.attach_filter(&[SockFilter::new((libc::BPF_RET | libc::BPF_K) as u16, 0, 0, 0)])?;
    let (fd, on): (_, libc::c_int) = (socket.as_raw_fd(), 1);
    // SAFETY: the option reads one int.
    let locked = unsafe {
        libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_LOCK_FILTER, (&raw const on).cast(), 4)
    };
    Ok(Errno::result(locked).map(drop)?)
}

/// Gives the port on which the socket will listen, once it is sure to do so on loopback only.
///
/// Binding a link-local address changes a socket's device. One that has a port cannot be bound
/// again, and only one that has dialled can lose its port.
pub(super) fn fix_port(Copy { socket, has_dialled, .. }: &Copy) -> io::Result<u16> {
    let port = || Ok::<_, io::Error>(socket.local_addr()?.as_socket().map_or(0, |it| it.port()));
    if port()? == 0 {
        socket.bind(&socket.local_addr()?)?;
    }
    match port()? {
        port if port == 0 || *has_dialled => Err(Errno::EINVAL.into()),
        port if socket.device()?.as_deref() == Some(DEVICE) => Ok(port),
        _ => Err(Errno::EACCES.into()),
    }
}
