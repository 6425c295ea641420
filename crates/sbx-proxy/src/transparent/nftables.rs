//! Redirection by the namespace's own nftables, which leaves every port free for its servers.
//!
//! These rules enforce nothing: whatever they miss still has no way out. In `nft` syntax:
//!
//! ```text
//! chain sbx { type nat hook output priority -100
//!     ip daddr ADDRESS tcp dport PORT redirect to :1    # one for each that is allowed
//!     ip daddr != 127.0.0.0/8 tcp dport PORT redirect to :1 # for `*`; for --ask, any port and name
//!     ip daddr 127.0.0.53 udp dport 53 redirect to :1
//!     ip daddr 127.77.0.0/16 log group 0 redirect to :2 # closed, so refused at once
//!     ip daddr != 127.0.0.0/8 log group 0 redirect to :2
//! }
//! ```
//!
//! Attribute numbers are those of `linux/netfilter/nf_tables.h` and `nfnetlink_log.h`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};

use nix::libc;

use super::names::{self, NAME_SERVER};
use super::netlink::{CREATE, Netlink, attribute, family, message, nested, octets};
use super::netns::Netns;
use crate::parse::packet_log;

/// Where redirected connections and DNS queries arrive, on `localhost`.
pub(super) const OPEN_PORT: u16 = 1;
const CLOSED_PORT: u16 = 2;
const NAME: &[u8] = b"sbx\0";
const IPV4: u8 = libc::AF_INET as u8;
const TCP: u8 = libc::IPPROTO_TCP as u8;
const UDP: u8 = libc::IPPROTO_UDP as u8;
const REMOTE: Test<'_> = (libc::NFT_CMP_NEQ, &[127]);
const NAMED: Test<'_> = (libc::NFT_CMP_EQ, &names::PREFIX);

pub(super) struct Nftables {
    rules: Netlink,
    log: Netlink,
}

impl Nftables {
    /// Installs all of the rules or none.
    pub(super) fn install(inside: &Netns, literals: &[SocketAddr]) -> io::Result<Self> {
        let open = || Netlink::open(inside, libc::NETLINK_NETFILTER);
        let this = Self { rules: open()?, log: open()? };
        this.log.request(&subscribe_to_log())?;
        let refuse = |test| {
            rule(
                IPV4,
                &[destination(Ipv4Addr::LOCALHOST.into(), test), log(), redirect(CLOSED_PORT)],
            )
        };
        // Each rule goes in front of the earlier ones.
        let mut changes = vec![
            table_and_chain(IPV4),
            refuse(REMOTE),
            refuse(NAMED),
            catch(UDP, (NAME_SERVER, 53).into()),
        ];
        if literals.iter().any(SocketAddr::is_ipv6) {
            changes.push(table_and_chain(libc::AF_INET6 as u8));
        }
        this.commit(&changes.concat())?;
        Ok(this)
    }

    /// Sends connections for these addresses to [`OPEN_PORT`].
    pub(super) fn catch(&self, addresses: &[SocketAddr]) -> io::Result<()> {
        // A batch must fit the socket's send buffer.
        addresses.chunks(64).try_for_each(|batch| {
            self.commit(&batch.iter().flat_map(|&address| catch(TCP, address)).collect::<Vec<_>>())
        })
    }

    /// The same for `port` of every IPv4 address that is not on loopback.
    pub(super) fn catch_remote(&self, port: u16) -> io::Result<()> {
        self.commit(&catch_where(TCP, (Ipv4Addr::LOCALHOST.into(), REMOTE), Some(port)))
    }

    /// The same for every connection that would be refused.
    pub(super) fn catch_all(&self) -> io::Result<()> {
        let catch = |test| catch_where(TCP, (Ipv4Addr::LOCALHOST.into(), test), None);
        self.commit(&[REMOTE, NAMED].map(catch).concat())
    }

    /// Readable when there is something for [`refused`](Self::refused).
    pub(super) fn log(&self) -> BorrowedFd<'_> {
        self.log.as_fd()
    }

    /// Where refused TCP connections were going.
    pub(super) fn refused(&self) -> Vec<SocketAddr> {
        // An error only says that a flood overran the socket; what it holds is still to be read.
        let messages = (0..1024).map_while(|_| self.log.receive().transpose()).flatten();
        messages.filter_map(|(_, body)| packet_log::destination(&body)).collect()
    }

    fn commit(&self, changes: &[u8]) -> io::Result<()> {
        let subsystem = [0, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8];
        let mark = |kind: i32| message(kind as u16, 0, &subsystem, &[]);
        let (begin, end) = (mark(libc::NFNL_MSG_BATCH_BEGIN), mark(libc::NFNL_MSG_BATCH_END));
        self.rules.request(&[&begin, changes, &end].concat())
    }
}

fn subscribe_to_log() -> Vec<u8> {
    let bind_group = attribute(1, &[libc::NFULNL_CFG_CMD_BIND as u8]);
    let copy_64_bytes = attribute(2, &[0, 0, 0, 64, libc::NFULNL_COPY_PACKET as u8, 0]);
    let kind = libc::NFNL_SUBSYS_ULOG << 8 | libc::NFULNL_MSG_CONFIG;
    message(kind as u16, 0, &[0; 4], &[bind_group, copy_64_bytes])
}

fn change(kind: i32, family: u8, attributes: &[Vec<u8>]) -> Vec<u8> {
    message((libc::NFNL_SUBSYS_NFTABLES << 8 | kind) as u16, CREATE, &[family, 0, 0, 0], attributes)
}

fn number(kind: u16, value: i32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}

fn table_and_chain(family: u8) -> Vec<u8> {
    let (table, name, kind) = (attribute(1, NAME), attribute(3, NAME), attribute(7, b"nat\0"));
    let hook = nested(4, &[number(1, libc::NF_INET_LOCAL_OUT), number(2, libc::NF_IP_PRI_NAT_DST)]);
    let new_table = change(libc::NFT_MSG_NEWTABLE, family, std::slice::from_ref(&table));
    [new_table, change(libc::NFT_MSG_NEWCHAIN, family, &[table, name, hook, kind])].concat()
}

fn rule(family: u8, expressions: &[Vec<u8>]) -> Vec<u8> {
    let (table, chain) = (attribute(1, NAME), attribute(2, NAME));
    change(libc::NFT_MSG_NEWRULE, family, &[table, chain, nested(4, expressions)])
}

fn catch(protocol: u8, address: SocketAddr) -> Vec<u8> {
    let is_address = (libc::NFT_CMP_EQ, &octets(address.ip())[..]);
    catch_where(protocol, (address.ip(), is_address), Some(address.port()))
}

fn catch_where(protocol: u8, (like, test): (IpAddr, Test<'_>), port: Option<u16>) -> Vec<u8> {
    let load_protocol = [number(1, libc::NFT_REG_1), number(2, libc::NFT_META_L4PROTO)];
    let is_port = |port: u16| {
        field(libc::NFT_PAYLOAD_TRANSPORT_HEADER, 2, (libc::NFT_CMP_EQ, &port.to_be_bytes()))
    };
    let expressions = [
        destination(like, test),
        expression("meta", &load_protocol),
        compare((libc::NFT_CMP_EQ, &[protocol])),
        port.map(is_port).unwrap_or_default(),
        redirect(OPEN_PORT),
    ];
    rule(family(like), &expressions)
}

/// An operator, and the bytes to compare with.
type Test<'a> = (i32, &'a [u8]);

fn expression(name: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    nested(1, &[attribute(1, format!("{name}\0").as_bytes()), nested(2, attributes)])
}

fn compare((operator, value): Test<'_>) -> Vec<u8> {
    let value = nested(3, &[attribute(1, value)]);
    expression("cmp", &[number(1, libc::NFT_REG_1), number(2, operator), value])
}

fn field(header: i32, offset: i32, test: Test<'_>) -> Vec<u8> {
    let length = test.1.len() as i32;
    let load =
        [number(1, libc::NFT_REG_1), number(2, header), number(3, offset), number(4, length)];
    [expression("payload", &load), compare(test)].concat()
}

/// Tests the leading bytes of the destination, in a packet of the same family as `like`.
fn destination(like: IpAddr, test: Test<'_>) -> Vec<u8> {
    field(libc::NFT_PAYLOAD_NETWORK_HEADER, if like.is_ipv4() { 16 } else { 24 }, test)
}

fn log() -> Vec<u8> {
    let (group, deliver_each) = (attribute(1, &[0, 0]), attribute(4, &1u16.to_be_bytes()));
    expression("log", &[group, deliver_each])
}

fn redirect(port: u16) -> Vec<u8> {
    let load = [number(1, libc::NFT_REG_1), nested(2, &[attribute(1, &port.to_be_bytes())])];
    [expression("immediate", &load), expression("redir", &[number(1, libc::NFT_REG_1)])].concat()
}
