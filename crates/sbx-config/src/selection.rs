//! One sandbox, with every layer applied.

use std::path::Path;

use sbx_policy::egress::Egress;
use sbx_policy::{ContainerSource, Origin, Policy, PolicyBuilder, Workdir};

use crate::document::Sandbox;
use crate::layer::{Entry, Place};
use crate::node::{printable, unknown};
use crate::setting::Key;
use crate::{Bind, Config, Result, Secret, SecretSource, Setting, Variable};

/// A chosen sandbox: a policy to build, and the parts that only its caller can finish.
#[derive(Debug)]
pub struct Selection<'a> {
    pub(crate) config: &'a Config,
    pub(crate) name: Option<&'a str>,
    /// Where the name was written, unless a flag gave it.
    pub(crate) place: Option<&'a Place>,
    pub(crate) entries: Vec<&'a Entry>,
}

/// One value as it is shown to people. A list gives one for each item.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shown {
    /// The option's key.
    pub key: &'static str,
    /// The value, on one line. A secret is shown as its source.
    pub value: String,
    /// Where it was set.
    pub origin: Origin,
}

macro_rules! find {
    ($selection:expr, $variant:ident) => {
        $selection.entries.iter().filter_map(|entry| match &entry.setting {
            Setting::$variant(value) => Some((value, &entry.place)),
            _ => None,
        })
    };
}

impl<'a> Selection<'a> {
    /// The sandbox's name, or `None` for the default sandbox.
    pub fn name(&self) -> Option<&'a str> {
        self.name
    }

    /// The secrets to resolve and set.
    pub fn secrets(&self) -> impl Iterator<Item = (&'a Secret, Origin)> {
        find!(self, Secret).map(|(secret, place)| (secret, place.origin()))
    }

    /// The source of the token for [`github_variables`](crate::github_variables).
    pub fn github_token(&self) -> Option<(&'a SecretSource, Origin)> {
        find!(self, GithubToken).next().map(|(source, place)| (source, place.origin()))
    }

    /// Whether writes to the project are to be held for review.
    pub fn cow(&self) -> bool {
        find!(self, Cow).any(|(on, _)| *on)
    }

    /// The image's name. The builder has it too, but a golden image also needs its root.
    pub fn image(&self) -> Option<&'a str> {
        find!(self, Image).next().map(|(name, _)| name.as_str())
    }

    /// Whether the configuration is a Visor file.
    pub fn is_visor(&self) -> bool {
        self.config.is_visor()
    }

    /// For a Visor sandbox, the place inside for sbx's own binary, read-only. The default place
    /// gives way to anything that the user puts at, above or below it.
    pub fn visor_path(&self) -> Option<(&'a Path, Origin)> {
        let (path, place) = self.sandbox()?.visor_path.as_ref()?;
        let is_taken = self.entries.iter().any(|entry| match &entry.setting {
            Setting::Bind(Bind { guest: Some(other), .. })
            | Setting::Bind(Bind { host: other, .. })
            | Setting::Workdir(Workdir::At(other))
            | Setting::Read(other)
            | Setting::Write(other) => other.starts_with(path) || path.starts_with(other),
            _ => false,
        });
        let origin = place.origin();
        (origin.is_explicit() || !is_taken).then_some((path, origin))
    }

    /// The same sandbox with no variables, secrets or timeout: what commands that differ in those
    /// can share.
    #[must_use]
    pub fn without_command_settings(&self) -> Self {
        use Setting::{Env, GithubToken, PassEnv, Secret, Timeout};
        let is_shared = |entry: &&Entry| {
            !matches!(entry.setting, Env(_) | PassEnv(_) | Secret(_) | GithubToken(_) | Timeout(_))
        };
        Self { entries: self.entries.iter().copied().filter(is_shared).collect(), ..*self }
    }

    fn sandbox(&self) -> Option<&'a Sandbox> {
        self.config.file.sandboxes.get(self.name?)
    }

    /// Every value that was set, with its origin.
    pub fn show(&self) -> Vec<Shown> {
        let name = self.name.map(|name| Shown {
            key: "default",
            value: name.to_owned(),
            origin: self.place.map_or(Origin::Caller, Place::origin),
        });
        let mut shown: Vec<_> = self.entries.iter().map(|entry| shown(entry)).collect();
        shown.sort_by_key(|shown| shown.key);
        name.into_iter().chain(shown).collect()
    }

    /// The values of one key, or of one variable as `env.NAME` or `secret.NAME`.
    pub fn get(&self, key: &str) -> Result<Vec<Shown>> {
        let (key, variable) = match key.split_once('.') {
            Some((key @ ("env" | "secret"), name)) => (key.to_owned(), Some(format!("{name}="))),
            _ => (key.replace('-', "_"), None),
        };
        if key != "default" && Key::find(&key).is_none() {
            return Err(unknown("key", &key, &Key::names(&["default"])));
        }
        let prefix = variable.unwrap_or_default();
        let all = self.show().into_iter().filter(|shown| shown.key == key);
        let value = |shown: Shown| {
            Some(Shown { value: shown.value.strip_prefix(&prefix)?.to_owned(), ..shown })
        };
        Ok(all.filter_map(value).collect())
    }

    /// The policy so far, with each rule's origin. What is added to it counts as a flag.
    pub fn builder(&self) -> Result<PolicyBuilder> {
        let mut builder = Policy::builder(&self.config.sources.project);
        for entry in &self.entries {
            builder = self.apply(builder.origin(entry.place.origin()), entry)?;
        }
        if let Some(name) = self.name {
            builder = builder.name(name);
        }
        if self.sandbox().is_some_and(|sandbox| sandbox.replaces_default_env) {
            builder = builder.default_env(false);
        }
        if let Some(file) = &self.config.named_file {
            builder = obeyed(builder, file);
        }
        Ok(builder.egress(self.egress()).origin(Origin::Caller))
    }

    fn egress(&self) -> Egress {
        let mut egress = Egress::default();
        for Entry { setting, place } in &self.entries {
            match setting {
                Setting::AllowHost(rule) => egress.allow_host(rule.clone()),
                Setting::DenyHost(rule) => egress.deny_host_by(rule.clone(), place.origin()),
                Setting::AddHost(pin) => egress.add_host(pin.clone()),
                Setting::HostPort(port) => egress.host_port(*port),
                Setting::Publish(mapping) => egress.publish(*mapping),
                _ => continue,
            };
        }
        egress
    }

    fn apply(&self, builder: PolicyBuilder, entry: &Entry) -> Result<PolicyBuilder> {
        use Setting as S;
        Ok(match &entry.setting {
            S::Engine(engines) => builder.engines(engines.iter().copied()),
            S::Waive(guarantee) => builder.waive(*guarantee),
            S::Strict(on) => builder.strict(*on),
            S::Lenient(on) => builder.lenient(*on),
            S::Image(name) => builder.image(name),
            S::Dockerfile(file) => {
                obeyed(builder, file).container_source(ContainerSource::Dockerfile(file.clone()))
            }
            S::DockerfileInline(text) => {
                builder.container_source(ContainerSource::Inline(text.clone()))
            }
            S::Compose(file) => {
                let (service, _) = find!(self, Service).next().ok_or_else(|| {
                    entry.place.lacks("a compose file is given without a service", "service")
                })?;
                obeyed(builder, file).container_source(ContainerSource::compose(file, service))
            }
            S::Service(_) if !self.entries.iter().any(|entry| entry.setting.is_root()) => {
                return Err(entry.place.lacks("a service has no compose file", "compose"));
            }
            S::CacheVolumes(volumes) => builder.cache_volumes(volumes.clone()),
            S::Workdir(workdir) => builder.workdir(workdir.clone()),
            S::ReadOnly(on) => builder.read_only(*on),
            S::Read(path) | S::Bind(Bind { host: path, guest: None, writable: false }) => {
                builder.read(path)
            }
            S::Write(path) | S::Bind(Bind { host: path, guest: None, .. }) => builder.write(path),
            S::Bind(Bind { host, guest: Some(guest), writable: false }) => {
                builder.bind(host, guest)
            }
            S::Bind(Bind { host, guest: Some(guest), .. }) => builder.bind_writable(host, guest),
            S::Cache(path) => builder.cache(path),
            S::Hide(path) => builder.hide(path),
            S::HideGlob(pattern) => builder.hide_glob(pattern),
            S::Protect(path) => builder.protect(path),
            S::NoToolchains(on) => builder.toolchains(!on),
            S::Device(path) => builder.device(path),
            S::Socket(path) => builder.socket(path),
            S::SshAgent(on) => builder.ssh_agent(*on),
            S::AllowNested(on) => builder.allow_nested(*on),
            S::Net(network) => builder.network(*network),
            S::Env(Variable { name, value: Some(value) }) => builder.env(name, value),
            S::Env(Variable { name, value: None }) => builder.inherit_env(name),
            S::PassEnv(pattern) => builder.pass_env(pattern),
            S::Timeout(time) => builder.timeout(*time),
            S::Memory(bytes) => builder.memory(*bytes),
            S::Cpus(count) => builder.cpus(*count),
            S::Pids(count) => builder.pids(*count),
            S::TmpSize(bytes) => builder.tmp_size(*bytes),
            S::MaxOutput(bytes) => builder.max_output(*bytes),
            S::MaxFileSize(bytes) => builder.max_file_size(*bytes),
            S::AllowHost(_) | S::DenyHost(_) | S::AddHost(_) | S::HostPort(_) | S::Publish(_) => {
                builder
            }
            S::Service(_) | S::Cow(_) | S::Secret(_) | S::GithubToken(_) => builder,
        })
    }
}

/// Keeps one run from rewriting a file that decides how the next is confined.
fn obeyed(builder: PolicyBuilder, file: &Path) -> PolicyBuilder {
    builder.origin(Origin::Default("it configures the sandbox")).protect(file)
}

fn shown(Entry { setting, place }: &Entry) -> Shown {
    // What is given for one run is often a credential, also inside a command.
    let value = match setting {
        _ if !place.is_callers() => setting.display(),
        Setting::Env(Variable { name, value: Some(_) }) => {
            printable(&format!("{}=<value>", name.display()))
        }
        Setting::Secret(Secret { variable, source }) => printable(&format!("{variable}={source}")),
        Setting::GithubToken(source) => printable(&source.to_string()),
        _ => setting.display(),
    };
    Shown { key: setting.key(), value, origin: place.origin() }
}
