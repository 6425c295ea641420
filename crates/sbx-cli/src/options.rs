//! The flags that describe a sandbox.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use sbx_config::{Bind, Setting, Variable};
use sbx_exec::{Error, ErrorKind, Network};
use sbx_policy::egress::{AllowRule, DenyRule, Pin, Port, Publish};
use sbx_policy::units::{parse_duration, parse_size};
use sbx_policy::{EngineChoice, Guarantee};
use sbx_project::{ConfigFiles, Context, Options, Project};

use crate::{observer, telemetry};

#[derive(clap::Args, Default)]
pub(crate) struct SandboxOptions {
    #[command(flatten)]
    pub(crate) source: SourceOptions,
    #[command(flatten)]
    pub(crate) policy: PolicyOptions,
}

impl SandboxOptions {
    pub(crate) fn parse(&self, context: &Context) -> Result<Options, Error> {
        let source = &self.source;
        Ok(Options {
            dir: source.dir.clone(),
            workspace: source.workspace.clone(),
            sandbox: source.sandbox.clone(),
            files: config_files(source.config.clone(), source.no_config),
            flags: self.policy.settings(&context.user.home)?,
            defaults: Vec::new(),
        })
    }

    pub(crate) fn open(&self) -> Result<Project, Error> {
        self.open_with(Vec::new())
    }

    /// `defaults` give way to every other setting.
    pub(crate) fn open_with(&self, defaults: Vec<Setting>) -> Result<Project, Error> {
        let context = observer::context()?;
        let options = Options { defaults, ..self.parse(&context)? };
        let project = Project::open(context, &options)?;
        if project.config().is_visor() {
            telemetry::use_visor_names();
        }
        Ok(project)
    }
}

/// What `--config` and `--no-config` ask for.
pub(crate) fn config_files(config: Option<PathBuf>, no_config: bool) -> ConfigFiles {
    match config {
        _ if no_config => ConfigFiles::None,
        Some(file) => ConfigFiles::UserAnd(file),
        None => ConfigFiles::UserAndProject,
    }
}

/// Which project, and which configuration.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Project")]
pub(crate) struct SourceOptions {
    /// The project [default: the enclosing git work tree, else the current directory]
    #[arg(short = 'C', long, value_name = "DIR")]
    pub(crate) dir: Option<PathBuf>,
    /// Use a named workspace as the project
    #[arg(short, long, value_name = "NAME", conflicts_with = "dir")]
    pub(crate) workspace: Option<String>,
    /// Use a named sandbox from the configuration
    #[arg(short, long, value_name = "NAME")]
    pub(crate) sandbox: Option<String>,
    /// Read this TOML or Visor YAML file in place of the project's sbx.toml, and trust it
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Ignore every configuration file
    #[arg(long, conflicts_with = "config")]
    pub(crate) no_config: bool,
}

/// Each of these is also a key of the configuration.
#[derive(clap::Args, Default)]
#[command(args_override_self = true)]
pub(crate) struct PolicyOptions {
    /// The engines to try, in order, such as native, bwrap, landlock or docker [default: auto]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = EngineChoice::from_str, help_heading = "Engine")]
    engine: Vec<EngineChoice>,
    /// Refuse to run unless every guarantee is enforced
    #[arg(long, help_heading = "Engine")]
    strict: bool,
    /// Accept that a guarantee may not be enforced
    #[arg(long, value_name = "GUARANTEE", value_delimiter = ',', value_parser = Guarantee::from_str, help_heading = "Engine")]
    waive: Vec<Guarantee>,
    /// Take the root from a golden image, or for docker and podman from an OCI image
    #[arg(long, value_name = "NAME", help_heading = "Engine")]
    image: Option<String>,
    /// Build the container from a Dockerfile (docker and podman)
    #[arg(long, value_name = "FILE", help_heading = "Engine")]
    dockerfile: Option<PathBuf>,
    /// Take the container from a compose file (docker and podman)
    #[arg(long, value_name = "FILE", help_heading = "Engine")]
    compose: Option<PathBuf>,
    /// The compose service that runs the command
    #[arg(long, value_name = "NAME", help_heading = "Engine")]
    service: Option<String>,
    /// Allow all but writing to system folders (seatbelt)
    #[arg(long, help_heading = "Engine")]
    lenient: bool,
    /// Allow user namespaces inside, as browsers and other sandboxes need
    #[arg(long, help_heading = "Engine")]
    allow_nested: bool,

    /// Where the project appears [default: host; with an image, /workspace]
    #[arg(long, value_name = "host|PATH", help_heading = "Files")]
    workdir: Option<PathBuf>,
    /// Make the project unwritable
    #[arg(long, help_heading = "Files")]
    read_only: bool,
    /// Hold writes to the project for review with `sbx diff`
    #[arg(long, help_heading = "Files")]
    cow: bool,
    /// Let a host path be read
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    read: Vec<PathBuf>,
    /// Let a host path be read and written
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    write: Vec<PathBuf>,
    /// Show a host path at another place, read-only unless `:rw` follows
    #[arg(long, value_name = "HOST:GUEST[:rw]", value_parser = OsStringValueParser::new().try_map(BindFlag::parse), help_heading = "Files")]
    bind: Vec<BindFlag>,
    /// Let a folder be read and written inside, and never change it on the host
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    cache: Vec<PathBuf>,
    /// Make a path unreadable
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    hide: Vec<PathBuf>,
    /// Make whatever matches unreadable; a pattern without `/` matches at any depth
    #[arg(long, value_name = "PATTERN", help_heading = "Files")]
    hide_glob: Vec<String>,
    /// Make a path read-only
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    protect: Vec<PathBuf>,
    /// Do not expose detected toolchains and caches
    #[arg(long, help_heading = "Files")]
    no_toolchains: bool,
    /// Let one device be used
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    device: Vec<PathBuf>,
    /// Let one Unix socket be connected to
    #[arg(long, value_name = "PATH", help_heading = "Files")]
    socket: Vec<PathBuf>,
    /// Let the SSH agent be used; the keys stay outside
    #[arg(long, help_heading = "Files")]
    ssh_agent: bool,

    /// A private loopback only, or the host's network [default: off]
    #[arg(long, value_name = "off|host", value_parser = Network::from_str, help_heading = "Network")]
    net: Option<Network>,
    /// Let a host be reached; `*.example.com` matches subdomains, and ports default to 80 and 443
    #[arg(long, value_name = "NAME[:PORT]", value_delimiter = ',', value_parser = AllowRule::from_str, help_heading = "Network")]
    allow_host: Vec<AllowRule>,
    /// Make an exception to the allowed hosts
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = DenyRule::from_str, help_heading = "Network")]
    deny_host: Vec<DenyRule>,
    /// Pin a name to an address
    #[arg(long, value_name = "NAME:IP", value_parser = Pin::from_str, help_heading = "Network")]
    add_host: Vec<Pin>,
    /// Let a port on the host's loopback be reached
    #[arg(long, value_name = "PORT", value_delimiter = ',', value_parser = Port::from_str, help_heading = "Network")]
    host_port: Vec<Port>,
    /// Publish a port of the sandbox on the host's loopback
    #[arg(short, long, value_name = "[HOST_PORT:]PORT", value_parser = Publish::from_str, help_heading = "Network")]
    publish: Vec<Publish>,

    /// Set a variable; a name alone takes the caller's value
    #[arg(short, long, value_name = "NAME[=VALUE]", help_heading = "Variables")]
    env: Vec<OsString>,
    /// Pass the caller's variables that match
    #[arg(long, value_name = "GLOB", help_heading = "Variables")]
    pass_env: Vec<String>,
    /// Set a variable from store:NAME, env:NAME, file:PATH or cmd:COMMAND
    #[arg(long, value_name = "VAR=SOURCE", help_heading = "Variables")]
    secret: Vec<String>,
    /// Give gh and git a GitHub token from such a source
    #[arg(long, value_name = "SOURCE", help_heading = "Variables")]
    github_token: Option<String>,

    /// End the command after this long, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = parse_duration, allow_hyphen_values = true, help_heading = "Limits")]
    timeout: Option<Duration>,
    /// Limit the memory of the whole tree, such as 512m
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    memory: Option<u64>,
    /// Limit the CPU use of the whole tree, such as 1.5
    #[arg(long, value_name = "N", help_heading = "Limits")]
    cpus: Option<f64>,
    /// Limit the processes and threads of the whole tree
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pids: Option<u32>,
    /// Limit each of /tmp, /var/tmp, /dev/shm and the private home
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    tmp_size: Option<u64>,
    /// Limit what is kept of each captured stream [default: 1m]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    max_output: Option<u64>,
    /// Limit the size of any one file that is written
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = "Limits")]
    max_file_size: Option<u64>,
}

#[derive(Clone)]
struct BindFlag {
    host: PathBuf,
    guest: PathBuf,
    writable: bool,
}

impl BindFlag {
    fn parse(flag: OsString) -> Result<Self, Error> {
        let bytes = flag.as_encoded_bytes();
        let paths = bytes.strip_suffix(b":rw").or(bytes.strip_suffix(b":ro")).unwrap_or(bytes);
        // The place inside is absolute, so a colon before anything else belongs to a path.
        let split = paths.windows(2).rposition(|pair| pair == b":/").filter(|split| *split > 0);
        let split = split.ok_or_else(|| {
            Error::new(
                ErrorKind::Invalid,
                "it is not HOST:GUEST with an absolute GUEST",
                "write one such as ./data:/data or ./out:/out:rw",
            )
        })?;
        let (host, guest) =
            (os_string(&paths[..split]).into(), os_string(&paths[split + 1..]).into());
        Ok(Self { host, guest, writable: bytes.ends_with(b":rw") })
    }
}

fn os_string(bytes: &[u8]) -> OsString {
    #[cfg(unix)]
    return <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

fn variable(flag: &OsStr) -> Variable {
    let bytes = flag.as_encoded_bytes();
    match bytes.iter().position(|&byte| byte == b'=') {
        Some(equals) => Variable::set(os_string(&bytes[..equals]), os_string(&bytes[equals + 1..])),
        None => Variable::inherit(flag),
    }
}

impl PolicyOptions {
    /// The flags that were given. A leading `~` is `home`, since callers often have no shell.
    pub(crate) fn settings(&self, home: &Path) -> Result<Vec<Setting>, Error> {
        let expand = |path: &PathBuf| {
            path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| home.join(rest))
        };
        let mut settings = Vec::new();
        settings.extend((!self.engine.is_empty()).then(|| Setting::Engine(self.engine.clone())));
        let switches = [
            (self.strict, Setting::Strict(true)),
            (self.lenient, Setting::Lenient(true)),
            (self.allow_nested, Setting::AllowNested(true)),
            (self.read_only, Setting::ReadOnly(true)),
            (self.cow, Setting::Cow(true)),
            (self.no_toolchains, Setting::NoToolchains(true)),
            (self.ssh_agent, Setting::SshAgent(true)),
        ];
        settings.extend(
            switches.into_iter().filter_map(|(is_given, setting)| is_given.then_some(setting)),
        );
        macro_rules! add {
            ($convert:expr; $($flag:ident => $setting:ident),+) => {
                $(settings.extend(self.$flag.iter().map($convert).map(Setting::$setting));)+
            };
        }
        add!(expand; read => Read, write => Write, cache => Cache, hide => Hide, protect => Protect);
        add!(expand; device => Device, socket => Socket, dockerfile => Dockerfile, compose => Compose);
        add!(Clone::clone; waive => Waive, image => Image, service => Service, net => Net, pass_env => PassEnv);
        add!(Clone::clone; allow_host => AllowHost, deny_host => DenyHost, add_host => AddHost);
        add!(Clone::clone; host_port => HostPort, publish => Publish, timeout => Timeout, memory => Memory);
        add!(Clone::clone; cpus => Cpus, pids => Pids, tmp_size => TmpSize, max_output => MaxOutput);
        add!(Clone::clone; max_file_size => MaxFileSize);
        add!(|glob| expand(&glob.into()).to_string_lossy().into_owned(); hide_glob => HideGlob);
        add!(|path| path.clone().into(); workdir => Workdir);
        add!(|bind| Bind::new(expand(&bind.host), &bind.guest, bind.writable); bind => Bind);
        add!(|flag| variable(flag); env => Env);
        // Parsed here because clap would repeat a wrong value, which may be the secret itself.
        for secret in &self.secret {
            settings.push(Setting::Secret(secret.parse()?));
        }
        settings.extend(
            self.github_token.as_deref().map(str::parse).transpose()?.map(Setting::GithubToken),
        );
        Ok(settings)
    }
}
