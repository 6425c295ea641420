//! The native engine: init makes the namespaces and mounts itself.

use std::path::Path;

use sbx_launch::setup::{
    self, Account, FileSystem, Isolation, Mounted, Namespaces, Setup, Start, SubordinateIds, Users,
};
use sbx_policy::{Access, Error, Features, Mount, MountKind, Network, Plan, Policy, User};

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

#[derive(Default)]
pub(super) struct Native {
    subordinate_ids: Option<SubordinateIds>,
}

impl Driver for Native {
    fn probe(&mut self, context: &Context, features: &mut Features) -> Result<(), Error> {
        namespaces::probe(&context.policy, features);
        #[cfg(target_os = "linux")]
        if context.policy.maps_users() && context.policy.has_root() {
            self.subordinate_ids = Some(subordinate_ids(&context.caller.user)?);
        }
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
        Ok(Prepared::direct(
            setup(run.plan, self.subordinate_ids.as_ref())?,
            self.variables(run.plan, run.caller),
        ))
    }

    fn render(&self, plan: &Plan, _: &Context) -> Result<Option<String>, Error> {
        Ok(Some(setup(plan, self.subordinate_ids.as_ref())?.to_string()))
    }
}

fn isolation(policy: &Policy, uid: u32, gid: u32) -> Isolation {
    let own_network = policy.network() != Network::Host;
    Isolation::Namespaces(Namespaces { uid, gid, own_system: true, own_network })
}

#[cfg(target_os = "linux")]
fn subordinate_ids(user: &sbx_detect::CurrentUser) -> Result<SubordinateIds, Error> {
    sbx_launch::unix::subordinate_ids(&user.name, user.uid).map_err(|cause| {
        let hint = format!(
            "as root, install the package uidmap or shadow-utils, and give the user a free range, as in `usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 {}`",
            sbx_argv::quote(&user.name)
        );
        Error::new(sbx_policy::ErrorKind::Unenforceable, format!("cannot map users: {cause}"), hint)
    })
}

fn users(plan: &Plan, ids: &SubordinateIds) -> Result<Users, Error> {
    let User { uid, gid, groups, name, .. } = plan.user().clone();
    if uid > ids.uids.count || groups.iter().chain([&gid]).any(|gid| *gid > ids.gids.count) {
        let message =
            format!("the ids of {name:?} are past your {} subordinate ids", ids.uids.count);
        let hint =
            "choose another --user, or have your range in /etc/subuid and /etc/subgid made longer";
        return Err(Error::new(sbx_policy::ErrorKind::Invalid, message, hint));
    }
    let owners = plan.policy().image_settings().owners.clone().map(Into::into);
    Ok(Users { account: Account { uid, gid, groups }, owners })
}

/// A pure function of the plan, which holds the host's features.
fn setup(plan: &Plan, ids: Option<&SubordinateIds>) -> Result<Setup, Error> {
    let mut mounts = Vec::new();
    for (index, mount) in plan.mounts().iter().enumerate() {
        let has_inner =
            plan.mounts().get(index + 1).is_some_and(|next| next.guest.starts_with(&mount.guest));
        mounts.push(setup::Mount {
            guest: mount.guest.clone().into(),
            what: mounted(plan, mount, index, has_inner)?,
            is_fresh: !mount.on_host && namespaces::host_base(plan, mount).is_none(),
            is_guard: mount.guard,
        });
        if mount.kind == MountKind::Dev {
            mounts.extend(dev_contents(&mount.guest));
        }
    }
    // Among several users, init is root whoever the command is.
    let (uid, gid) = if ids.is_some() { (0, 0) } else { (plan.user().uid, plan.user().gid) };
    let mut setup = namespaces::setup(plan, isolation(plan.policy(), uid, gid));
    setup.start.underlay.iter_mut().for_each(|it| it.subordinate_ids = ids.cloned());
    let file_system = FileSystem::Built { root: plan.root().map(Into::into), mounts };
    Ok(Setup { file_system, users: ids.map(|ids| users(plan, ids)).transpose()?, ..setup })
}

fn mounted(plan: &Plan, mount: &Mount, index: usize, has_inner: bool) -> Result<Mounted, Error> {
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
        // A capability overrides a mode, but not a mount's ban on devices.
        MountKind::Hidden { is_dir: false, .. } if !plan.capabilities().is_empty() => {
            bind("/dev/null".as_ref(), false, false)
        }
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
