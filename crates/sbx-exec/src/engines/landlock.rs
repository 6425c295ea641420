//! The landlock engine: Landlock and seccomp, in the host's own namespaces.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use sbx_launch::setup::landlock::{Rights, Ruleset, TcpPorts};
use sbx_launch::setup::seccomp::Syscall;
use sbx_launch::setup::{Lent, Reach, Setup, SocketRules};
use sbx_policy::egress::{Egress, Host, Target};
use sbx_policy::{Access, Error, Features, Guarantee, MountKind, Network, Plan, Policy};

use super::driver::{Driver, EXAMPLE_PORT, Prepared, Run, unavailable};
use super::private_dir::PrivateDir;
use super::rights::{CONNECT, READ, USE, WRITE};
use super::rlimits;
use super::seccomp;
use super::sockets::{self, Internet};
use crate::context::Context;

pub(super) struct Landlock;

impl Driver for Landlock {
    fn probe(&mut self, _: &Context, features: &mut Features) -> Result<(), Error> {
        features.landlock_abi = sbx_launch::landlock_abi();
        features.broker = sbx_launch::can_broker();
        match features.landlock_abi {
            0 => Err(unavailable(
                "this kernel has no Landlock, or a seccomp profile blocks it",
                "use Linux 5.13 or later with landlock in its lsm= list, and Docker 23 or later",
            )),
            _ => Ok(()),
        }
    }

    fn prepare(&self, run: &Run<'_>) -> Result<Prepared, Error> {
        let private = PrivateDir::usual(run).with(run.lasting);
        let setup = setup(run.plan, &private, run.proxy.map(|proxy| proxy.port), run.is_instance);
        Ok(Prepared::direct(setup, private.variables(run)))
    }

    fn is_fallback(&self) -> bool {
        true
    }

    fn render(&self, plan: &Plan, _: &Context) -> Result<Option<String>, Error> {
        let proxy_port = plan.policy().egress().allows_connections().then_some(EXAMPLE_PORT);
        let private = PrivateDir::at("/tmp/sbx-RUN".into(), plan).reused();
        Ok(Some(setup(plan, &private, proxy_port, false).to_string()))
    }
}

/// A pure function of the plan, which holds the host's features, and of what each run makes anew.
fn setup(plan: &Plan, private: &PrivateDir, proxy_port: Option<u16>, is_instance: bool) -> Setup {
    let (policy, features) = (plan.policy(), plan.features());
    let lacking = Rights::known_to(features.landlock_abi).complement();
    let is_backed = !lacking.contains(Rights::RESOLVE_UNIX);
    let internet = match policy.network() {
        Network::Host => Internet::Everything,
        _ if features.broker => Internet::Loopback,
        _ if proxy_port.is_some() => Internet::Tcp,
        _ => Internet::Nothing,
    };
    // To Landlock, the other commands of an instance are as foreign as the host.
    let is_brokered =
        features.broker && (internet == Internet::Loopback || !is_backed || is_instance);

    let mut filter = seccomp::filter(policy);
    seccomp::stand_in_for_namespaces(&mut filter, features.broker);
    seccomp::stand_in_for_rights(&mut filter, lacking, features.broker);
    sockets::limit(&mut filter, internet);
    match (is_brokered, is_backed) {
        (true, _) => sockets::broker(&mut filter, is_backed),
        (false, false) => sockets::forbid_unix(&mut filter),
        (false, true) => {}
    }
    let tcp = tcp_ports(policy.egress(), internet, proxy_port);
    let landlock = Ruleset::for_abi(features.landlock_abi, Some(paths(plan, private)), tcp);
    if is_instance && features.broker && landlock.as_ref().is_some_and(|rules| rules.is_scoped) {
        filter.brokered.push((Syscall::Kill, Vec::new()));
    }
    seccomp::guard_the_broker(&mut filter);

    let network = match internet {
        Internet::Everything => Reach::Internet,
        _ => loopback(policy, proxy_port),
    };
    Setup {
        capabilities: Some(Vec::new()),
        command_seccomp: Some(filter),
        sockets: is_brokered.then(|| SocketRules {
            granted: sockets::granted(plan),
            network,
            is_backed,
        }),
        private_dir: Some(private.contents(plan)),
        landlock,
        rlimits: rlimits::of(plan),
        lent: Vec::from_iter(is_brokered.then_some(Lent::Refusals)),
        thrown_away: private.thrown_away(),
        ..Setup::default()
    }
}

fn published(egress: &Egress) -> Vec<u16> {
    egress.published().iter().map(|mapping| mapping.port().get()).collect()
}

fn loopback(policy: &Policy, proxy_port: Option<u16>) -> Reach {
    let (egress, localhost) = (policy.egress(), IpAddr::from(Ipv4Addr::LOCALHOST));
    let forwarded = egress.host_ports().iter();
    let forwarded =
        forwarded.flat_map(|&port| [(localhost, port), (Ipv6Addr::LOCALHOST.into(), port)]);
    let named = egress.allowed().iter().filter_map(|rule| rule.address());
    let named = named
        .filter(IpAddr::is_loopback)
        .flat_map(|ip| egress.allowed_ports(&Host::Ip(ip)).into_iter().map(move |port| (ip, port)));
    let on_host = forwarded
        .chain(named)
        .filter(|&(ip, port)| {
            let target = Target::new(Host::Ip(ip), port);
            egress.decide(&target).is_allowed() && !egress.inspects(&target)
        })
        .map(|(ip, port)| (ip, port.get()))
        .chain(proxy_port.map(|port| (localhost, port)));
    Reach::Loopback {
        on_host: on_host.map(Into::into).collect(),
        served: policy.insists_on(Guarantee::Network).then(|| published(egress)),
    }
}

fn tcp_ports(egress: &Egress, internet: Internet, proxy_port: Option<u16>) -> Option<TcpPorts> {
    match internet {
        Internet::Nothing | Internet::Everything => None,
        // Init makes every connection.
        Internet::Loopback => Some(TcpPorts { connect: Vec::new(), bind: None }),
        Internet::Tcp => Some(TcpPorts {
            connect: egress.host_ports().iter().map(|port| port.get()).chain(proxy_port).collect(),
            bind: Some(published(egress)),
        }),
    }
}

fn paths(plan: &Plan, private: &PrivateDir) -> Vec<(OsString, Rights)> {
    let granted = plan.mounts().iter().filter_map(|mount| match &mount.kind {
        MountKind::Bind { source, access: Access::Read, .. } => Some((source.into(), READ)),
        MountKind::Bind { source, access: Access::Write, .. } => Some((source.into(), WRITE)),
        MountKind::Device { source, .. } => Some((source.into(), USE)),
        MountKind::Socket { source } => Some((source.into(), CONNECT)),
        _ => None,
    });
    // The host's terminals are not among them.
    let devices = Plan::DEVICES.iter().chain(&["/dev/ptmx"]).map(|device| (device.into(), USE));
    let own = [
        // Landlock itself keeps other processes' variables, memory and descriptors out of reach.
        ("/proc".into(), READ),
        // POSIX semaphores live here, under names that cannot be moved.
        ("/dev/shm".into(), WRITE - Rights::READ_DIR),
    ];
    let writable = private.writable().map(|folder| (folder.into(), WRITE));
    granted.chain(devices).chain(writable).chain(own).collect()
}
