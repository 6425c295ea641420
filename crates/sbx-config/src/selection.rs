//! One sandbox, with every layer applied.

use std::ffi::OsStr;
use std::path::Path;

use sbx_env_filter::{Decision, EnvFilter};
use sbx_policy::egress::Egress;
use sbx_policy::{ContainerSource, Network, Origin, Policy, PolicyBuilder, Workdir};

use crate::declaration::protect_config;
use crate::document::Sandbox;
use crate::expansion::expand;
use crate::layer::Entry;
use crate::node::{printable, unknown};
use crate::place::Place;
use crate::secret::GITHUB_TOKENS;
use crate::setting::Key;
use crate::{
    Bind, Placeholders, Resolver, Result, Secret, SecretSource, Setting, Variable, files,
    github_variables, invalid,
};

/// A chosen sandbox.
#[derive(Debug)]
pub struct Selection<'a> {
    pub(crate) project: &'a Path,
    /// The file that was named in place of the project's.
    pub(crate) named_file: Option<&'a Path>,
    /// What the file defines under `name`.
    pub(crate) sandbox: Option<&'a Sandbox>,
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
        find!(self, Cow).any(|(on, _)| *on) || self.changes().is_some()
    }

    /// The name under which they are held, if they have one.
    pub fn changes(&self) -> Option<&'a str> {
        find!(self, Changes).next().map(|(name, _)| name.as_str())
    }

    /// Whether what commands add to caches is thrown away.
    pub fn has_fresh_caches(&self) -> bool {
        find!(self, FreshCaches).any(|(on, _)| *on)
    }

    /// The name of the home, if that is kept.
    pub fn home(&self) -> Option<&'a str> {
        find!(self, Home).next().map(|(name, _)| name.as_str())
    }

    /// For a Visor sandbox, the place inside for sbx's own binary, read-only. The default place
    /// gives way to anything that the user puts at, above or below it.
    pub fn visor_path(&self) -> Option<(&'a Path, Origin)> {
        let (path, place) = self.sandbox?.visor_path.as_ref()?;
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
        self.builder(&Placeholders)?.build()
    }

    /// The policy, with each rule's origin. What is added to it counts as a flag.
    pub fn builder(&self, resolver: &impl Resolver) -> Result<PolicyBuilder> {
        let (mut builder, mut egress) = (Policy::builder(self.project), Egress::default());
        for Entry { setting, place } in &self.entries {
            builder = match setting {
                Setting::Env(Variable { name, value: Some(text), expands: true }) => {
                    let value = expand(&text.to_string_lossy(), resolver);
                    builder.origin(place.origin()).env(name, value)
                }
                _ => setting.apply(builder, &mut egress, place.origin()),
            };
        }
        builder = self.with_compose(builder)?;
        if let Some(name) = self.name {
            builder = builder.name(name);
        }
        if self.sandbox.is_some_and(|sandbox| sandbox.replaces_default_env) {
            builder = builder.default_env(false);
        }
        if let Some(file) = self.named_file {
            builder = protect_config(builder, file);
        }
        builder = self.with_secrets(self.with_egress(builder, egress)?, resolver)?;
        if self.cow() {
            builder = builder.cow(resolver.cow_layer(self.project)?);
        }
        Ok(builder.origin(Origin::Caller))
    }

    /// The variable and source of each secret that has a host, and so stays outside.
    pub fn withheld_secrets(&self) -> impl Iterator<Item = (&'a str, &'a SecretSource)> {
        let variables = find!(self, SecretHost).map(|(rule, _)| rule.variable());
        variables.filter_map(|variable| Some((variable, self.source_of(variable)?)))
    }

    fn source_of(&self, variable: &str) -> Option<&'a SecretSource> {
        let own = find!(self, Secret).find(|(secret, _)| secret.variable == variable);
        let token = find!(self, GithubToken).next().filter(|_| GITHUB_TOKENS.contains(&variable));
        token.map(|(source, _)| source).or(own.map(|(secret, _)| &secret.source))
    }

    /// Adds `egress`, with the hosts of the secrets. A default one is an agent's key.
    fn with_egress(&self, mut builder: PolicyBuilder, mut egress: Egress) -> Result<PolicyBuilder> {
        let is_default = |place: &Place| matches!(place, Place::Default(_));
        for (rule, place) in find!(self, SecretHost) {
            let name = rule.variable();
            let mut others = find!(self, SecretHost).filter(|(it, _)| it.variable() == name);
            if is_default(place) && others.any(|(_, place)| !is_default(place)) {
                continue;
            }
            let is_open = find!(self, Net).any(|(network, _)| *network == Network::Host);
            match self.source_of(name) {
                Some(_) if is_open && is_default(place) => {
                    let message = format!("on the host's network, {name} cannot stay outside");
                    return Err(invalid(
                        message,
                        format!("leave --net host out, or hand it in with -e {name}"),
                    ));
                }
                Some(source) => {
                    egress.secret_host(rule.clone());
                    // So that the policy can be checked before the value is there.
                    builder = builder.env(name, "");
                    if let SecretSource::File(path) = source
                        && path.is_file()
                    {
                        builder = builder.hide_secret(files::absolute(path)?);
                    }
                }
                None if !is_default(place) => {
                    let message = format!("{} has a host, but is no secret", printable(name));
                    return Err(place.lacks(&message, "secret"));
                }
                None if !is_open
                    && find!(self, Env).any(|(handed_in, _)| handed_in.name == name) =>
                {
                    egress.allow_host(rule.host().clone());
                }
                None => {}
            }
        }
        Ok(builder.egress(egress))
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

    fn with_compose(&self, builder: PolicyBuilder) -> Result<PolicyBuilder> {
        match (find!(self, Compose).next(), find!(self, Service).next()) {
            (Some((file, _)), Some((service, _))) => Ok(protect_config(builder, file)
                .container_source(ContainerSource::compose(file, service))),
            (Some((_, place)), None) => {
                Err(place.lacks("a compose file is given without a service", "service"))
            }
            (None, Some((_, place))) if !self.entries.iter().any(|it| it.setting.is_root()) => {
                Err(place.lacks("a service has no compose file", "compose"))
            }
            (None, _) => Ok(builder),
        }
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

pub(crate) fn shown(Entry { setting, place }: &Entry) -> Shown {
    // What is given for one run is often a credential, also inside a command.
    let value = match setting {
        _ if !place.is_callers() => setting.display(),
        Setting::Env(Variable { name, value: Some(_), .. }) => {
            printable(&format!("{}=<value>", name.display()))
        }
        Setting::Secret(Secret { variable, source }) => printable(&format!("{variable}={source}")),
        Setting::GithubToken(source) => printable(&source.to_string()),
        _ => setting.display(),
    };
    Shown { key: setting.key(), value, origin: place.origin() }
}
