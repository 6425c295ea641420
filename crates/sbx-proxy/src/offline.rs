//! The resolver of a sandbox that has no network. Without one, clients take the silence for a
//! passing fault and try again for minutes, and nobody learns which name they wanted.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;

use nix::sys::socket::{SockaddrIn, bind};

use crate::parse::dns::{Answer, Query};
use crate::sync::lock;

const MAX_NAMES: usize = 256;

/// Says that no name exists. It has no thread: the caller polls it.
#[derive(Debug)]
pub struct OfflineResolver {
    socket: UdpSocket,
    names: Mutex<Vec<String>>,
}

impl OfflineResolver {
    /// Listens at `address` with `socket`, a non-blocking one of the sandbox's network.
    pub fn new(socket: OwnedFd, address: Ipv4Addr) -> io::Result<Self> {
        bind(socket.as_raw_fd(), &SockaddrIn::from(SocketAddrV4::new(address, 53)))?;
        Ok(Self { socket: socket.into(), names: Mutex::default() })
    }

    /// Answers one query, if one is waiting.
    pub fn answer(&self) {
        let mut packet = [0; 512];
        let Ok((length, client)) = self.socket.recv_from(&mut packet) else { return };
        let Ok(query) = Query::parse(&packet[..length]) else { return };
        let mut names = lock(&self.names);
        if let Some(name) =
            query.name.as_ref().filter(|_| query.wants_address).map(ToString::to_string)
            && names.len() < MAX_NAMES
            && !names.contains(&name)
        {
            names.push(name);
        }
        let _ = self.socket.send_to(&query.reply(Answer::NoSuchName), client);
    }

    /// The names that were asked for since the last call. Each is a valid host name.
    pub fn take_names(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.names))
    }
}

impl AsFd for OfflineResolver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
