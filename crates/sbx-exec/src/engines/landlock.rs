//! The landlock engine: Landlock and seccomp, in the host's own namespaces.

use std::ffi::OsString;

use sbx_launch::setup::Setup;
use sbx_launch::setup::landlock::{Rights, Ruleset, TcpPorts};
use sbx_policy::{Access, Error, Features, MountKind, Network, Plan};

use super::driver::{Driver, EXAMPLE_PORT, Prepared, Run, unavailable};
use super::private_dir::PrivateDir;
use super::rights::{CONNECT, READ, USE, WRITE};
use super::rlimits;
use super::seccomp::{self, SHARED_IPC, Sockets};
use crate::context::Context;

pub(super) struct Landlock;

impl Driver for Landlock {
    fn probe(&mut self, _: &Context, features: &mut Features) -> Result<(), Error> {
        features.landlock_abi = sbx_launch::landlock_abi();
        match features.landlock_abi {
            0 => Err(unavailable(
                "this kernel has no Landlock, or a seccomp profile blocks it",
                "use Linux 5.13 or later with landlock in its lsm= list, and Docker 23 or later",
            )),
            _ => Ok(()),
        }
    }

    fn prepare(&self, run: &Run<'_>) -> Result<Prepared, Error> {
        let private = PrivateDir::fresh(run.plan, run.caller).with(run.lasting);
        let setup = setup(run.plan, &private, run.proxy.map(|proxy| proxy.port));
        Ok(Prepared::direct(setup, private.variables(run)))
    }

    fn caveat(&self) -> Option<&'static str> {
        Some(
            "files and network are confined, but git hooks and other protected paths are only checked after the run",
        )
    }

    fn render(&self, plan: &Plan, _: &Context) -> Result<Option<String>, Error> {
        let proxy_port = plan.policy().egress().allows_connections().then_some(EXAMPLE_PORT);
        let private = PrivateDir::at("/tmp/sbx-RUN".into(), plan);
        Ok(Some(setup(plan, &private, proxy_port).to_string()))
    }
}

/// A pure function of the plan, which holds the host's features, and of what each run makes anew.
fn setup(plan: &Plan, private: &PrivateDir, proxy_port: Option<u16>) -> Setup {
    let (policy, egress) = (plan.policy(), plan.policy().egress());
    let sockets = match policy.network() {
        Network::Host => Sockets::Internet,
        _ if egress.allows_connections() => Sockets::UnixAndTcp,
        _ => Sockets::Unix,
    };
    let mut filter = seccomp::filter(policy, sockets);
    filter.denied.extend(SHARED_IPC);
    let tcp = proxy_port.map(|proxy_port| TcpPorts {
        connect: egress.host_ports().iter().map(|port| port.get()).chain([proxy_port]).collect(),
        bind: egress.published().iter().map(|mapping| mapping.port().get()).collect(),
    });
    Setup {
        drops_capabilities: true,
        seccomp: Some(filter),
        private_dir: Some(private.contents(plan)),
        landlock: Ruleset::for_abi(plan.features().landlock_abi, Some(paths(plan, private)), tcp),
        rlimits: rlimits::of(plan),
        thrown_away: private.thrown_away(),
        ..Setup::default()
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
