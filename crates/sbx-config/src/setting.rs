//! The one list of options. Reading, writing and the JSON Schema all come from it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sbx_policy::egress::{AllowRule, DenyRule, Pin, Port, Publish};
use sbx_policy::{CacheVolumes, EngineChoice, Guarantee, Network, Workdir};

use crate::codec::{self, Codec, Parsed, Writer};
use crate::layer::Entry;
use crate::node::{Context, Data, Field, Node};
use crate::{Bind, Result, Secret, SecretSource, Variable};

/// How the values of one key combine.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// The last value stands.
    One,
    /// Values add up. In a variable, commas divide them.
    Words,
    /// Values add up. In a variable, they are divided as in `PATH`.
    Paths,
    /// Values add up. In a variable, each has a line.
    Lines,
    /// A table, or a list of `NAME=VALUE`. The last value for each name stands.
    Named,
}

pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    pub(crate) help: &'static str,
    pub(crate) schema: fn() -> serde_json::Value,
    read: fn(&Node<'_>, &Context<'_>) -> Result<Setting>,
}

macro_rules! settings {
    ($($variant:ident($type:ty) $name:literal $shape:ident $codec:ty, $help:literal;)*) => {
        /// One option with one value. An option that takes a list is given once for each item.
        #[derive(Debug, Clone, PartialEq)]
        #[non_exhaustive]
        pub enum Setting {
            $(#[doc = $help] $variant($type),)*
        }

        pub(crate) const KEYS: &[Key] = &[$(Key {
            name: $name,
            shape: Shape::$shape,
            help: $help,
            schema: <$codec>::schema,
            read: |node, context| <$codec>::read(node, context).map(Setting::$variant),
        },)*];

        impl Setting {
            /// The option's key in a file.
            pub fn key(&self) -> &'static str {
                match self { $(Self::$variant(_) => $name,)* }
            }

            pub(crate) fn shape(&self) -> Shape {
                match self { $(Self::$variant(_) => Shape::$shape,)* }
            }

            pub(crate) fn write(&self, writer: &mut Writer) -> toml_edit::Value {
                match self { $(Self::$variant(value) => <$codec>::write(value, writer),)* }
            }
        }
    };
}

settings! {
    Engine(Vec<EngineChoice>) "engine" One codec::Engines, "The engines to try, in order.";
    Waive(Guarantee) "waive" Words Parsed<Guarantee>, "A guarantee that may go unenforced.";
    Strict(bool) "strict" One codec::Flag, "Refuse to run unless every guarantee is enforced.";
    Lenient(bool) "lenient" One codec::Flag, "Use the seatbelt engine's lenient profile.";
    Image(String) "image" One codec::Text, "A golden image, or an OCI reference for docker and podman.";
    Dockerfile(PathBuf) "dockerfile" One codec::HostPath, "A Dockerfile to build the container from.";
    DockerfileInline(String) "dockerfile_inline" One codec::Text, "The text of a Dockerfile.";
    Compose(PathBuf) "compose" One codec::HostPath, "A compose file to take the container from.";
    Service(String) "service" One codec::Text, "The compose service that runs the command.";
    CacheVolumes(CacheVolumes) "cache_volumes" One codec::Volumes, "Folders of a container to keep in named volumes.";
    Workdir(Workdir) "workdir" One codec::Workdirs, "Where the project appears: `host` or an absolute path.";
    ReadOnly(bool) "read_only" One codec::Flag, "The project cannot be written.";
    Cow(bool) "cow" One codec::Flag, "Hold writes to the project for review.";
    Read(PathBuf) "read" Paths codec::HostPath, "A host path that can be read.";
    Write(PathBuf) "write" Paths codec::HostPath, "A host path that can be read and written.";
    Bind(Bind) "bind" Lines codec::Binds, "A host path that appears at another place inside.";
    Cache(PathBuf) "cache" Paths codec::HostPath, "A folder that is writable inside and never changes on the host.";
    Hide(PathBuf) "hide" Paths codec::RestrictedPath, "A path that cannot be read.";
    HideGlob(String) "hide_glob" Lines codec::Glob, "A pattern for paths that cannot be read.";
    Protect(PathBuf) "protect" Paths codec::RestrictedPath, "A path that cannot be changed.";
    NoToolchains(bool) "no_toolchains" One codec::Flag, "Do not expose detected toolchains and caches.";
    Device(PathBuf) "device" Paths codec::HostPath, "A device that can be used.";
    Socket(PathBuf) "socket" Paths codec::HostPath, "A Unix socket that can be connected to.";
    SshAgent(bool) "ssh_agent" One codec::Flag, "Grant the SSH agent's socket.";
    AllowNested(bool) "allow_nested" One codec::Flag, "Allow user namespaces inside.";
    Net(Network) "net" One codec::Net, "The network: `off` or `host`.";
    AllowHost(AllowRule) "allow_host" Words Parsed<AllowRule>, "A host that can be reached, as `NAME[:PORT]`.";
    DenyHost(DenyRule) "deny_host" Words Parsed<DenyRule>, "An exception to the allowed hosts.";
    AddHost(Pin) "add_host" Words Parsed<Pin>, "A name pinned to an address, as `NAME:IP`.";
    HostPort(Port) "host_port" Words Parsed<Port>, "A port of the host's loopback that can be reached.";
    Publish(Publish) "publish" Words Parsed<Publish>, "An inside port to publish, as `[HOST_PORT:]PORT`.";
    Env(Variable) "env" Named codec::Variables, "A variable to set. A name alone takes the caller's value.";
    PassEnv(String) "pass_env" Words codec::NamePattern, "A pattern for variables of the caller's to pass.";
    Secret(Secret) "secret" Named codec::Secrets, "A variable set from `store:`, `env:`, `file:` or `cmd:`.";
    GithubToken(SecretSource) "github_token" One codec::Source, "The source of a token for gh and git.";
    Timeout(Duration) "timeout" One codec::Time, "How long a command may run.";
    Memory(u64) "memory" One codec::Size, "Memory for the whole tree.";
    Cpus(f64) "cpus" One codec::Cpus, "CPUs for the whole tree.";
    Pids(u32) "pids" One codec::Count, "Processes and threads in the whole tree.";
    TmpSize(u64) "tmp_size" One codec::Size, "The size of each temporary folder.";
    MaxOutput(u64) "max_output" One codec::Size, "How much of each captured stream is kept.";
    MaxFileSize(u64) "max_file_size" One codec::Size, "The size of any one file that is written.";
}

impl Key {
    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.name == name)
    }

    /// Every option's key, after `others`.
    pub(crate) fn names(others: &[&'static str]) -> Vec<&'static str> {
        others.iter().copied().chain(KEYS.iter().map(|key| key.name)).collect()
    }

    /// Adds an entry for each value of `field`.
    pub(crate) fn read(
        &self,
        field: &Field<'_>,
        context: &Context<'_>,
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        let mut add = |node: &Node<'_>| {
            let setting = (self.read)(node, context)
                .map_err(|error| context.locate(node.line, &field.key, &error))?;
            entries.push(context.entry(node.line, setting));
            Ok(())
        };
        match (self.shape, &field.value.data) {
            (Shape::One, _) => add(&Node { line: field.line, data: field.value.data.clone() }),
            (Shape::Named, Data::Table(pairs)) => pairs.iter().try_for_each(|pair| {
                let name = context.at(pair, crate::values::variable_name(&pair.key))?;
                let value = match pair.value.data {
                    Data::Null => "",
                    _ => context.at(pair, pair.value.text())?,
                };
                add(&Node { line: pair.line, data: Data::Text(format!("{name}={value}").into()) })
            }),
            _ => field.value.items().iter().try_for_each(add),
        }
    }
}

impl Setting {
    /// The variable that this sets.
    pub(crate) fn variable(&self) -> Option<&std::ffi::OsStr> {
        match self {
            Self::Env(variable) => Some(&variable.name),
            Self::Secret(secret) => Some(secret.variable()),
            _ => None,
        }
    }

    /// Whether this says where the root comes from. Such options replace each other.
    pub(crate) fn is_root(&self) -> bool {
        matches!(
            self,
            Self::Image(_) | Self::Dockerfile(_) | Self::DockerfileInline(_) | Self::Compose(_)
        )
    }

    /// The path on the host that this names.
    pub(crate) fn host_path_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::Read(path)
            | Self::Write(path)
            | Self::Cache(path)
            | Self::Hide(path)
            | Self::Protect(path)
            | Self::Device(path)
            | Self::Socket(path)
            | Self::Dockerfile(path)
            | Self::Compose(path)
            | Self::Bind(Bind { host: path, .. })
            | Self::GithubToken(SecretSource::File(path))
            | Self::Secret(Secret { source: SecretSource::File(path), .. }) => Some(path),
            _ => None,
        }
    }

    /// Expands a leading `~`, which a shell leaves alone in quotes and after `=` or `file:`.
    pub(crate) fn with_home(mut self, home: Option<&Path>) -> Self {
        let Some(home) = home else { return self };
        if let Self::HideGlob(pattern) = &mut self {
            if let Some(rest) = pattern.strip_prefix("~/") {
                *pattern = codec::below(home, rest);
            }
        } else if let Some(path) = self.host_path_mut()
            && let Ok(rest) = path.strip_prefix("~")
        {
            *path = home.join(rest);
        }
        self
    }

    /// The value on one line, for people.
    pub(crate) fn display(&self) -> String {
        let value = self.write(&mut Writer::default());
        crate::node::printable(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }
}
