//! The one declaration of each option.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sbx_policy::egress::{
    AllowRule, DenyRule, Egress, Pin, Port, Publish, RequestRule, SecretHost,
};
use sbx_policy::{
    CacheVolumes, ContainerSource, EngineChoice, Guarantee, Network, Origin, PolicyBuilder, Workdir,
};

use crate::codec::{self, Boolean, Codec, HostPath, Input, Parsed, Size, Text, Writer};
use crate::declaration::Effect::{self, InSelection, Policy, Proxy};
use crate::declaration::Flag::{self, Commas, FileOnly, Short, Switch, Value};
use crate::declaration::{Shape, options, protect_config};
use crate::node::{Context, Node, printable};
use crate::widening::{self, TrustRule, UserSettings, above_yours, always, never};
use crate::{Bind, Result, Secret, SecretSource, Variable};

// Variant(type) "key" Shape Codec, Flag, TrustRule, Effect;
options! {
    "Engine" {
        /// The engines to try, in order, such as native, bwrap, landlock or docker [default: auto]
        Engine(Vec<EngineChoice>) "engine" One codec::Engines, Commas("NAME"), widening::ENGINE,
            Policy(|policy, engines| policy.engines(engines.iter().copied()));
        /// Refuse to run unless every guarantee is enforced
        Strict(bool) "strict" One Boolean, Switch, widening::TURNED_OFF,
            Policy(|policy, on| policy.strict(*on));
        /// Accept that a guarantee may not be enforced
        Waive(Guarantee) "waive" Words Parsed<Guarantee>, Commas("GUARANTEE"), always(),
            Policy(|policy, guarantee| policy.waive(*guarantee));
        /// Take the root from a stored image, or from a container image such as python:3.13
        Image(String) "image" One Text, Value("NAME"), always(),
            Policy(|policy, name| policy.image(name));
        /// Run as this user of the image [default: the image's own, else root]
        User(String) "user" One Text, Value("NAME[:GROUP]"), always(),
            Policy(|policy, name| policy.user(name));
        /// Give the image real users, on your subordinate ids, so that su, sudo and chown work
        MapUsers(bool) "map_users" One Boolean, Switch, widening::TURNED_ON,
            Policy(|policy, on| policy.map_users(*on));
        /// Build the container from a Dockerfile (docker and podman)
        Dockerfile(PathBuf) "dockerfile" One HostPath, Value("FILE"), always(),
            Policy(|policy, file| {
                protect_config(policy, file).container_source(ContainerSource::Dockerfile(file.clone()))
            });
        /// Build the container from this Dockerfile
        DockerfileInline(String) "dockerfile_inline" One Text, FileOnly, always(),
            Policy(|policy, text| policy.container_source(ContainerSource::Inline(text.clone())));
        /// Take the container from a compose file (docker and podman)
        Compose(PathBuf) "compose" One HostPath, Value("FILE"), always(), InSelection;
        /// The compose service that runs the command
        Service(String) "service" One Text, Value("NAME"), always(), InSelection;
        /// Keep folders of the container in named volumes
        CacheVolumes(CacheVolumes) "cache_volumes" One codec::Volumes, FileOnly, always(),
            Policy(|policy, volumes| policy.cache_volumes(volumes.clone()));
        /// Allow all but writing to system folders (seatbelt)
        Lenient(bool) "lenient" One Boolean, Switch, widening::TURNED_ON,
            Policy(|policy, on| policy.lenient(*on));
        /// Allow user namespaces inside, as browsers and other sandboxes need
        AllowNested(bool) "allow_nested" One Boolean, Switch, widening::TURNED_ON,
            Policy(|policy, on| policy.allow_nested(*on));
    }
    "Files" {
        /// Where the project appears [default: host; with an image, /workspace]
        Workdir(Workdir) "workdir" One codec::Workdirs, Value("host|PATH"), widening::WORKDIR,
            Policy(|policy, workdir| policy.workdir(workdir.clone()));
        /// Make the project unwritable
        ReadOnly(bool) "read_only" One Boolean, Switch, widening::TURNED_OFF,
            Policy(|policy, on| policy.read_only(*on));
        /// Hold writes to the project for review with `sbx diff`
        Cow(bool) "cow" One Boolean, Switch, widening::TURNED_OFF, InSelection;
        /// As --cow, with the changes held under this name and apart from all others
        Changes(String) "changes" One Text, Value("NAME"), always(), InSelection;
        /// Let a host path be read
        Read(PathBuf) "read" Paths HostPath, Value("PATH"), widening::READ,
            Policy(|policy, path| policy.read(path));
        /// Let a host path be read and written
        Write(PathBuf) "write" Paths HostPath, Value("PATH"), widening::WRITE,
            Policy(|policy, path| policy.write(path));
        /// Show a host path at another place, read-only unless `:rw` follows
        Bind(Bind) "bind" Lines codec::Binds, Value("HOST:GUEST[:rw]"), always(),
            Policy(|policy, bind| bind.grant(policy));
        /// Let a folder be read and written inside, and never change it on the host
        Cache(PathBuf) "cache" Paths HostPath, Value("PATH"), widening::WRITE,
            Policy(|policy, path| policy.cache(path));
        /// Throw away what the run adds to caches, and show it only the host's
        FreshCaches(bool) "fresh_caches" One Boolean, Switch, widening::TURNED_OFF, InSelection;
        /// Keep the private home under this name, for any project's runs that name it
        Home(String) "home" One Text, Value("NAME"), always(), InSelection;
        /// Make a path unreadable
        Hide(PathBuf) "hide" Paths codec::RestrictedPath, Value("PATH"), never(),
            Policy(|policy, path| policy.hide(path));
        /// Make whatever matches unreadable; a pattern without `/` matches at any depth
        HideGlob(String) "hide_glob" Lines codec::Glob, Value("PATTERN"), never(),
            Policy(|policy, pattern| policy.hide_glob(pattern));
        /// Make a path read-only
        Protect(PathBuf) "protect" Paths codec::RestrictedPath, Value("PATH"), never(),
            Policy(|policy, path| policy.protect(path));
        /// Do not expose detected toolchains and caches
        NoToolchains(bool) "no_toolchains" One Boolean, Switch, widening::TURNED_OFF,
            Policy(|policy, on| policy.toolchains(!on));
        /// Let one device be used
        Device(PathBuf) "device" Paths HostPath, Value("PATH"), always(),
            Policy(|policy, path| policy.device(path));
        /// Let one Unix socket be connected to
        Socket(PathBuf) "socket" Paths HostPath, Value("PATH"), always(),
            Policy(|policy, path| policy.socket(path));
        /// Let the SSH agent be used; the keys stay outside
        SshAgent(bool) "ssh_agent" One Boolean, Switch, widening::TURNED_ON,
            Policy(|policy, on| policy.ssh_agent(*on));
    }
    "Network" {
        /// A private loopback only, or the host's network [default: off]
        Net(Network) "net" One codec::Net, Value("off|host"), widening::NETWORK,
            Policy(|policy, network| policy.network(*network));
        /// Let a host be reached; `*.example.com` matches subdomains, `*` any public host, and ports default to 80 and 443
        AllowHost(AllowRule) "allow_host" Words Parsed<AllowRule>, Commas("NAME[:PORT]"), always(),
            Proxy(|egress, rule, _| egress.allow_host(rule.clone()));
        /// Let only such requests reach a host; `*` is any method or one segment, and `**` any number
        AllowRequest(RequestRule) "allow_request" Lines Parsed<RequestRule, true>,
            Value("METHOD HOST[:PORT]/PATH"), always(),
            Proxy(|egress, rule, _| egress.allow_request(rule.clone()));
        /// Hold a connection that no rule allows, and ask at the terminal
        Ask(bool) "ask" One Boolean, Switch, widening::TURNED_ON,
            Proxy(|egress, on, _| egress.ask(*on));
        /// Make an exception to the allowed hosts
        DenyHost(DenyRule) "deny_host" Words Parsed<DenyRule>, Commas("NAME"), never(),
            Proxy(|egress, rule, origin| egress.deny_host_by(rule.clone(), origin));
        /// Pin a name to an address
        AddHost(Pin) "add_host" Words Parsed<Pin>, Value("NAME:IP"), always(),
            Proxy(|egress, pin, _| egress.add_host(pin.clone()));
        /// Let a port on the host's loopback be reached
        HostPort(Port) "host_port" Words Parsed<Port>, Commas("PORT"), always(),
            Proxy(|egress, port, _| egress.host_port(*port));
        /// Publish a port of the sandbox on the host's loopback
        Publish(Publish) "publish" Words Parsed<Publish>, Short('p', "[HOST_PORT:]PORT"), always(),
            Proxy(|egress, mapping, _| egress.publish(*mapping));
    }
    "Variables" {
        /// Set a variable; a name alone takes the caller's value
        Env(Variable) "env" Named codec::Variables, Short('e', "NAME[=VALUE]"), widening::VARIABLE,
            Policy(|policy, variable| match &variable.value {
                Some(value) => policy.env(&variable.name, value),
                None => policy.inherit_env(&variable.name),
            });
        /// Pass the caller's variables that match
        PassEnv(String) "pass_env" Words codec::NamePattern, Value("GLOB"), always(),
            Policy(|policy, pattern| policy.pass_env(pattern));
        /// Set a variable from store:NAME, env:NAME, file:PATH or cmd:COMMAND
        Secret(Secret) "secret" Named codec::Secrets, Value("VAR=SOURCE"), always(), InSelection;
        /// Keep that secret outside: the command gets a stand-in, and only this host the value
        SecretHost(SecretHost) "secret_host" Words Parsed<SecretHost, true>,
            Value("VAR=HOST[:PORT]"), always(), InSelection;
        /// Give gh and git a GitHub token from such a source
        GithubToken(SecretSource) "github_token" One codec::Source, Value("SOURCE"), always(),
            InSelection;
    }
    "Limits" {
        /// End the command after this long, such as 30s or 5m
        Timeout(Duration) "timeout" One codec::Time, Value("TIME"), above_yours(),
            Policy(|policy, time| policy.timeout(*time));
        /// Limit the memory of the whole tree, such as 512m
        Memory(u64) "memory" One Size, Value("SIZE"), above_yours(),
            Policy(|policy, bytes| policy.memory(*bytes));
        /// Limit the CPU use of the whole tree, such as 1.5
        Cpus(f64) "cpus" One codec::Cpus, Value("N"), above_yours(),
            Policy(|policy, count| policy.cpus(*count));
        /// Limit the processes and threads of the whole tree
        Pids(u32) "pids" One codec::Count, Value("N"), above_yours(),
            Policy(|policy, count| policy.pids(*count));
        /// Limit each of /tmp, /var/tmp, /dev/shm and the private home
        TmpSize(u64) "tmp_size" One Size, Value("SIZE"), above_yours(),
            Policy(|policy, bytes| policy.tmp_size(*bytes));
        /// Limit what is kept of each captured stream [default: 1m]
        MaxOutput(u64) "max_output" One Size, Value("SIZE"), widening::MAX_OUTPUT,
            Policy(|policy, bytes| policy.max_output(*bytes));
        /// Limit the size of any one file that is written
        MaxFileSize(u64) "max_file_size" One Size, Value("SIZE"), above_yours(),
            Policy(|policy, bytes| policy.max_file_size(*bytes));
        /// End the run if its workspace, or what --cow holds, grows past this size
        Disk(u64) "disk" One Size, Value("SIZE"), above_yours(),
            Policy(|policy, bytes| policy.disk(*bytes));
    }
}

/// What is known of an option without a value.
pub struct Key {
    /// Its key in a file. `SBX_` and this in capitals is its variable.
    pub name: &'static str,
    /// What it does.
    pub help: &'static str,
    /// Its section of the help.
    pub heading: &'static str,
    /// How its values combine.
    pub shape: Shape,
    /// Its flag.
    pub flag: Flag,
    /// What kind of word the flag takes.
    pub input: Input,
    /// How a file writes one value, in Markdown.
    pub form: &'static str,
    /// When a project's file needs trust for it, in Markdown.
    pub needs_trust: &'static str,
    /// Reads the flag's value.
    pub parse_flag: fn(&OsStr) -> Result<Setting>,
    pub(crate) read: fn(&Node<'_>, &Context<'_>) -> Result<Setting>,
    pub(crate) schema: fn() -> serde_json::Value,
}

impl Key {
    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.name == name)
    }

    /// Every option's key, after `others`.
    pub(crate) fn names(others: &[&'static str]) -> Vec<&'static str> {
        others.iter().copied().chain(KEYS.iter().map(|key| key.name)).collect()
    }
}

impl Setting {
    /// The variable that this sets.
    pub(crate) fn variable(&self) -> Option<&OsStr> {
        match self {
            Self::Env(variable) => Some(&variable.name),
            Self::Secret(secret) => Some(secret.variable.as_ref()),
            _ => None,
        }
    }

    /// Whether this lets something in, and so can be stored among the [`Grants`](crate::Grants).
    pub fn is_grant(&self) -> bool {
        use Setting::*;
        matches!(
            self,
            Read(_)
                | Write(_)
                | Bind(_)
                | Cache(_)
                | Device(_)
                | Socket(_)
                | SshAgent(_)
                | AllowNested(_)
                | Net(_)
                | AllowHost(_)
                | AllowRequest(_)
                | Ask(_)
                | AddHost(_)
                | HostPort(_)
                | Publish(_)
                | Env(_)
                | PassEnv(_)
                | Secret(_)
                | SecretHost(_)
                | GithubToken(_)
                | Home(_)
        )
    }

    /// Whether this says where the root comes from. Such options replace each other.
    pub(crate) fn is_root(&self) -> bool {
        matches!(
            self,
            Self::Image(_) | Self::Dockerfile(_) | Self::DockerfileInline(_) | Self::Compose(_)
        )
    }

    /// Expands a leading `~`, which a shell leaves alone in quotes and after `=` or `file:`.
    #[must_use]
    pub fn with_home(mut self, home: Option<&Path>) -> Self {
        let Some(home) = home else { return self };
        if let Self::HideGlob(pattern) = &mut self {
            if let Some(rest) = crate::node::below_home(pattern) {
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
        printable(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }
}
