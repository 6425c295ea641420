//! The native engine: init makes the namespaces and mounts itself.

use std::path::Path;

use sbx_launch::setup::{self, FileSystem, Isolation, Mounted, Namespaces, Setup, Start};
use sbx_policy::{Access, Error, Features, Mount, MountKind, Network, Plan, Policy};

use super::driver::{Driver, Prepared, Run, unknown};
use super::namespaces;
use crate::context::Context;

const DEV_LINKS: [(&str, &str); 6] = [
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("fd", "/proc/self/fd"),
    ("core", "/proc/kcore"),
    ("ptmx", "pts/ptmx"),
];

pub(super) struct Native;

impl Driver for Native {
    fn probe(&mut self, context: &Context, features: &mut Features) -> Result<(), Error> {
        namespaces::probe(&context.policy, features);
        Ok(())
    }

    fn early_start(&self, Context { policy, caller, .. }: &Context) -> Option<Start> {
        let has_underlay = policy.has_root()
            || policy.is_workspace()
            || policy.layer_store().is_some()
            || policy.kept_home().is_some();
        (!has_underlay).then(|| isolation(policy, caller.user.uid, caller.user.gid).into())
    }

    fn prepare(&self, run: &Run<'_>) -> Result<Prepared, Error> {
        Ok(Prepared::direct(setup(run.plan)?, self.variables(run.plan, run.caller)))
    }

    fn render(&self, plan: &Plan, _: &Context) -> Result<Option<String>, Error> {
        Ok(Some(setup(plan)?.to_string()))
    }
}

fn isolation(policy: &Policy, uid: u32, gid: u32) -> Isolation {
    let own_network = policy.network() != Network::Host;
    Isolation::Namespaces(Namespaces { uid, gid, own_system: true, own_network })
}

/// A pure function of the plan, which holds the host's features.
fn setup(plan: &Plan) -> Result<Setup, Error> {
    let mut mounts = Vec::new();
    for (index, mount) in plan.mounts().iter().enumerate() {
        let has_inner =
            plan.mounts().get(index + 1).is_some_and(|next| next.guest.starts_with(&mount.guest));
        mounts.push(setup::Mount {
            guest: mount.guest.clone().into(),
            what: mounted(mount, index, has_inner)?,
            is_fresh: !mount.on_host && namespaces::host_base(plan, mount).is_none(),
            is_guard: mount.guard,
        });
        if mount.kind == MountKind::Dev {
            mounts.extend(dev_contents(&mount.guest));
        }
    }
    let isolation = isolation(plan.policy(), plan.user().uid, plan.user().gid);
    let file_system = FileSystem::Built { root: plan.root().map(Into::into), mounts };
    Ok(Setup { file_system, ..namespaces::setup(plan, isolation) })
}

fn mounted(mount: &Mount, index: usize, has_inner: bool) -> Result<Mounted, Error> {
    let bind = |source: &Path, is_dir, writable| Mounted::Bind {
        source: source.into(),
        is_dir,
        writable,
        swappable: mount.swappable,
    };
    Ok(match &mount.kind {
        MountKind::Bind { source, is_dir, access } => bind(source, *is_dir, *access > Access::Read),
        MountKind::HeldFolder { copy, .. } => {
            Mounted::Bind { source: copy.into(), is_dir: true, writable: true, swappable: false }
        }
        MountKind::Socket { source } => bind(source, false, false),
        MountKind::Device { source, is_dir } => {
            Mounted::Device { source: source.into(), is_dir: *is_dir }
        }
        MountKind::Overlay { source } => {
            Mounted::Overlay { layers: vec![source.into()], name: format!("overlay-{index}") }
        }
        MountKind::Stack { layers, name, .. } => {
            Mounted::Overlay { layers: layers.iter().map(Into::into).collect(), name: name.clone() }
        }
        MountKind::Copy { .. } => Mounted::Scratch { size: None, mode: 0o755 },
        MountKind::Hidden { is_dir: false, .. } => Mounted::BlankFile,
        MountKind::Hidden { .. } => Mounted::SealedDir { mode: if has_inner { 0o111 } else { 0 } },
        MountKind::Pin { .. } => Mounted::Pin,
        MountKind::Scratch { size, mode } => Mounted::Scratch { size: *size, mode: *mode },
        MountKind::Proc { writable } => Mounted::Proc { writable: *writable },
        MountKind::Dev => Mounted::SealedDir { mode: 0o755 },
        MountKind::File { contents } => Mounted::File(contents.clone()),
        MountKind::Symlink { target } => Mounted::Symlink(target.into()),
        MountKind::HeldFile { target, .. } => Mounted::LinkOver(target.into()),
        _ => return Err(unknown("mount")),
    })
}

fn dev_contents(dev: &Path) -> impl Iterator<Item = setup::Mount> {
    let devices = Plan::DEVICES
        .iter()
        .map(|&path| (path.into(), Mounted::Device { source: path.into(), is_dir: false }));
    let links = DEV_LINKS.map(|(name, target)| (dev.join(name), Mounted::Symlink(target.into())));
    devices.chain(links).chain([(dev.join("pts"), Mounted::Devpts)]).map(|(guest, what)| {
        setup::Mount { guest: guest.into(), what, is_fresh: true, is_guard: false }
    })
}
