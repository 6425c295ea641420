//! The addresses that stand for names inside the sandbox.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use sbx_policy::egress::{Host, HostName, Port, Target};

/// The `/etc/resolv.conf` that `sbx-policy` plans names it.
pub(super) const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);

/// Stand-in addresses are in 127.77.0.0/16.
pub(super) const PREFIX: [u8; 2] = [127, 77];
const FIRST: u32 = u32::from_be_bytes([PREFIX[0], PREFIX[1], 0, 1]);
pub(super) const MAX_NAMES: usize = 8192;

/// An address is never reused, so a client's cache cannot go stale.
#[derive(Default)]
pub(super) struct Names {
    in_order: Vec<HostName>,
    addresses: HashMap<HostName, Ipv4Addr>,
}

impl Names {
    pub(super) fn address(&self, name: &HostName) -> Option<Ipv4Addr> {
        self.addresses.get(name).copied()
    }

    pub(super) fn all(&self) -> Vec<(HostName, Ipv4Addr)> {
        self.addresses.clone().into_iter().collect()
    }

    pub(super) fn assign(&mut self, name: &HostName) -> Option<Ipv4Addr> {
        if self.in_order.len() == MAX_NAMES {
            return None;
        }
        let address = Ipv4Addr::from(FIRST + self.in_order.len() as u32);
        self.in_order.push(name.clone());
        self.addresses.insert(name.clone(), address);
        Some(address)
    }

    /// What a client that dialled this address meant.
    pub(super) fn target(&self, dialled: SocketAddr) -> Option<Target> {
        let name = match dialled.ip() {
            IpAddr::V4(ip) => self.in_order.get(ip.to_bits().wrapping_sub(FIRST) as usize),
            IpAddr::V6(_) => None,
        };
        let host = name.cloned().map_or(Host::Ip(dialled.ip()), Host::Name);
        Some(Target::new(host, Port::new(dialled.port())?))
    }
}
