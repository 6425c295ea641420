//! Building a policy, and refusing one that is malformed.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::egress::Egress;
use crate::policy::{EnvValue, Root, WorkspaceDirs};
use crate::rule::{Grant, Restriction, Rule};
use crate::{
    CacheVolumes, ContainerSource, Engine, EngineChoice, Error, Guarantee, ImageSettings, Limits,
    Network, Origin, Policy, Workdir,
};

/// Builds a [`Policy`].
///
/// A relative path starts at the current directory or, if nothing is there, at the project.
/// The most specific rule wins, and a restriction wins a tie.
#[derive(Debug, Clone)]
#[must_use]
pub struct PolicyBuilder {
    pub(crate) policy: Policy,
    pub(crate) origin: Origin,
}

impl Policy {
    /// The default sandbox around the folder `project`.
    pub fn builder(project: impl Into<PathBuf>) -> PolicyBuilder {
        PolicyBuilder::new(project.into())
    }

    /// A builder that starts from this policy.
    pub fn to_builder(&self) -> PolicyBuilder {
        PolicyBuilder { policy: self.clone(), origin: Origin::Caller }
    }
}

impl PolicyBuilder {
    fn new(project: PathBuf) -> Self {
        let policy = Policy {
            project,
            name: None,
            workdir: None,
            read_only: None,
            rules: Vec::new(),
            toolchains: true,
            ssh_agent: false,
            allow_nested: false,
            lenient: false,
            network: None,
            egress: Egress::default(),
            env: Vec::new(),
            pass_env: Vec::new(),
            default_env: true,
            limits: Limits::default(),
            engines: vec![EngineChoice::Auto],
            strict: false,
            waived: Vec::new(),
            image: None,
            container_source: None,
            cache_volumes: None,
            root: None,
            image_settings: ImageSettings::default(),
            user: None,
            map_users: false,
            frozen_layers: Vec::new(),
            workspace: None,
            cow: None,
            protected_store: None,
            cache_stores: Vec::new(),
            home: None,
            state_folders: Vec::new(),
        };
        Self { policy, origin: Origin::Caller }
    }

    fn with(mut self, change: impl FnOnce(&mut Policy, Origin)) -> Self {
        change(&mut self.policy, self.origin.clone());
        self
    }

    fn grant(self, grant: Grant, path: PathBuf, guest: Option<PathBuf>) -> Self {
        self.with(|policy, origin| policy.rules.push((Rule::Grant { grant, path, guest }, origin)))
    }

    fn restrict(self, restriction: Restriction, path: PathBuf) -> Self {
        self.with(|policy, origin| {
            policy.rules.push((Rule::Restrict { restriction, path }, origin))
        })
    }

    /// Records where the rules and variables that follow came from.
    pub fn origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// Names the sandbox, for cache volumes and telemetry.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.with(|policy, _| policy.name = Some(name.into()))
    }

    /// Sets where the project appears. The default is its host path; with an image, `/workspace`.
    pub fn workdir(self, workdir: Workdir) -> Self {
        self.with(|policy, _| policy.workdir = Some(workdir))
    }

    /// Makes the project unwritable.
    pub fn read_only(self, read_only: bool) -> Self {
        self.with(|policy, origin| policy.read_only = read_only.then_some(origin))
    }

    /// Lets the command read `path`.
    pub fn read(self, path: impl Into<PathBuf>) -> Self {
        self.grant(Grant::Read, path.into(), None)
    }

    /// Lets the command read and write `path`.
    pub fn write(self, path: impl Into<PathBuf>) -> Self {
        self.grant(Grant::Write, path.into(), None)
    }

    /// Shows `host` read-only at `guest`.
    pub fn bind(self, host: impl Into<PathBuf>, guest: impl Into<PathBuf>) -> Self {
        self.grant(Grant::Read, host.into(), Some(guest.into()))
    }

    /// Shows `host` writable at `guest`.
    pub fn bind_writable(self, host: impl Into<PathBuf>, guest: impl Into<PathBuf>) -> Self {
        self.grant(Grant::Write, host.into(), Some(guest.into()))
    }

    /// Lets the command read and write the folder `path`, which never changes on the host.
    pub fn cache(self, path: impl Into<PathBuf>) -> Self {
        self.grant(Grant::Cache, path.into(), None)
    }

    /// Lets the command use one device.
    pub fn device(self, path: impl Into<PathBuf>) -> Self {
        self.grant(Grant::Device, path.into(), None)
    }

    /// Lets the command connect to one Unix socket.
    pub fn socket(self, path: impl Into<PathBuf>) -> Self {
        self.grant(Grant::Socket, path.into(), None)
    }

    /// Makes `path` unreadable.
    pub fn hide(self, path: impl Into<PathBuf>) -> Self {
        self.restrict(Restriction::Hide, path.into())
    }

    /// As [`hide`](Self::hide), for the file that a secret with a host comes from.
    pub fn hide_secret(self, path: impl Into<PathBuf>) -> Self {
        let origin = self.origin.clone();
        self.origin(Origin::SECRET).hide(path).origin(origin)
    }

    /// Makes whatever matches `pattern` at the start of the run unreadable.
    ///
    /// A relative pattern starts at the project; one without `/` matches at any depth.
    pub fn hide_glob(self, pattern: impl Into<String>) -> Self {
        self.with(|policy, origin| policy.rules.push((Rule::HideGlob(pattern.into()), origin)))
    }

    /// Makes `path` read-only. It does not make it visible.
    pub fn protect(self, path: impl Into<PathBuf>) -> Self {
        self.restrict(Restriction::Protect, path.into())
    }

    /// Whether detected toolchains and caches are exposed. They are by default.
    pub fn toolchains(self, expose: bool) -> Self {
        self.with(|policy, _| policy.toolchains = expose)
    }

    /// Grants the SSH agent's socket.
    pub fn ssh_agent(self, grant: bool) -> Self {
        self.with(|policy, _| policy.ssh_agent = grant)
    }

    /// Lets the command create user namespaces, as browsers and other sandboxes do.
    pub fn allow_nested(self, allow: bool) -> Self {
        self.with(|policy, _| policy.allow_nested = allow)
    }

    /// On seatbelt, allows everything except writing to system paths.
    pub fn lenient(self, lenient: bool) -> Self {
        self.with(|policy, _| policy.lenient = lenient)
    }

    /// Sets which network the command is on. The default is [`Network::Off`].
    pub fn network(self, network: Network) -> Self {
        self.with(|policy, _| policy.network = Some(network))
    }

    /// Sets the allow-list and forwarded ports.
    pub fn egress(self, egress: Egress) -> Self {
        self.with(|policy, _| policy.egress = egress)
    }

    /// Sets a variable. The value appears in no command line, log or plan.
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        let value = Some(EnvValue(value.into()));
        self.with(|policy, origin| policy.env.push((name.into(), value, origin)))
    }

    /// Passes the caller's variable of exactly this name, if it is set.
    pub fn inherit_env(self, name: impl Into<OsString>) -> Self {
        self.with(|policy, origin| policy.env.push((name.into(), None, origin)))
    }

    /// Passes the caller's variables that match `pattern`, in which `*` and `?` are wild.
    pub fn pass_env(self, pattern: impl Into<String>) -> Self {
        self.with(|policy, origin| policy.pass_env.push((pattern.into(), origin)))
    }

    /// Whether the default list of variables passes. It does by default.
    pub fn default_env(self, pass: bool) -> Self {
        self.with(|policy, _| policy.default_env = pass)
    }

    /// Ends each command after `timeout`.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|policy, _| policy.limits.timeout = Some(timeout))
    }

    /// Limits the memory of the whole tree.
    pub fn memory(self, bytes: u64) -> Self {
        self.with(|policy, _| policy.limits.memory = Some(bytes))
    }

    /// Limits the CPU use of the whole tree.
    pub fn cpus(self, cpus: f64) -> Self {
        self.with(|policy, _| policy.limits.cpus = Some(cpus))
    }

    /// Limits the processes and threads of the whole tree.
    pub fn pids(self, count: u32) -> Self {
        self.with(|policy, _| policy.limits.pids = Some(count))
    }

    /// Limits each temporary folder: `/tmp`, `/var/tmp`, `/dev/shm` and the private home.
    pub fn tmp_size(self, bytes: u64) -> Self {
        self.with(|policy, _| policy.limits.tmp_size = Some(bytes))
    }

    /// Limits what is kept of each captured stream. The default is 1 MiB.
    pub fn max_output(self, bytes: u64) -> Self {
        self.with(|policy, _| policy.limits.max_output = Some(bytes))
    }

    /// Limits the size of any one file that the command writes.
    pub fn max_file_size(self, bytes: u64) -> Self {
        self.with(|policy, _| policy.limits.max_file_size = Some(bytes))
    }

    /// Ends a run once its workspace or held layer has grown past this size on disk.
    pub fn disk(self, bytes: u64) -> Self {
        self.with(|policy, _| policy.limits.disk = Some(bytes))
    }

    /// Uses this engine only.
    pub fn engine(self, engine: Engine) -> Self {
        self.engines([engine.into()])
    }

    /// Tries these engines in order.
    pub fn engines(self, engines: impl IntoIterator<Item = EngineChoice>) -> Self {
        self.with(|policy, _| policy.engines = engines.into_iter().collect())
    }

    /// Refuses to run unless every guarantee is enforced or waived.
    pub fn strict(self, strict: bool) -> Self {
        self.with(|policy, _| policy.strict = strict)
    }

    /// Accepts that `guarantee` may not be enforced. It does not switch it off.
    pub fn waive(self, guarantee: Guarantee) -> Self {
        self.with(|policy, _| policy.waived.push(guarantee))
    }

    /// Names an OCI image for docker and podman. Other engines also need [`root`](Self::root).
    pub fn image(self, name: impl Into<String>) -> Self {
        self.with(|policy, _| policy.image = Some(name.into()))
    }

    /// Builds the container from a Dockerfile, or takes it from a compose file.
    pub fn container_source(self, source: ContainerSource) -> Self {
        self.with(|policy, _| policy.container_source = Some(source))
    }

    /// Keeps folders of the container in named volumes.
    pub fn cache_volumes(self, volumes: CacheVolumes) -> Self {
        self.with(|policy, _| policy.cache_volumes = Some(volumes))
    }

    /// Uses the folder `dir` as the root. Writes go to a layer above it, and `dir` never changes.
    pub fn root(self, dir: impl Into<PathBuf>) -> Self {
        self.with(|policy, _| policy.root = Some(Root { dir: dir.into(), in_place: false }))
    }

    /// Uses the folder `dir` as the root, and lets the command change it.
    pub fn writable_root(self, dir: impl Into<PathBuf>) -> Self {
        self.with(|policy, _| policy.root = Some(Root { dir: dir.into(), in_place: true }))
    }

    /// Gives the root the defaults of its image.
    pub fn image_settings(self, settings: ImageSettings) -> Self {
        self.with(|policy, _| policy.image_settings = settings)
    }

    /// Asks for a user of the root, as `USER[:GROUP]`. Planning needs that account in
    /// [`image_settings`](Self::image_settings).
    pub fn user(self, name: impl Into<String>) -> Self {
        self.with(|policy, _| policy.user = Some(name.into()))
    }

    /// Gives the root real users, on the caller's subordinate ids. Only on the native engine.
    pub fn map_users(self, map: bool) -> Self {
        self.with(|policy, _| policy.map_users = map)
    }

    /// Puts `layers`, the first on top, beneath the layer that is kept in the folder `store`.
    pub fn frozen_layers(self, store: impl Into<PathBuf>, layers: Vec<PathBuf>) -> Self {
        self.with(|policy, _| policy.frozen_layers.push((store.into(), layers)))
    }

    /// Makes this a workspace: `/tmp` is the folder `tmp`, and what is written to the root and to
    /// caches is kept under the folder `layers`.
    pub fn workspace(self, tmp: impl Into<PathBuf>, layers: impl Into<PathBuf>) -> Self {
        let dirs = WorkspaceDirs { tmp: tmp.into(), layers: layers.into() };
        self.with(|policy, _| policy.workspace = Some(dirs))
    }

    /// Holds every write to the project in the folder `layer`, as an overlay's `upper`.
    pub fn cow(self, layer: impl Into<PathBuf>) -> Self {
        self.with(|policy, _| policy.cow = Some(layer.into()))
    }

    /// Lets a command change the paths that are protected by default, and holds those changes for
    /// review in the folder `store`, which no sandbox may be able to write. Only on Linux.
    pub fn hold_protected(self, store: impl Into<PathBuf>) -> Self {
        self.with(|policy, _| policy.protected_store = Some(store.into()))
    }

    /// Keeps what commands add to package caches in the first of the folders `stores`, and shows
    /// them what is in all. No sandbox may be able to write those. A read-only policy adds nothing.
    pub fn keep_caches(self, stores: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.with(|policy, _| policy.cache_stores = stores.into_iter().map(Into::into).collect())
    }

    /// Makes the existing folder `dir` the command's home, in place of one that is thrown away.
    pub fn keep_home(self, dir: impl Into<PathBuf>) -> Self {
        self.with(|policy, _| policy.home = Some(dir.into()))
    }

    /// Lets the command write the existing folder `dir`, although it is part of sbx's state.
    pub fn state_folder(self, dir: impl Into<PathBuf>) -> Self {
        self.with(|policy, _| policy.state_folders.push(dir.into()))
    }

    /// Checks the policy on its own, without looking at the host.
    pub fn build(self) -> Result<Policy, Error> {
        crate::validate::policy(&self.policy)?;
        Ok(self.policy)
    }
}
