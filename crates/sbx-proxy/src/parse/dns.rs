//! A DNS query with one question, and the answer to it (RFC 1035).

use std::net::Ipv4Addr;

use sbx_policy::egress::HostName;

use super::{ParseError, Reader, require, text};

const HEADER: usize = 12;
const TYPE_A_CLASS_IN: [u8; 4] = [0, 1, 0, 1];
const TTL_SECONDS: u32 = 60;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Answer {
    /// The name exists. It has this IPv4 address and no other record.
    Address(Ipv4Addr),
    NoSuchName,
    ServerFailure,
}

pub(crate) struct Query<'a> {
    /// The header and the question, which the answer repeats.
    echoed: &'a [u8],
    /// `None` if the labels do not form a valid host name.
    pub(crate) name: Option<HostName>,
    pub(crate) wants_address: bool,
}

impl<'a> Query<'a> {
    pub(crate) fn parse(packet: &'a [u8]) -> Result<Self, ParseError> {
        let mut reader = Reader(packet);
        let header: [u8; HEADER] = reader.array()?;
        let is_standard_query = header[2] & 0xf8 == 0;
        require(is_standard_query && header[4..6] == [0, 1])?;
        let mut labels = Vec::new();
        loop {
            let label = reader.counted(1)?;
            // A longer one is a compression pointer, which a first question has no use for.
            require(label.len() < 64 && packet.len() - reader.0.len() <= HEADER + 255)?;
            if label.is_empty() {
                break;
            }
            labels.push(label);
        }
        let wants_address = reader.array()? == TYPE_A_CLASS_IN;
        let dotted = labels.iter().any(|label| label.contains(&b'.'));
        let name = text(&labels.join(&b'.')).filter(|_| !dotted);
        Ok(Self { echoed: &packet[..packet.len() - reader.0.len()], name, wants_address })
    }

    pub(crate) fn reply(&self, answer: Answer) -> Vec<u8> {
        let mut reply = self.echoed.to_vec();
        // An authoritative response, with recursion available and the query's "desired" bit.
        reply[2] = 0x84 | (reply[2] & 1);
        reply[3] = match answer {
            Answer::Address(_) => 0x80,
            Answer::ServerFailure => 0x82,
            Answer::NoSuchName => 0x83,
        };
        reply[6..HEADER].fill(0);
        if let (Answer::Address(address), true) = (answer, self.wants_address) {
            reply[7] = 1;
            reply.extend([0xc0, HEADER as u8]); // points at the question's name
            reply.extend(TYPE_A_CLASS_IN);
            reply.extend(TTL_SECONDS.to_be_bytes());
            reply.extend([0, 4]);
            reply.extend(address.octets());
        }
        reply
    }
}
