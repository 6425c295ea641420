//! Sockets that live in the sandbox's network namespace.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use socket2::{Domain, Socket, Type};

use crate::sockets;

/// The arguments for one call of `socket(2)` inside the sandbox. None needs a capability.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SocketRequest {
    family: i32,
    kind: i32,
    protocol: i32,
}

impl SocketRequest {
    /// `AF_INET`, `AF_INET6` or `AF_NETLINK`.
    pub fn family(self) -> i32 {
        self.family
    }

    /// `SOCK_STREAM` or `SOCK_DGRAM`, with no flags.
    pub fn kind(self) -> i32 {
        self.kind
    }

    /// 0, or `NETLINK_NETFILTER`.
    pub fn protocol(self) -> i32 {
        self.protocol
    }
}

#[derive(Clone)]
pub(crate) struct Netns(Arc<dyn Fn(SocketRequest) -> io::Result<OwnedFd> + Send + Sync>);

impl Netns {
    pub(crate) fn new(
        sockets: impl Fn(SocketRequest) -> io::Result<OwnedFd> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(sockets))
    }

    pub(super) fn socket(&self, domain: Domain, kind: Type, protocol: i32) -> io::Result<Socket> {
        let request = SocketRequest { family: domain.into(), kind: kind.into(), protocol };
        let socket = Socket::from(self.0(request)?);
        socket.set_cloexec(true)?;
        socket.set_nonblocking(true)?;
        Ok(socket)
    }

    pub(super) fn tcp(&self, domain: Domain) -> io::Result<Socket> {
        self.socket(domain, Type::STREAM, 0)
    }

    /// Listens on an address that need only be routed to loopback, not assigned to it.
    pub(super) fn listen(&self, address: SocketAddr) -> io::Result<Socket> {
        let sockets = |domain| {
            let socket = self.tcp(domain)?;
            if !address.ip().is_loopback() {
                socket.set_freebind_v4(true)?; // IPv6 sockets honour it too
            }
            Ok(socket)
        };
        sockets::listen(&sockets, address)
    }

    pub(super) fn udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        let socket = self.socket(Domain::IPV4, Type::DGRAM, 0)?;
        socket.bind(&address.into())?;
        Ok(socket.into())
    }
}
