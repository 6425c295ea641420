//! The native and bwrap engines: two ways to carry out one mount plan.

use std::ffi::OsString;
use std::path::Path;

use sbx_argv::Arg;
use sbx_launch::unix::spec::{
    self, Allow, BwrapArg, FileSystem, Guard, GuardKind, Isolation, Landlock, MountPoint, Mounted,
    Namespaces, Setup, Sockets, Syscalls,
};
use sbx_policy::{Access, Error, ErrorKind, Mount, MountKind, Network, Plan, Policy};

use super::{Blueprint, Direct};
use crate::render::bwrap_options;
use crate::{Sandbox, variables};

const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

pub(super) fn native(plan: &Plan, sandbox: &Sandbox) -> Result<Blueprint, Error> {
    let mounts = plan.mounts().iter().enumerate().map(|(index, mount)| {
        let has_inner =
            plan.mounts().get(index + 1).is_some_and(|next| next.guest.starts_with(&mount.guest));
        Ok(spec::Mount {
            guest: mount.guest.clone().into(),
            what: mounted(mount, has_inner)?,
            is_fresh: !mount.on_host && host_base(plan, mount).is_none(),
            is_guard: mount.guard,
        })
    });
    let files = FileSystem {
        root: plan.root().map(Into::into),
        mounts: mounts.collect::<Result<_, Error>>()?,
    };
    let namespaces = namespaces(plan.policy(), plan.user().uid, plan.user().gid);
    Ok(blueprint(plan, sandbox, Isolation::Namespaces(namespaces, files)))
}

pub(super) fn namespaces(policy: &Policy, uid: u32, gid: u32) -> Namespaces {
    Namespaces { uid, gid, own_network: policy.network() != Network::Host }
}

pub(super) fn syscalls(policy: &Policy) -> Syscalls {
    Syscalls {
        allow_nested: policy.allows_nested(),
        fake_ownership: policy.has_root(),
        shares_processes: false,
        sockets: Sockets::Internet,
    }
}

/// Init places a guard far sooner after looking at it, so a contested file is left to init.
pub(super) fn bwrap(
    plan: &Plan,
    sandbox: &Sandbox,
    bwrap: &sbx_detect::Bwrap,
    is_contested: bool,
) -> Result<Blueprint, Error> {
    let mut options = bwrap_options(bwrap.bind_fd);
    options.defer_guards = is_contested;
    let argv = sbx_argv::bwrap::render(plan, &options)?;
    let args = argv.args().map(|arg| match arg {
        Arg::Text(text) => Ok(BwrapArg::Text(text.clone())),
        Arg::Data(bytes) => Ok(BwrapArg::Data(bytes.clone())),
        Arg::Opened(path) => Ok(BwrapArg::Opened(path.into())),
        _ => Err(unknown("argument")),
    });
    let args = args.collect::<Result<_, _>>()?;
    let isolation = spec::Bwrap {
        program: bwrap.path.clone().into(),
        args,
        has_host_libraries: plan.root().is_none(),
    };
    let mut blueprint = blueprint(plan, sandbox, Isolation::Bwrap(isolation));
    // bubblewrap cannot bind a device read-only, and uid 0 could chmod the host's node.
    if sandbox.caller.user.uid == 0 {
        let granted =
            plan.mounts().iter().filter(|mount| matches!(mount.kind, MountKind::Device { .. }));
        let devices = DEVICES
            .iter()
            .map(OsString::from)
            .chain(granted.map(|mount| mount.guest.clone().into()));
        blueprint
            .setup
            .guards
            .extend(devices.map(|guest| Guard { guest, kind: GuardKind::SealedDevice }));
    }
    Ok(blueprint)
}

fn blueprint(plan: &Plan, sandbox: &Sandbox, isolation: Isolation) -> Blueprint {
    let allow_nested = plan.policy().allows_nested();
    let abi = plan.features().landlock_abi;
    let has_stored_layer = plan.layers().iter().any(|layer| layer.store.is_some());
    let setup = Setup {
        isolation,
        layers: plan.layers().iter().map(layer_spec).collect(),
        meeting_point: plan.policy().layer_store().filter(|_| has_stored_layer).map(Into::into),
        mount_points: plan.mounts().iter().filter_map(|mount| mount_point(plan, mount)).collect(),
        guards: plan.mounts().iter().filter_map(guard).collect(),
        syscalls: Some(syscalls(plan.policy())),
        // A process under file rules cannot mount.
        landlock: (abi > 0).then(|| Landlock {
            abi,
            paths: (!allow_nested).then(|| landlock_paths(plan)),
            tcp: None,
        }),
        ..Setup::default()
    };
    Blueprint {
        setup,
        variables: variables::for_plan(plan, &sandbox.caller, |_| {}),
        wrapper: Box::new(Direct),
    }
}

fn unknown(what: &str) -> Error {
    let message = format!("this version of sbx-exec does not know a kind of {what} in the plan");
    Error::new(ErrorKind::Unenforceable, message, "update all sbx crates together")
}

fn mounted(mount: &Mount, has_inner: bool) -> Result<Mounted, Error> {
    let bind = |source: &Path, is_dir, writable| Mounted::Bind {
        source: source.into(),
        is_dir,
        writable,
        swappable: mount.swappable,
    };
    Ok(match &mount.kind {
        MountKind::Bind { source, is_dir, access } => bind(source, *is_dir, *access > Access::Read),
        MountKind::Socket { source } => bind(source, false, false),
        MountKind::Device { source, is_dir } => {
            Mounted::Device { source: source.into(), is_dir: *is_dir }
        }
        MountKind::Overlay { source } => Mounted::Overlay { source: source.into() },
        MountKind::Copy { .. } => Mounted::Scratch { size: None, mode: 0o755 },
        MountKind::Hidden { is_dir, .. } => {
            Mounted::Hidden { is_dir: *is_dir, searchable: has_inner }
        }
        MountKind::Pin { .. } => Mounted::Pin,
        MountKind::Scratch { size, mode } => Mounted::Scratch { size: *size, mode: *mode },
        MountKind::Proc { writable } => Mounted::Proc { writable: *writable },
        MountKind::Dev => Mounted::Dev,
        MountKind::File { contents } => Mounted::File(contents.clone()),
        MountKind::Symlink { target } => Mounted::Symlink(target.into()),
        _ => return Err(unknown("mount")),
    })
}

fn guard(mount: &Mount) -> Option<Guard> {
    let kind = match mount.kind {
        _ if !mount.guard => return None,
        MountKind::Hidden { .. } => GuardKind::Hidden,
        MountKind::Pin { .. } => GuardKind::Pinned,
        _ => GuardKind::ReadOnly,
    };
    Some(Guard { guest: mount.guest.clone().into(), kind })
}

fn layer_spec(layer: &sbx_policy::Layer) -> spec::Layer {
    spec::Layer { lower: layer.lower.clone().into(), store: layer.store.clone().map(Into::into) }
}

/// If the mount point is in an image or in a workspace's `/tmp`: that host folder, and its place.
fn host_base<'p>(plan: &'p Plan, mount: &Mount) -> Option<(&'p Path, &'p Path)> {
    if mount.on_host || plan.root().is_none() && !plan.policy().is_workspace() {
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
fn landlock_paths(plan: &Plan) -> Vec<(OsString, Allow)> {
    let rules = plan.mounts().iter().filter_map(|mount| {
        let allow = match mount.kind {
            MountKind::Bind { access: Access::Write | Access::Layered, .. }
            | MountKind::Overlay { .. }
            | MountKind::Copy { .. }
            | MountKind::Scratch { .. } => Allow::Write,
            MountKind::Dev | MountKind::Device { .. } | MountKind::Proc { writable: true } => {
                Allow::Use
            }
            MountKind::Socket { .. } => Allow::Connect,
            _ => return None,
        };
        Some((mount.guest.clone().into(), allow))
    });
    let root = if plan.root().is_some() { Allow::Write } else { Allow::Read };
    rules.chain([("/".into(), root)]).collect()
}
