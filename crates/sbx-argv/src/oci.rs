//! The options of `docker run` and `podman run`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sbx_policy::{
    Access, Engine, Error, ErrorKind, Guarantee, Level, Mount, MountKind, Network, Plan,
};

use crate::argv::operation;
use crate::{Arg, Argv};

/// What the command line needs beyond the plan.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Whether the engine runs as the caller, whose ids are then not the host's inside.
    pub rootless: bool,
    /// A host folder that holds an unreadable stand-in for each hidden path. Each is named by its
    /// index in the plan's mounts.
    pub stand_ins: PathBuf,
    /// Named volumes, each with its place inside.
    pub volumes: Vec<(String, PathBuf)>,
}

/// The options for `run`. The image, the command and its arguments come after them.
///
/// No variable's value is among them. Neither are the plan's generated files and links, which the caller
/// has to make in the private folders.
pub fn render(plan: &Plan, options: &Options) -> Result<Argv, Error> {
    if !plan.layers().is_empty() {
        return Err(cannot("mount an overlay"));
    }
    let mut argv = Argv::default();
    isolate(&mut argv, plan, options);
    limit(&mut argv, plan);
    for (index, mount) in plan.mounts().iter().enumerate() {
        place(&mut argv, plan, mount, &options.stand_ins.join(index.to_string()), options)?;
    }
    for (name, guest) in &options.volumes {
        let target = field("target", guest)?;
        operation!(argv, "--mount", &format!("type=volume,source={name},{target}"));
    }
    for folder in folders_on_the_way(plan, options) {
        scratch(&mut argv, folder, plan.policy().limits().tmp_size, 0o755, plan, options)?;
    }
    // The engine would create a missing folder as root, so this is one that is sure to exist.
    operation!(argv, "--workdir", plan.workdir());
    Ok(argv)
}

/// The value of `--mount` that shows the host's `source` at `guest`. Unlike `--volume`, it takes
/// any punctuation, and never creates a missing source.
pub fn bind(source: &Path, guest: &Path, writable: bool) -> Result<String, Error> {
    let access = if writable { "" } else { ",readonly" };
    Ok(format!("type=bind,{},{}{access}", field("source", source)?, field("target", guest)?))
}

/// The user and group inside whose files belong to the caller on the host.
pub fn ids(plan: &Plan, options: &Options) -> (u32, u32) {
    if options.rootless && plan.engine() == Engine::Docker {
        (0, 0)
    } else {
        (plan.user().uid, plan.user().gid)
    }
}

/// The option that every container of `plan` needs for [`ids`] to hold.
pub fn user_namespace(plan: &Plan, options: &Options) -> &'static str {
    match plan.engine() {
        Engine::Podman if options.rootless => "--userns=keep-id",
        _ => "--userns=host",
    }
}

fn isolate(argv: &mut Argv, plan: &Plan, options: &Options) {
    let (uid, gid) = ids(plan, options);
    let network = if plan.policy().network() == Network::Host { "host" } else { "none" };
    operation!(argv, "--rm");
    // As process 1, the command would ignore the signals that it has no handler for.
    operation!(argv, "--init");
    operation!(argv, "--network", network);
    operation!(argv, "--hostname", "sbx");
    operation!(argv, user_namespace(plan, options));
    operation!(argv, "--user", &format!("{uid}:{gid}"));
    operation!(argv, "--cap-drop", "ALL");
    operation!(argv, "--security-opt", "no-new-privileges");
    // Under SELinux the alternative is to relabel the user's files.
    operation!(argv, "--security-opt", "label=disable");
    operation!(argv, "--log-driver", "none");
    operation!(argv, "--no-healthcheck");
    if plan.engine() == Engine::Podman {
        operation!(argv, "--http-proxy=false");
    } else {
        // Docker would fill these from its own configuration, passwords included.
        let names = ["http", "https", "ftp", "all", "no"].map(|kind| format!("{kind}_proxy"));
        let names = names.into_iter().flat_map(|name| [name.to_uppercase(), name]);
        argv.push(names.map(|name| Arg::from(&format!("--env={name}="))));
    }
}

fn limit(argv: &mut Argv, plan: &Plan) {
    let limits = plan.policy().limits();
    // An engine may fail on a limit that it cannot keep, although the user has waived it.
    let is_kept = |limit| plan.enforcement().get(limit).is_some_and(|it| it.level() > Level::None);
    if let Some(bytes) =
        limits.memory.filter(|_| is_kept(Guarantee::Memory)).map(|bytes| bytes.to_string())
    {
        operation!(argv, "--memory", &bytes, "--memory-swap", &bytes);
    }
    if let Some(cpus) = limits.cpus.filter(|_| is_kept(Guarantee::Cpus)) {
        operation!(argv, "--cpus", &format!("{cpus:.3}"));
    }
    if let Some(count) = limits.pids.filter(|_| is_kept(Guarantee::Pids)) {
        // The container's init counts too.
        operation!(argv, "--pids-limit", &(u64::from(count) + 1).to_string());
    }
    if let Some(bytes) = limits.max_file_size {
        operation!(argv, "--ulimit", &format!("fsize={bytes}:{bytes}"));
    }
    if let Some(bytes) = limits.tmp_size {
        operation!(argv, "--shm-size", &bytes.to_string());
        if plan.mount_at(Path::new("/var/tmp")).is_none() {
            operation!(argv, "--tmpfs", &format!("/var/tmp:exec,mode=1777,size={bytes}"));
        }
    }
}

fn place(
    argv: &mut Argv,
    plan: &Plan,
    mount: &Mount,
    stand_in: &Path,
    options: &Options,
) -> Result<(), Error> {
    let guest = &mount.guest;
    let (source, writable) = match &mount.kind {
        MountKind::Bind { source, access: Access::Write, .. }
        | MountKind::Pin { source, is_dir: true } => (source.as_path(), true),
        MountKind::Bind { source, access: Access::Read, .. } | MountKind::Socket { source } => {
            (source.as_path(), false)
        }
        MountKind::Hidden { .. } => (stand_in, false),
        MountKind::Device { source, .. } => {
            let device = format!("{}:{}:rw", without_colon(source)?, without_colon(guest)?);
            operation!(argv, "--device", &device);
            return Ok(());
        }
        MountKind::Scratch { size, mode } => {
            return scratch(argv, guest, *size, *mode, plan, options);
        }
        // An engine follows a link instead of mounting on it, which the plan's rating admits.
        MountKind::Pin { .. } | MountKind::File { .. } | MountKind::Symlink { .. } => return Ok(()),
        _ => return Err(cannot(&format!("provide {guest:?}"))),
    };
    operation!(argv, "--mount", &bind(source, guest, writable)?);
    Ok(())
}

fn scratch(
    argv: &mut Argv,
    guest: &Path,
    size: Option<u64>,
    mode: u32,
    plan: &Plan,
    options: &Options,
) -> Result<(), Error> {
    let (uid, gid) = ids(plan, options);
    let owner = match plan.engine() {
        Engine::Podman => "U,notmpcopyup".to_owned(),
        _ => format!("uid={uid},gid={gid}"),
    };
    let size = size.map(|bytes| format!(",size={bytes}")).unwrap_or_default();
    let guest = without_colon(guest)?;
    operation!(argv, "--tmpfs", &format!("{guest}:exec,mode={mode:o},{owner}{size}"));
    Ok(())
}

/// The folders between a private folder and a mount in it. The engine would make them root's, and
/// a cache at `~/.cache/pip` must not make `~/.cache` unwritable.
fn folders_on_the_way<'a>(plan: &'a Plan, options: &'a Options) -> BTreeSet<&'a Path> {
    let mounts = plan.mounts().iter();
    let mounted = mounts
        .filter(|mount| !matches!(mount.kind, MountKind::File { .. } | MountKind::Symlink { .. }));
    let volumes = || options.volumes.iter().map(|(_, guest)| guest);
    let is_in_private = |folder: &&Path| {
        let is_private = |around: &Mount| {
            matches!(around.kind, MountKind::Scratch { .. }) && around.guest != *folder
        };
        plan.mount_at(folder).is_some_and(is_private)
            && !volumes().any(|guest| folder.starts_with(guest))
    };
    let places = mounted.map(|mount| &mount.guest).chain(volumes());
    places.flat_map(|guest| guest.ancestors().skip(1)).filter(is_in_private).collect()
}

/// One field of `--mount`, whose value is a line of CSV.
fn field(key: &str, path: &Path) -> Result<String, Error> {
    let text = spell(path)?;
    Ok(if text.contains([',', '"', '\n']) {
        format!("\"{key}={}\"", text.replace('"', "\"\""))
    } else {
        format!("{key}={text}")
    })
}

/// The engines' interfaces are JSON, and their clients trim values and drop carriage returns.
fn spell(path: &Path) -> Result<&str, Error> {
    let text = path.to_str().filter(|text| !text.contains('\r') && text.trim_end() == *text);
    text.ok_or_else(|| {
        cannot(&format!(
            "mount {path:?}, which is not UTF-8, holds a carriage return or ends in a space"
        ))
    })
}

fn without_colon(path: &Path) -> Result<&str, Error> {
    Some(spell(path)?)
        .filter(|text| !text.contains(':'))
        .ok_or_else(|| cannot(&format!("provide {path:?}, which holds a colon")))
}

fn cannot(what: &str) -> Error {
    let message = format!("a container engine cannot {what}");
    Error::new(ErrorKind::Unenforceable, message, "leave it out, or use the native engine")
}
