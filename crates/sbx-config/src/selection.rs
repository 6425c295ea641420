//! One sandbox, with every layer applied.

use std::ffi::OsStr;
use std::path::Path;

use sbx_env_filter::{Decision, EnvFilter};
use sbx_policy::egress::Egress;
use sbx_policy::{ContainerSource, Origin, Policy, PolicyBuilder, Workdir};

use crate::document::Sandbox;
use crate::layer::{Entry, Place};
use crate::node::{printable, unknown};
use crate::setting::Key;
use crate::{
    Bind, Config, Placeholders, Resolver, Result, Secret, Setting, Variable, github_variables,
};

/// A chosen sandbox.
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

    /// Whether writes to the project are to be held for review.
    pub fn cow(&self) -> bool {
        find!(self, Cow).any(|(on, _)| *on)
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

    /// The policy to look at or check, with [`Placeholders`] for its secrets and `cow` layer.
    pub fn preview(&self) -> Result<Policy> {
        self.builder(&mut Placeholders)?.build()
    }

    /// The policy, with each rule's origin. What is added to it counts as a flag.
    pub fn builder(&self, resolver: &mut impl Resolver) -> Result<PolicyBuilder> {
        let project = &self.config.sources.project;
        let mut builder = Policy::builder(project);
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
        builder = self.with_secrets(builder.egress(self.egress()), resolver)?;
        if self.cow() {
            builder = builder.cow(resolver.cow_layer(project)?);
        }
        Ok(builder.origin(Origin::Caller))
    }

    fn with_secrets(
        &self,
        builder: PolicyBuilder,
        resolver: &impl Resolver,
    ) -> Result<PolicyBuilder> {
        let token = find!(self, GithubToken).next();
        if token.is_none() && find!(self, Secret).next().is_none() {
            return Ok(builder);
        }
        // A mistake in the policy is found before a secret's command asks for a password.
        let policy = builder.build()?;
        let mut builder = policy.to_builder();
        for (Secret { variable, source }, place) in find!(self, Secret) {
            let value = resolver.secret(policy.project(), source, &place.origin())?;
            builder = builder.origin(place.origin()).env(variable, value);
        }
        if let Some((source, place)) = token {
            let token = resolver.secret(policy.project(), source, &place.origin())?;
            let count = value_inside(&policy, resolver, "GIT_CONFIG_COUNT");
            for (name, value) in github_variables(&token, count)? {
                builder = builder.origin(place.origin()).env(name, value);
            }
        }
        Ok(builder)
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

/// The value that the user's own rules give a variable.
fn value_inside<'a>(
    policy: &'a Policy,
    resolver: &'a impl Resolver,
    name: &str,
) -> Option<&'a OsStr> {
    let is_matched = policy
        .pass_env()
        .any(|(pattern, _)| EnvFilter::default().pass(pattern).decide(name) != Decision::Dropped);
    match policy.env().filter(|(named, ..)| *named == name).last() {
        Some((_, Some(value), _)) => Some(value),
        named => resolver.variable(name).filter(|_| named.is_some() || is_matched),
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
