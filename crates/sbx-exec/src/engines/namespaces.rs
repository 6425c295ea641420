//! What the native and bwrap engines share: everything but the mounts themselves.

use std::ffi::OsString;
use std::path::Path;

use sbx_launch::setup::landlock::{Rights, Ruleset};
use sbx_launch::setup::seccomp::Filter;
use sbx_launch::setup::{
    Guard, GuardKind, Isolation, Layer, Lent, MountPoint, Reach, Setup, SocketRules, Start,
    Underlay,
};
use sbx_policy::{Access, Features, Mount, MountKind, Network, Plan, Policy};

use super::rights::{CONNECT, READ, USE, WRITE};
use super::sockets::{self, Internet};
use super::{ending, rlimits, seccomp};
use crate::host;

pub(super) fn probe(policy: &Policy, features: &mut Features) {
    features.landlock_abi = sbx_launch::landlock_abi();
    if policy.wants_broker(features) || policy.is_overlaid() {
        // Before this, a listener cannot hand out a descriptor.
        let is_too_old = features.landlock_abi == 0 && host::kernel_is_before([5, 9]);
        features.broker = !is_too_old && sbx_launch::can_broker();
    }
}

/// The calls that go to init, if there are any, and its rules for those on sockets.
fn broker(plan: &Plan) -> (Option<Filter>, Option<SocketRules>) {
    let (policy, mut filter) = (plan.policy(), Filter::default());
    if !plan.features().broker {
        return (None, None);
    }
    let rules = policy.wants_broker(plan.features()).then(|| {
        sockets::broker(&mut filter, false);
        seccomp::guard_the_broker(&mut filter);
        let network =
            if policy.network() == Network::Host { Reach::Internet } else { Reach::Namespace };
        SocketRules { granted: sockets::granted(plan), network, is_backed: false }
    });
    if policy.is_overlaid() {
        seccomp::help_renames(&mut filter);
    }
    ((!filter.brokered.is_empty()).then_some(filter), rules)
}

/// A process under Landlock's file rules cannot mount, and at ABI 1 cannot move a file to another
/// folder. The mounts then stand alone.
pub(crate) fn has_file_rules(plan: &Plan) -> bool {
    !plan.policy().allows_nested()
        && Rights::known_to(plan.features().landlock_abi).contains(Rights::REFER)
}

pub(super) fn setup(plan: &Plan, isolation: Isolation) -> Setup {
    let paths = has_file_rules(plan).then(|| landlock_paths(plan));
    let mut filter = seccomp::filter(plan.policy());
    sockets::limit(&mut filter, Internet::Everything);
    let (command_seccomp, sockets) = broker(plan);
    let is_brokered = sockets.is_some();
    Setup {
        start: Start { underlay: underlay(plan), isolation },
        capabilities: Some(plan.capabilities().iter().map(ToString::to_string).collect()),
        seccomp: Some(filter),
        command_seccomp,
        sockets,
        landlock: Ruleset::for_abi(plan.features().landlock_abi, paths, None),
        rlimits: rlimits::of(plan),
        guards: plan.mounts().iter().filter_map(guard).collect(),
        lent: ending::lent(plan).into_iter().chain(is_brokered.then_some(Lent::Refusals)).collect(),
        thrown_away: ending::thrown_away(plan),
        ..Setup::default()
    }
}

fn underlay(plan: &Plan) -> Option<Underlay> {
    let layer = |layer: &sbx_policy::Layer| Layer {
        lower: layer.lower.clone().into(),
        store: layer.store.clone().map(Into::into),
        frozen: layer.frozen.iter().map(Into::into).collect(),
    };
    let has_stored_layer = plan.layers().iter().any(|layer| layer.store.is_some());
    let underlay = Underlay {
        layers: plan.layers().iter().map(layer).collect(),
        lock_dir: plan.policy().layer_store().filter(|_| has_stored_layer).map(Into::into),
        mount_points: plan.mounts().iter().filter_map(|mount| mount_point(plan, mount)).collect(),
        subordinate_ids: None,
    };
    (!underlay.layers.is_empty() || !underlay.mount_points.is_empty()).then_some(underlay)
}

fn guard(mount: &Mount) -> Option<Guard> {
    let kind = match &mount.kind {
        _ if !mount.guard => return None,
        // Once the host has replaced such a folder, it is checked afterwards instead.
        MountKind::HeldFolder { .. } => return None,
        MountKind::Hidden { .. } => GuardKind::Hidden,
        MountKind::Pin { .. } => GuardKind::Pinned,
        MountKind::HeldFile { target, .. } => GuardKind::Linked(target.into()),
        _ => GuardKind::ReadOnly,
    };
    Some(Guard { guest: mount.guest.clone().into(), kind })
}

/// If the mount point is in an image, a kept home or a workspace's `/tmp`: that host folder, and its place.
pub(super) fn host_base<'p>(plan: &'p Plan, mount: &Mount) -> Option<(&'p Path, &'p Path)> {
    let policy = plan.policy();
    if mount.on_host
        || plan.root().is_none() && !policy.is_workspace() && policy.kept_home().is_none()
    {
        return None;
    }
    match plan.mount_at(mount.guest.parent()?) {
        None => Some((plan.root()?, Path::new("/"))),
        Some(Mount { guest, kind: MountKind::Bind { source, .. }, .. }) => Some((source, guest)),
        Some(_) => None,
    }
}

fn mount_point(plan: &Plan, mount: &Mount) -> Option<MountPoint> {
    let (base, place) = host_base(plan, mount)?;
    let is_file = matches!(
        mount.kind,
        MountKind::Bind { is_dir: false, .. }
            | MountKind::Device { is_dir: false, .. }
            | MountKind::Socket { .. }
            | MountKind::File { .. }
    );
    Some(MountPoint {
        base: base.into(),
        path: mount.guest.strip_prefix(place).ok()?.into(),
        is_dir: !is_file,
        replaces_link: !mount.origin.is_explicit(),
    })
}

/// The mounts decide what exists. These rules are a second wall, and they stop what mounts cannot:
/// reopening a stream that was passed in, and connecting to a socket in a shared folder.
fn landlock_paths(plan: &Plan) -> Vec<(OsString, Rights)> {
    let rules = plan.mounts().iter().filter_map(|mount| {
        let rights = match mount.kind {
            MountKind::Bind { access: Access::Write | Access::Layered, .. }
            | MountKind::Overlay { .. }
            | MountKind::Stack { .. }
            | MountKind::Copy { .. }
            | MountKind::Scratch { .. } => WRITE,
            MountKind::Dev | MountKind::Device { .. } | MountKind::Proc { writable: true } => USE,
            MountKind::Socket { .. } => CONNECT,
            _ => return None,
        };
        Some((mount.guest.clone().into(), rights))
    });
    let root = if plan.root().is_some() { WRITE } else { READ };
    rules.chain([("/".into(), root)]).collect()
}
