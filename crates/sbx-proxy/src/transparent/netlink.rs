//! Just enough netlink to send a few requests and read their outcome.

use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::libc;
use nix::sys::socket::{MsgFlags, NetlinkAddr, sendto};
use socket2::{Domain, Socket, Type};

use super::netns::Netns;

const HEADER: usize = 16;
const NESTED: u16 = 1 << 15;
pub(super) const CREATE: u16 = libc::NLM_F_CREATE as u16;

pub(super) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = 4 + value.len() as u16;
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub(super) fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | NESTED, &attributes.concat())
}

pub(super) fn message(kind: u16, flags: u16, fixed: &[u8], attributes: &[Vec<u8>]) -> Vec<u8> {
    let body = [fixed, &attributes.concat()].concat();
    let length = ((HEADER + body.len()) as u32).to_ne_bytes();
    let flags = (flags | libc::NLM_F_REQUEST as u16).to_ne_bytes();
    [&length[..], &kind.to_ne_bytes(), &flags, &[0; 8], &body].concat()
}

pub(super) struct Netlink(Socket);

impl Netlink {
    pub(super) fn open(inside: &Netns, protocol: i32) -> io::Result<Self> {
        inside.socket(Domain::from(libc::AF_NETLINK), Type::DGRAM, protocol).map(Self)
    }

    /// The kernel handles requests within the send, and answers only those that fail.
    pub(super) fn request(&self, messages: &[u8]) -> io::Result<()> {
        // With a destination given, the kernel checks the capabilities of the sender alone, and not
        // also those of the unprivileged process that made the socket.
        sendto(self.0.as_raw_fd(), messages, &NetlinkAddr::new(0, 0), MsgFlags::empty())?;
        let mut outcome = Ok(());
        while let Some((kind, body)) = self.receive()? {
            let code = body.first_chunk().map_or(0, |code| i32::from_ne_bytes(*code));
            if i32::from(kind) == libc::NLMSG_ERROR && code < 0 {
                outcome = outcome.and(Err(io::Error::from_raw_os_error(-code)));
            }
        }
        outcome
    }

    /// The type and the start of the body of the next message, if one is waiting.
    pub(super) fn receive(&self) -> io::Result<Option<(u16, Vec<u8>)>> {
        let mut buffer = [0; 1024];
        match (&self.0).read(&mut buffer) {
            Ok(length @ HEADER..) => {
                let kind = u16::from_ne_bytes([buffer[4], buffer[5]]);
                Ok(Some((kind, buffer[HEADER..length].to_vec())))
            }
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(None),
        }
    }
}

impl AsFd for Netlink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) fn octets(ip: std::net::IpAddr) -> Vec<u8> {
    match ip {
        std::net::IpAddr::V4(ip) => ip.octets().into(),
        std::net::IpAddr::V6(ip) => ip.octets().into(),
    }
}

/// `AF_INET` or `AF_INET6`, which netfilter numbers alike.
pub(super) fn family(ip: std::net::IpAddr) -> u8 {
    (if ip.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 }) as u8
}
