//! Addresses and routes on the sandbox's loopback device.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use nix::libc;

use super::names::NAME_SERVER;
use super::netlink::{CREATE, Netlink, attribute, family, message, octets};
use super::netns::Netns;

/// The index of loopback in every namespace.
const LOOPBACK: [u8; 4] = 1u32.to_ne_bytes();

pub(super) struct Routes(Netlink);

impl Routes {
    pub(super) fn open(inside: &Netns) -> io::Result<Self> {
        Netlink::open(inside, libc::NETLINK_ROUTE).map(Self)
    }

    /// With no address but 127.0.0.1, glibc fails IPv4 lookups that set `AI_ADDRCONFIG`.
    pub(super) fn add_second_address(&self) -> io::Result<()> {
        let fixed = [[libc::AF_INET as u8, 8, 0, libc::RT_SCOPE_HOST], LOOPBACK].concat();
        let address = attribute(libc::IFA_LOCAL, &NAME_SERVER.octets());
        self.0.request(&message(libc::RTM_NEWADDR, CREATE, &fixed, &[address]))
    }

    /// Sends all IPv4 to loopback, so that a connection gets far enough to be seen.
    pub(super) fn add_default(&self) -> io::Result<()> {
        let source = attribute(libc::RTA_PREFSRC, &Ipv4Addr::LOCALHOST.octets());
        let place =
            [libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RT_SCOPE_LINK, libc::RTN_UNICAST];
        self.add([libc::AF_INET as u8, 0, 0, 0], place, source)
    }

    /// Makes one address local.
    pub(super) fn add_local(&self, ip: IpAddr) -> io::Result<()> {
        let destination = octets(ip);
        let place = [libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
        let prefix = [family(ip), destination.len() as u8 * 8, 0, 0];
        match self.add(prefix, place, attribute(libc::RTA_DST, &destination)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome,
        }
    }

    /// `prefix` and `place` are the first two words of a `struct rtmsg`.
    fn add(&self, prefix: [u8; 4], place: [u8; 4], detail: Vec<u8>) -> io::Result<()> {
        let fixed = [prefix, place, [0; 4]].concat();
        let attributes = [attribute(libc::RTA_OIF, &LOOPBACK), detail];
        self.0.request(&message(libc::RTM_NEWROUTE, CREATE, &fixed, &attributes))
    }
}
