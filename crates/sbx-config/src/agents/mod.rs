//! Profiles of coding agents: the ones that sbx brings, and the user's.

use std::path::{Component, Path, PathBuf};

use sbx_policy::egress::{Port, SecretHost, Target};

use crate::files::{self, Author};
use crate::node::{Context, Field, unknown};
use crate::{Result, Secret, SecretSource, Setting, Variable, encoding, invalid, toml_file};

const BUILT_IN: &[(&str, &str)] = &[
    ("aider", include_str!("aider.toml")),
    ("claude", include_str!("claude.toml")),
    ("codex", include_str!("codex.toml")),
    ("gemini", include_str!("gemini.toml")),
    ("opencode", include_str!("opencode.toml")),
];

/// A shorter one is a placeholder for a server that takes any, such as `ollama`.
const SHORTEST_KEY: usize = 8;

/// How one agent is run.
#[derive(Debug, Default)]
pub struct Agent {
    /// What `sbx agent` calls it.
    pub name: String,
    /// The user's file, unless it is built in.
    pub file: Option<PathBuf>,
    /// A few words on it.
    pub description: String,
    /// The program and its first arguments. Never empty.
    pub command: Vec<String>,
    /// The command that installs it.
    pub install: Option<String>,
    /// The files in its home that all projects share.
    pub login: Vec<PathBuf>,
    /// The files that a new home starts with.
    pub files: Vec<(PathBuf, String)>,
    /// The arguments that turn its own sandbox off, if it has one.
    pub without_nesting: Vec<String>,
    keys: Vec<Key>,
    sandbox: Vec<Setting>,
}

/// An API key, which stays outside.
#[derive(Debug)]
struct Key {
    rule: SecretHost,
    /// The variable with which the user sends it to another server.
    url: Option<String>,
    /// The arguments that make the agent use it.
    args: Vec<String>,
}

impl Agent {
    /// Whether sbx brings a profile of this name.
    pub fn is_built_in(name: &str) -> bool {
        BUILT_IN.iter().any(|(known, _)| *known == name)
    }

    /// The names of the built-in profiles and of those in the user's folder `dir`, sorted.
    pub fn names(dir: &Path) -> Vec<String> {
        let files = dir.read_dir().into_iter().flatten().flatten();
        let own =
            files.filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".toml")?.to_owned()));
        let mut names: Vec<_> = own
            .filter(|name| is_name(name))
            .chain(BUILT_IN.iter().map(|(name, _)| (*name).into()))
            .collect();
        names.sort();
        names.dedup();
        names
    }

    /// The profile `name` from the user's folder `dir`, or else the built-in one.
    pub fn load(name: &str, dir: &Path, project: &Path, home: &Path) -> Result<Self> {
        let path = dir.join(format!("{name}.toml"));
        let own = if is_name(name) { files::read(&path, Author::User)? } else { None };
        let built_in = BUILT_IN.iter().find(|(known, _)| *known == name).map(|it| it.1.as_bytes());
        let Some(bytes) = own.as_deref().or(built_in) else {
            return Err(unknown(
                "agent",
                name,
                &Vec::from_iter(Self::names(dir).iter().map(String::as_str)),
            ));
        };
        let shown = path.to_string_lossy();
        let context =
            Context { restricted_dir: project, ..Context::new(&shown, dir, project, Some(home)) };
        let agent = Self::parse(&encoding::decode_lines(&shown, bytes)?, &context)?;
        Ok(Self { name: name.into(), file: own.is_some().then(|| path.clone()), ..agent })
    }

    fn parse(text: &str, context: &Context<'_>) -> Result<Self> {
        let mut agent = Self::default();
        for field in &toml_file::fields(text, context)? {
            let table = || context.at(field, field.value.fields());
            match &*field.key {
                "version" => {}
                "description" => agent.description = one(field, context)?,
                "command" => agent.command = texts(field, context)?,
                "install" => agent.install = Some(one(field, context)?),
                "without_nesting" => agent.without_nesting = texts(field, context)?,
                "login" => {
                    agent.login = context
                        .at(field, texts(field, context)?.iter().map(|it| in_home(it)).collect())?
                }
                "files" => {
                    for file in table()? {
                        agent
                            .files
                            .push((context.at(file, in_home(&file.key))?, one(file, context)?));
                    }
                }
                "key" => {
                    agent.keys =
                        table()?.iter().map(|it| Key::read(it, context)).collect::<Result<_>>()?
                }
                "sandbox" => {
                    let mut entries = Vec::new();
                    table()?
                        .iter()
                        .try_for_each(|it| toml_file::option(it, context, &[], &mut entries))?;
                    agent.sandbox = entries.into_iter().map(|entry| entry.setting).collect();
                }
                _ => {
                    let valid = [
                        "description",
                        "command",
                        "install",
                        "login",
                        "files",
                        "key",
                        "without_nesting",
                        "sandbox",
                    ];
                    return Err(context.unknown(field, &valid));
                }
            }
        }
        if agent.command.first().is_none_or(String::is_empty) {
            return Err(invalid(
                format!("{} has no command", context.name),
                "add one, such as command = [\"my-agent\"]",
            ));
        }
        Ok(agent)
    }

    /// The arguments for the keys whose variables the agent `has`. In them, `{url}` stands for the
    /// user's own, and one that holds it is left out if there is none.
    pub fn key_args<'v>(
        &self,
        has: impl Fn(&str) -> bool,
        variable: impl Fn(&str) -> Option<&'v str>,
    ) -> Vec<String> {
        let mut args = Vec::new();
        for key in self.keys.iter().filter(|key| has(key.rule.variable())) {
            let url = key.url.as_deref().and_then(&variable);
            let wanted = key.args.iter().filter(|arg| url.is_some() || !arg.contains("{url}"));
            args.extend(wanted.map(|arg| arg.replace("{url}", url.unwrap_or_default())));
        }
        args
    }

    /// Its options, for a user whose variables `variable` gives. Also what that user must be told.
    pub fn settings<'v>(
        &self,
        variable: impl Fn(&str) -> Option<&'v str>,
    ) -> Result<(Vec<Setting>, Vec<String>)> {
        let (mut settings, mut notices) = (vec![Setting::Ask(true)], Vec::new());
        for Key { rule, url, args: _ } in &self.keys {
            let (name, mut rule) = (rule.variable(), rule.clone());
            let key = variable(name);
            if let Some((url_name, url)) =
                url.as_deref().and_then(|name| Some((name, variable(name)?)))
            {
                let (server, is_secure) = server_of(url).ok_or_else(|| {
                    invalid(
                        format!("{url_name} is not a URL without a login"),
                        "write https://HOST[:PORT][/PATH], or unset it",
                    )
                })?;
                settings.push(Setting::Env(Variable::inherit(url_name)));
                if server.host().is_localhost() {
                    settings.push(Setting::HostPort(server.port()));
                }
                let there = format!("{name}={server}").parse::<SecretHost>();
                settings.extend(there.iter().map(|it| Setting::AllowHost(it.host().clone())));
                rule = match there.ok().filter(|_| is_secure) {
                    Some(there) => there,
                    None => {
                        notices.extend(key.filter(|key| key.len() >= SHORTEST_KEY).map(|_| {
                            format!("{server} gets a stand-in for {name}, since keys only go over HTTPS and not to localhost; -e {name} hands the real one to the agent")
                        }));
                        // Nor is it meant for the profile's host.
                        format!("{name}=nowhere.invalid").parse()?
                    }
                };
            }
            settings.extend(key.map(|key| match key.len() < SHORTEST_KEY {
                true => Setting::Env(Variable::inherit(name)),
                false => Setting::Secret(Secret::new(name, SecretSource::Env(name.into()))),
            }));
            settings.push(Setting::SecretHost(rule));
        }
        settings.extend(self.sandbox.iter().cloned());
        Ok((settings, notices))
    }
}

impl Key {
    fn read(named: &Field<'_>, context: &Context<'_>) -> Result<Self> {
        let (mut rule, mut url, mut args) = (None, None, Vec::new());
        for field in context.at(named, named.value.fields())? {
            match &*field.key {
                "host" => {
                    rule = Some(context.at(
                        field,
                        format!("{}={}", named.key, one(field, context)?.trim()).parse(),
                    )?)
                }
                "url" => url = Some(one(field, context)?),
                "args" => args = texts(field, context)?,
                _ => return Err(context.unknown(field, &["host", "url", "args"])),
            }
        }
        let rule = rule.ok_or_else(|| {
            invalid("the key has no host", "add one, such as host = \"api.example.com\"")
        });
        Ok(Self { rule: context.at(named, rule)?, url, args })
    }
}

fn one(field: &Field<'_>, context: &Context<'_>) -> Result<String> {
    context.at(field, field.value.text().map(String::from))
}

fn texts(field: &Field<'_>, context: &Context<'_>) -> Result<Vec<String>> {
    let items = field.value.items().iter();
    context.at(field, items.map(|item| item.text().map(String::from)).collect())
}

/// It becomes part of the name of a home.
fn is_name(name: &str) -> bool {
    (1..=32).contains(&name.len())
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
}

fn in_home(text: &str) -> Result<PathBuf> {
    let path = Path::new(text.strip_prefix("~/").unwrap_or(text));
    if path.file_name().is_none()
        || !path.components().all(|part| matches!(part, Component::Normal(_)))
    {
        return Err(invalid(
            format!("{text:?} is not a file in the home"),
            "write one such as .my-agent/auth.json",
        ));
    }
    Ok(path.into())
}

/// Also gives whether it is reached by HTTPS.
fn server_of(url: &str) -> Option<(Target, bool)> {
    let (scheme, rest) = url.split_once("://")?;
    let is_secure = scheme.eq_ignore_ascii_case("https");
    let authority = rest.split(['/', '?', '#']).next()?;
    let server = Target::parse_or(authority, if is_secure { Port::HTTPS } else { Port::HTTP });
    Some((server.ok()?, is_secure))
}
