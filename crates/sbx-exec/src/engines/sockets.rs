//! Which sockets a command may make, and which of its socket calls go to init.

use std::ffi::OsString;

use sbx_launch::setup::seccomp::Condition::{self, HasBits, Is, IsNot, IsNotZero, LacksBits};
use sbx_launch::setup::seccomp::Constant::*;
use sbx_launch::setup::seccomp::Filter;
use sbx_launch::setup::seccomp::Syscall::*;
use sbx_policy::{MountKind, Plan};

const NOT_UNIX: Condition = IsNot(0, AfUnix);
const NOT_NETLINK: Condition = IsNot(0, AfNetlink);
/// Of the types that need no capability, only datagrams have this bit.
const DATAGRAMS: Condition = HasBits(1, SockDgram);

/// What the command gets of the Internet families.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Internet {
    Nothing,
    Tcp,
    /// TCP, and datagram sockets that init has made useless for anything but `ioctl`.
    Loopback,
    Everything,
}

pub(super) fn limit(filter: &mut Filter, internet: Internet) {
    let mut deny = |conditions: &[Condition]| {
        filter.denied_if.push((Socket, [&[NOT_UNIX, NOT_NETLINK], conditions].concat()));
    };
    match internet {
        Internet::Nothing => deny(&[]),
        // Other families, such as vsock, reach past a network namespace.
        _ => deny(&[IsNot(0, AfInet), IsNot(0, AfInet6)]),
    }
    if let Internet::Tcp | Internet::Loopback = internet {
        // A stream has type 1, and every other type this bit or that of datagrams.
        deny(&[HasBits(1, SockRdm)]);
        deny(&[IsNotZero(2), IsNot(2, IpprotoTcp), IsNot(2, IpprotoUdp)]);
        if internet == Internet::Tcp {
            deny(&[DATAGRAMS]);
        }
        // Fast Open connects without `connect`, and most kernels do not ask Landlock about it.
        let sends = [(Sendto, 3), (Sendmsg, 2), (Sendmmsg, 3)];
        filter
            .denied_if
            .extend(sends.map(|(call, flags)| (call, vec![HasBits(flags, MsgFastopen)])));
    }
    if internet == Internet::Loopback {
        keep_to_loopback(filter);
    }
    if internet != Internet::Everything {
        // TIPC has pairs too.
        filter.denied_if.push((Socketpair, vec![NOT_UNIX]));
        // This one lists the interfaces, and without a capability changes nothing.
        filter.denied_if.push((Socket, vec![Is(0, AfNetlink), IsNot(2, NetlinkRoute)]));
    }
}

fn keep_to_loopback(filter: &mut Filter) {
    let option = |level, name| (Setsockopt, vec![Is(1, level), Is(2, name)]);
    // This puts the connection off until after init's check.
    filter.denied_if.push(option(IpprotoTcp, TcpFastopenConnect));
    // A source route sends packets to another address than the one that init has checked.
    let routes = [(IpprotoIp, IpOptions), (IpprotoIpv6, Ipv6Rthdr), (IpprotoIpv6, Ipv6PktOptions)];
    // Joining a group is announced to the network, on any interface.
    let joins = [
        (IpprotoIp, IpAddMembership),
        (IpprotoIp, IpAddSourceMembership),
        (IpprotoIp, McastJoinGroup),
        (IpprotoIp, McastJoinSourceGroup),
        (IpprotoIpv6, Ipv6AddMembership),
        (IpprotoIpv6, McastJoinGroup),
        (IpprotoIpv6, McastJoinSourceGroup),
    ];
    filter
        .denied_if
        .extend(routes.into_iter().chain(joins).map(|(level, name)| option(level, name)));
    // With this, a server could share the port of one of the host's.
    filter.faked_if.push(option(SolSocket, SoReuseport));
    // So that init can tell of a datagram. A stream's sends name no address.
    filter.brokered.push((Sendto, vec![IsNotZero(4)]));
}

/// Sends init every call by which a socket gets a peer. If `is_backed`, Landlock checks Unix
/// datagrams, which init cannot.
pub(super) fn broker(filter: &mut Filter, is_backed: bool) {
    match is_backed {
        true => filter.brokered.extend([
            (Socket, vec![NOT_UNIX, NOT_NETLINK]),
            (Socket, vec![Is(0, AfUnix), LacksBits(1, SockDgram)]),
        ]),
        false => {
            filter.brokered.extend([(Socket, vec![NOT_NETLINK]), (Socketpair, vec![DATAGRAMS])])
        }
    }
    filter.brokered.extend([Bind, Listen, Connect].map(|call| (call, Vec::new())));
}

/// Leaves only pairs of streams, which cannot be connected to anything else.
pub(super) fn forbid_unix(filter: &mut Filter) {
    filter.denied_if.extend([(Socket, vec![Is(0, AfUnix)]), (Socketpair, vec![DATAGRAMS])]);
}

/// Where the granted sockets are inside.
pub(super) fn granted(plan: &Plan) -> Vec<OsString> {
    let has_mounts = plan.engine().capabilities().own_mounts;
    let places = plan.mounts().iter().filter_map(|mount| match &mount.kind {
        MountKind::Socket { source } => Some(if has_mounts { &mount.guest } else { source }),
        _ => None,
    });
    places.map(Into::into).collect()
}
