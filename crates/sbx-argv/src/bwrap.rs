//! bubblewrap's command line, for version 0.5 and later.

use std::path::{Path, PathBuf};

use sbx_policy::{Access, Error, ErrorKind, Mount, MountKind, Network, Plan};

use crate::argv::operation;
use crate::{Arg, Argv};

/// bubblewrap's time grows with the square of its mounts. Past this many, an init places guards.
const MAX_GUARDS: usize = 64;

/// How the command line will be used.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Whether bubblewrap has `--bind-fd`, which closes the race between checking and mounting.
    pub bind_fd: bool,
    /// Whether the command is sbx's init, which ends the sandbox with its owner, mounts the plan's
    /// layers beforehand, fills copied caches, and places the guards that are left out here.
    pub for_init: bool,
    /// Whether to leave init every guard that it can place, however few there are.
    pub defer_guards: bool,
    /// A folder with an `upper` and a `work` under the name of each [`MountKind::Stack`], for its
    /// writes. Without one they are gone after the run.
    pub writes: Option<PathBuf>,
}

/// The options for bubblewrap. `--`, the command and its arguments come after them.
///
/// No variable is among them: start bubblewrap with the environment that the command should have.
pub fn render(plan: &Plan, options: &Options) -> Result<Argv, Error> {
    if !options.for_init && !plan.layers().is_empty() {
        return Err(needs_init("a layer over an image, a workspace or the project"));
    }
    let mut argv = Argv::default();
    isolate(&mut argv, plan, options);
    if let Some(root) = plan.root() {
        operation!(argv, "--bind", root, "/");
    }
    let mounts = plan.mounts();
    let defers_guards = options.for_init
        && (options.defer_guards || mounts.iter().filter(|mount| mount.guard).count() > MAX_GUARDS);
    let mut sealed = Vec::new();
    for (index, mount) in mounts.iter().enumerate() {
        let mut inner =
            mounts[index + 1..].iter().take_while(|inner| inner.guest.starts_with(&mount.guest));
        let has_inner = inner.clone().next().is_some();
        // Init can place every guard but a folder's copy, which it cannot reach.
        let can_wait = |it: &Mount| it.guard && !matches!(it.kind, MountKind::HeldFolder { .. });
        if defers_guards && can_wait(mount) && inner.all(can_wait) {
            continue;
        }
        place(&mut argv, plan, mount, has_inner, options)?;
        if matches!(
            mount.kind,
            MountKind::Hidden { is_dir: true, .. }
                | MountKind::Dev
                | MountKind::Proc { writable: false }
        ) {
            sealed.push(mount.guest.as_path());
        }
    }
    sealed.extend(plan.root().is_none().then_some(Path::new("/")));
    for guest in sealed {
        operation!(argv, "--remount-ro", guest);
    }
    if !options.for_init {
        operation!(argv, "--chdir", plan.start_dir());
    }
    Ok(argv)
}

fn isolate(argv: &mut Argv, plan: &Plan, options: &Options) {
    for namespace in ["user", "pid", "ipc", "uts", "cgroup-try"] {
        operation!(argv, &format!("--unshare-{namespace}"));
    }
    if plan.policy().network() != Network::Host {
        operation!(argv, "--unshare-net");
    }
    operation!(argv, "--uid", &plan.user().uid.to_string(), "--gid", &plan.user().gid.to_string());
    operation!(argv, "--hostname", "sbx");
    // Started by root, bubblewrap would keep every capability.
    operation!(argv, "--cap-drop", "ALL");
    for capability in plan.capabilities() {
        operation!(argv, "--cap-add", *capability);
    }
    if options.for_init {
        // --die-with-parent follows the spawning thread, and strands a half-built sandbox.
        operation!(argv, "--as-pid-1");
    } else {
        operation!(argv, "--die-with-parent");
        operation!(argv, "--new-session");
    }
}

fn place(
    argv: &mut Argv,
    plan: &Plan,
    mount: &Mount,
    has_inner: bool,
    options: &Options,
) -> Result<(), Error> {
    let guest = &mount.guest;
    let mut bind = |flag: &str, source: &Path| {
        if options.bind_fd && mount.swappable {
            operation!(argv, &format!("{flag}-fd"), Arg::Opened(source.to_owned()), guest);
        } else {
            operation!(argv, flag, source, guest);
        }
    };
    match &mount.kind {
        MountKind::Bind { source, access: Access::Read, .. } | MountKind::Socket { source } => {
            bind("--ro-bind", source)
        }
        MountKind::Bind { source, access: Access::Write | Access::Layered, .. }
        | MountKind::Pin { source, is_dir: true } => bind("--bind", source),
        MountKind::HeldFolder { copy, .. } => operation!(argv, "--bind", copy, guest),
        MountKind::Device { source, .. } => operation!(argv, "--dev-bind", source, guest),
        MountKind::Overlay { source } => {
            operation!(argv, "--overlay-src", source, "--tmp-overlay", guest)
        }
        MountKind::Stack { layers, name, .. } => {
            for layer in layers.iter().rev() {
                operation!(argv, "--overlay-src", layer);
            }
            match options.writes.as_ref().map(|dir| dir.join(name)) {
                Some(dir) => {
                    operation!(argv, "--overlay", &dir.join("upper"), &dir.join("work"), guest)
                }
                None => operation!(argv, "--tmp-overlay", guest),
            }
        }
        MountKind::Hidden { is_dir: true, .. } => {
            operation!(argv, "--perms", if has_inner { "0111" } else { "0000" }, "--tmpfs", guest);
        }
        // A capability overrides a mode, but not a mount's ban on devices.
        MountKind::Hidden { is_dir: false, .. } if !plan.capabilities().is_empty() => {
            operation!(argv, "--ro-bind", "/dev/null", guest);
        }
        MountKind::Hidden { is_dir: false, .. } => {
            operation!(argv, "--perms", "0000", "--ro-bind-data", Arg::Data(Vec::new()), guest);
        }
        MountKind::Scratch { size: Some(size), mode } if plan.features().sized_tmpfs => {
            operation!(
                argv,
                "--perms",
                &format!("{mode:04o}"),
                "--size",
                &size.to_string(),
                "--tmpfs",
                guest
            );
        }
        MountKind::Scratch { mode, .. } => {
            operation!(argv, "--perms", &format!("{mode:04o}"), "--tmpfs", guest)
        }
        MountKind::Proc { .. } => operation!(argv, "--proc", guest),
        MountKind::Dev => operation!(argv, "--dev", guest),
        MountKind::File { contents } => {
            // An image or a kept home keeps what is written to it, so there the file is mounted.
            let around = guest.parent().and_then(|parent| plan.mount_at(parent));
            let is_kept = around.is_some_and(|it| matches!(it.kind, MountKind::Bind { .. }));
            let flag = if plan.root().is_some() || is_kept { "--ro-bind-data" } else { "--file" };
            operation!(argv, "--perms", "0644", flag, Arg::Data(contents.clone()), guest);
        }
        MountKind::Symlink { target } => operation!(argv, "--symlink", target, guest),
        MountKind::Copy { .. } if options.for_init => operation!(argv, "--tmpfs", guest),
        MountKind::Pin { is_dir: false, .. } | MountKind::HeldFile { .. } if options.for_init => {}
        MountKind::Copy { .. } => return Err(needs_init(&format!("copying the cache {guest:?}"))),
        MountKind::HeldFile { .. } => return Err(needs_init(&format!("linking over {guest:?}"))),
        MountKind::Pin { .. } => {
            return Err(needs_init(&format!("holding the link {guest:?} in place")));
        }
        _ => {
            let message = format!("this version of sbx-argv does not know the mount at {guest:?}");
            return Err(Error::new(ErrorKind::Unenforceable, message, "update sbx-argv"));
        }
    }
    Ok(())
}

fn needs_init(what: &str) -> Error {
    let message = format!("bubblewrap alone is not capable of {what}");
    Error::new(ErrorKind::Unenforceable, message, "run the plan with sbx-exec")
}
