//! The options of `docker run` and `podman run`.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use sbx_argv::quote;
use sbx_policy::{
    Access, Engine, Error, ErrorKind, Guarantee, Level, Mount, MountKind, Network, Plan,
};

/// What the command line needs beyond the plan.
#[derive(Debug, Default)]
pub struct Options {
    /// The engine that reads the options, where it may not be the plan's: `docker` can be Podman.
    pub client: Option<Engine>,
    /// Whether the engine runs as the caller, whose ids are then not the host's inside.
    pub rootless: bool,
    /// A host folder that holds an unreadable stand-in for each hidden path. Each is named by its
    /// index in the plan's mounts.
    pub stand_ins: PathBuf,
    /// Named volumes, each with its place inside.
    pub volumes: Vec<(String, PathBuf)>,
}

impl Options {
    fn engine(&self, plan: &Plan) -> Engine {
        self.client.unwrap_or(plan.engine())
    }

    /// The user and group inside whose files belong to the caller on the host.
    pub(crate) fn ids(&self, plan: &Plan) -> (u32, u32) {
        match self.engine(plan) {
            Engine::Docker if self.rootless => (0, 0),
            _ => (plan.user().uid, plan.user().gid),
        }
    }

    /// The option that every container of `plan` needs for [`ids`](Self::ids) to hold.
    pub(crate) fn user_namespace(&self, plan: &Plan) -> &'static str {
        match self.engine(plan) {
            Engine::Podman if self.rootless => "--userns=keep-id",
            _ => "--userns=host",
        }
    }
}

/// The options of `run`, up to the image. `Display` shows one operation a line.
///
/// No variable's value is among them. Neither are the plan's generated files and links, which are
/// made inside.
#[derive(Debug)]
pub struct RunOptions(Vec<Vec<String>>);

impl RunOptions {
    /// The options that carry out `plan`. What no option can express is an error.
    pub fn new(plan: &Plan, options: &Options) -> Result<Self, Error> {
        if !plan.layers().is_empty() {
            return Err(cannot("mount an overlay"));
        }
        let mut run = Self(Vec::new());
        run.isolate(plan, options);
        run.limit(plan);
        for (index, mount) in plan.mounts().iter().enumerate() {
            run.mount(mount, &options.stand_ins.join(index.to_string()), plan, options)?;
        }
        for (name, guest) in &options.volumes {
            let target = field("target", guest)?;
            run.push(&["--mount", &format!("type=volume,source={name},{target}")]);
        }
        for folder in folders_on_the_way(plan, options) {
            run.tmpfs(folder, plan.policy().limits().tmp_size, 0o755, plan, options)?;
        }
        // The engine would create a missing folder as root, so this is one that is sure to exist.
        run.push(&["--workdir", spell(plan.workdir())?]);
        Ok(run)
    }

    /// Every argument, in order.
    pub fn into_args(self) -> Vec<String> {
        self.0.concat()
    }

    pub(crate) fn push(&mut self, operation: &[&str]) {
        self.0.push(operation.iter().map(|&word| word.to_owned()).collect());
    }

    /// Shows the host's `source` at `guest`. Unlike `--volume`, `--mount` takes any punctuation,
    /// and never creates a missing source.
    pub(crate) fn bind(
        &mut self,
        source: &Path,
        guest: &Path,
        writable: bool,
    ) -> Result<(), Error> {
        let (source, target) = (field("source", source)?, field("target", guest)?);
        let access = if writable { "" } else { ",readonly" };
        self.push(&["--mount", &format!("type=bind,{source},{target}{access}")]);
        Ok(())
    }

    fn isolate(&mut self, plan: &Plan, options: &Options) {
        let (uid, gid) = options.ids(plan);
        let network = if plan.policy().network() == Network::Host { "host" } else { "none" };
        self.push(&["--rm"]);
        // As process 1, the command would ignore the signals that it has no handler for.
        self.push(&["--init"]);
        self.push(&["--network", network]);
        self.push(&["--hostname", "sbx"]);
        self.push(&[options.user_namespace(plan)]);
        self.push(&["--user", &format!("{uid}:{gid}")]);
        self.push(&["--cap-drop", "ALL"]);
        self.push(&["--security-opt", "no-new-privileges"]);
        // Under SELinux the alternative is to relabel the user's files.
        self.push(&["--security-opt", "label=disable"]);
        self.push(&["--log-driver", "none"]);
        self.push(&["--no-healthcheck"]);
        if options.engine(plan) == Engine::Podman {
            self.push(&["--http-proxy=false"]);
        } else {
            // Docker would fill these from its own configuration, passwords included.
            let names = ["http", "https", "ftp", "all", "no"].map(|kind| format!("{kind}_proxy"));
            let names = names.into_iter().flat_map(|name| [name.to_uppercase(), name]);
            self.0.push(names.map(|name| format!("--env={name}=")).collect());
        }
    }

    fn limit(&mut self, plan: &Plan) {
        let limits = plan.policy().limits();
        // An engine may fail on a limit that it cannot keep, although the user has waived it.
        let is_kept =
            |limit| plan.enforcement().get(limit).is_some_and(|it| it.level() > Level::None);
        if let Some(bytes) = limits.memory.filter(|_| is_kept(Guarantee::Memory)) {
            self.push(&["--memory", &bytes.to_string(), "--memory-swap", &bytes.to_string()]);
        }
        if let Some(cpus) = limits.cpus.filter(|_| is_kept(Guarantee::Cpus)) {
            self.push(&["--cpus", &format!("{cpus:.3}")]);
        }
        if let Some(count) = limits.pids.filter(|_| is_kept(Guarantee::Pids)) {
            // The container's init counts too.
            self.push(&["--pids-limit", &(u64::from(count) + 1).to_string()]);
        }
        if let Some(bytes) = limits.max_file_size {
            self.push(&["--ulimit", &format!("fsize={bytes}:{bytes}")]);
        }
        if let Some(bytes) = limits.tmp_size {
            self.push(&["--shm-size", &bytes.to_string()]);
            if plan.mount_at(Path::new("/var/tmp")).is_none() {
                self.push(&["--tmpfs", &format!("/var/tmp:exec,mode=1777,size={bytes}")]);
            }
        }
    }

    fn mount(
        &mut self,
        mount: &Mount,
        stand_in: &Path,
        plan: &Plan,
        options: &Options,
    ) -> Result<(), Error> {
        let guest = &mount.guest;
        match &mount.kind {
            MountKind::Bind { source, access: Access::Write, .. }
            | MountKind::Pin { source, is_dir: true } => self.bind(source, guest, true),
            MountKind::Bind { source, access: Access::Read, .. } | MountKind::Socket { source } => {
                self.bind(source, guest, false)
            }
            MountKind::HeldFolder { copy, .. } => self.bind(copy, guest, true),
            MountKind::Hidden { .. } => self.bind(stand_in, guest, false),
            MountKind::Device { source, .. } => {
                let device = format!("{}:{}:rw", without_colon(source)?, without_colon(guest)?);
                self.push(&["--device", &device]);
                Ok(())
            }
            MountKind::Scratch { size, mode } => self.tmpfs(guest, *size, *mode, plan, options),
            // An engine follows a link instead of mounting on it, which the plan's rating admits.
            MountKind::Pin { .. } | MountKind::File { .. } | MountKind::Symlink { .. } => Ok(()),
            _ => Err(cannot(&format!("provide {guest:?}"))),
        }
    }

    fn tmpfs(
        &mut self,
        guest: &Path,
        size: Option<u64>,
        mode: u32,
        plan: &Plan,
        options: &Options,
    ) -> Result<(), Error> {
        let (uid, gid) = options.ids(plan);
        let owner = match options.engine(plan) {
            Engine::Podman => "U,notmpcopyup".to_owned(),
            _ => format!("uid={uid},gid={gid}"),
        };
        let size = size.map(|bytes| format!(",size={bytes}")).unwrap_or_default();
        let guest = without_colon(guest)?;
        self.push(&["--tmpfs", &format!("{guest}:exec,mode={mode:o},{owner}{size}")]);
        Ok(())
    }
}

impl fmt::Display for RunOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|operation| {
            writeln!(f, "{}", operation.iter().map(quote).collect::<Vec<_>>().join(" "))
        })
    }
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
