//! What the caller asks for, before any host is looked at.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use crate::egress::Egress;
use crate::rule::Rule;
use crate::{CacheVolumes, ContainerSource, EngineChoice, Error, Guarantee, ImageSettings, Origin};

/// What a command may do. Start with [`Policy::builder`].
#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    pub(crate) project: PathBuf,
    pub(crate) name: Option<String>,
    pub(crate) workdir: Option<Workdir>,
    pub(crate) read_only: Option<Origin>,
    pub(crate) rules: Vec<(Rule, Origin)>,
    pub(crate) toolchains: bool,
    pub(crate) ssh_agent: bool,
    pub(crate) allow_nested: bool,
    pub(crate) lenient: bool,
    pub(crate) network: Option<Network>,
    pub(crate) egress: Egress,
    pub(crate) env: Vec<(OsString, Option<EnvValue>, Origin)>,
    pub(crate) pass_env: Vec<(String, Origin)>,
    pub(crate) default_env: bool,
    pub(crate) limits: Limits,
    pub(crate) engines: Vec<EngineChoice>,
    pub(crate) strict: bool,
    pub(crate) waived: Vec<Guarantee>,
    pub(crate) image: Option<String>,
    pub(crate) container_source: Option<ContainerSource>,
    pub(crate) cache_volumes: Option<CacheVolumes>,
    pub(crate) root: Option<Root>,
    pub(crate) image_settings: ImageSettings,
    pub(crate) user: Option<String>,
    pub(crate) map_users: bool,
    /// By the folder of the layer that they lie under.
    pub(crate) frozen_layers: Vec<(PathBuf, Vec<PathBuf>)>,
    pub(crate) workspace: Option<WorkspaceDirs>,
    pub(crate) cow: Option<PathBuf>,
    pub(crate) protected_store: Option<PathBuf>,
    pub(crate) cache_stores: Vec<PathBuf>,
    pub(crate) home: Option<PathBuf>,
    pub(crate) state_folders: Vec<PathBuf>,
}

/// A folder that takes the place of the host's system directories.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Root {
    pub(crate) dir: PathBuf,
    pub(crate) in_place: bool,
}

/// Where a workspace keeps what outlives a run.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct WorkspaceDirs {
    pub(crate) tmp: PathBuf,
    pub(crate) layers: PathBuf,
}

/// Where the project appears inside.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Workdir {
    /// At its path on the host.
    Host,
    /// At this absolute path.
    At(PathBuf),
}

impl From<PathBuf> for Workdir {
    /// The word `host`, or a path.
    fn from(path: PathBuf) -> Self {
        if path.as_os_str().eq_ignore_ascii_case("host") { Self::Host } else { Self::At(path) }
    }
}

/// Which network the command is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Network {
    /// A private loopback, and whatever the allow-list lets out.
    Off,
    /// The host's network, unfiltered.
    Host,
}

impl FromStr for Network {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "off" => Ok(Self::Off),
            "host" => Ok(Self::Host),
            _ => Err(Error::invalid(format!("{text:?} is not a network mode"), "use off or host")),
        }
    }
}

/// The value of a variable. It may be a secret, so `Debug` does not show it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct EnvValue(pub(crate) OsString);

impl fmt::Debug for EnvValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<value>")
    }
}

/// The limits that were set.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// How long the command may run.
    pub timeout: Option<Duration>,
    /// Bytes of memory for the whole tree.
    pub memory: Option<u64>,
    /// CPUs for the whole tree.
    pub cpus: Option<f64>,
    /// Processes and threads in the whole tree.
    pub pids: Option<u32>,
    /// Bytes in each temporary folder.
    pub tmp_size: Option<u64>,
    /// Bytes kept of each captured stream.
    pub max_output: Option<u64>,
    /// Bytes in any one file that the command writes.
    pub max_file_size: Option<u64>,
    /// Bytes on disk in a workspace or a held layer.
    pub disk: Option<u64>,
}

impl Policy {
    /// The project folder, as given.
    pub fn project(&self) -> &Path {
        &self.project
    }

    /// The sandbox's name, for cache volumes and telemetry.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("default")
    }

    /// Whether the project cannot be written.
    pub fn is_read_only(&self) -> bool {
        self.read_only.is_some()
    }

    /// The layer that holds writes to the project, if one does.
    pub fn cow_layer(&self) -> Option<&Path> {
        self.cow.as_deref()
    }

    /// The folder in which changes to protected paths are held, unless they are refused.
    pub fn protected_store(&self) -> Option<&Path> {
        self.protected_store.as_deref()
    }

    /// The folders of kept caches. The first gets the run's writes.
    pub fn cache_stores(&self) -> &[PathBuf] {
        &self.cache_stores
    }

    /// The folder that is the command's home, if that is kept.
    pub fn kept_home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// Whether every gap is refused.
    pub fn is_strict(&self) -> bool {
        self.strict
    }

    /// Whether an engine with mounts is to check Unix sockets through a [broker](crate::Features::broker).
    /// That slows every connection and stops Unix datagrams, so it is done only on demand.
    pub fn wants_broker(&self, features: &crate::Features) -> bool {
        self.insists_on(crate::Guarantee::HostSockets)
            && !self.allow_nested
            && features.landlock_abi < crate::Features::LANDLOCK_UNIX_PATHS
    }

    /// Whether any gap in `guarantee` is refused. An engine then also closes those that it otherwise
    /// leaves open because closing them gets in some programs' way.
    pub fn insists_on(&self, guarantee: crate::Guarantee) -> bool {
        self.strict && !self.waived.contains(&guarantee)
    }

    /// Whether detected toolchains and caches are exposed.
    pub fn exposes_toolchains(&self) -> bool {
        self.toolchains && self.root.is_none() && !self.names_container()
    }

    /// Whether the SSH agent's socket is granted.
    pub fn grants_ssh_agent(&self) -> bool {
        self.ssh_agent
    }

    /// Whether the command may create user namespaces.
    pub fn allows_nested(&self) -> bool {
        self.allow_nested
    }

    /// Whether the seatbelt engine uses its lenient profile.
    pub fn is_lenient(&self) -> bool {
        self.lenient
    }

    /// Whether a folder takes the place of the host's system directories.
    pub fn has_root(&self) -> bool {
        self.root.is_some()
    }

    /// The defaults that come with its root.
    pub fn image_settings(&self) -> &ImageSettings {
        &self.image_settings
    }

    /// The user of its root that was asked for, as `USER[:GROUP]`.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// Whether its root has real users, on the caller's subordinate ids.
    pub fn maps_users(&self) -> bool {
        self.map_users
    }

    /// Whether its root or its project is an overlay.
    pub fn is_overlaid(&self) -> bool {
        self.cow.is_some() || self.root.as_ref().is_some_and(|root| !root.in_place)
    }

    /// Whether this is a named workspace, whose home is its project.
    pub fn is_workspace(&self) -> bool {
        self.workspace.is_some()
    }

    /// The folder in or below which any layers that outlive the run are kept.
    pub fn layer_store(&self) -> Option<&Path> {
        self.workspace.as_ref().map(|dirs| dirs.layers.as_path()).or(self.cow_layer())
    }

    /// Which network the command is on.
    pub fn network(&self) -> Network {
        self.network.unwrap_or(Network::Off)
    }

    /// The allow-list and forwarded ports.
    pub fn egress(&self) -> &Egress {
        &self.egress
    }

    /// Variables set by name, in order. One with no value takes the caller's. A value may be a secret.
    pub fn env(&self) -> impl Iterator<Item = (&OsStr, Option<&OsStr>, &Origin)> {
        self.env
            .iter()
            .map(|(name, value, origin)| (&**name, value.as_ref().map(|it| &*it.0), origin))
    }

    /// Patterns for more of the caller's variables to pass.
    pub fn pass_env(&self) -> impl Iterator<Item = (&str, &Origin)> {
        self.pass_env.iter().map(|(pattern, origin)| (pattern.as_str(), origin))
    }

    /// Whether the default list of variables passes.
    pub fn passes_default_env(&self) -> bool {
        self.default_env
    }

    /// The limits that were set.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The engines to try, in order.
    pub fn engines(&self) -> &[EngineChoice] {
        &self.engines
    }

    /// The golden image's name, or for docker and podman the OCI reference.
    pub fn image(&self) -> Option<&str> {
        self.image.as_deref()
    }

    /// The Dockerfile or compose service.
    pub fn container_source(&self) -> Option<&ContainerSource> {
        self.container_source.as_ref()
    }

    /// The container's cache volumes.
    pub fn cache_volumes(&self) -> Option<&CacheVolumes> {
        self.cache_volumes.as_ref()
    }

    /// Whether every engine to try is docker or podman.
    pub fn names_container(&self) -> bool {
        let is_oci =
            |choice| matches!(choice, EngineChoice::Named(engine) if engine.capabilities().oci);
        self.engines.iter().copied().all(is_oci)
    }
}
