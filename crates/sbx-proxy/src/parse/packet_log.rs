//! The kernel's report of a packet that the sandbox sent (`linux/netfilter/nfnetlink_log.h`).

use std::net::SocketAddr;

const PAYLOAD: u16 = 9;
const TCP: u8 = 6;

/// Where the packet in the body of a netlink message was going, if it is TCP.
pub(crate) fn destination(body: &[u8]) -> Option<SocketAddr> {
    tcp_destination(find_attribute(body.get(4..)?, PAYLOAD)?)
}

fn find_attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let &[l0, l1, k0, k1] = attributes.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([l0, l1]));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes([k0, k1]) == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

fn tcp_destination(ipv4_packet: &[u8]) -> Option<SocketAddr> {
    let header: &[u8; 20] = ipv4_packet.first_chunk()?;
    let &[_, _, high, low] = ipv4_packet.get(usize::from(header[0] & 0xf) * 4..)?.first_chunk()?;
    let ip = [header[16], header[17], header[18], header[19]];
    (header[9] == TCP).then(|| (ip, u16::from_be_bytes([high, low])).into())
}
