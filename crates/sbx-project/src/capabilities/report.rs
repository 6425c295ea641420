//! The probe, and what it found.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::time::Duration;

use sbx_exec::{Command, Engine, Error, ErrorKind, Network, Policy};
use serde::{Deserialize, Serialize};

use super::target::Target;

const RUNTIMES: &[&str] = &["python3", "pip3", "node", "npm"];
const TOOLS: &[&str] = &[
    "bash", "cat", "ls", "cp", "mv", "mkdir", "rm", "chmod", "grep", "sed", "head", "tail", "wc",
    "find", "sort", "awk", "xargs", "tee", "curl", "wget", "git", "tar", "unzip", "jq", "uname",
    "df", "free",
];
const TIMEOUT: Duration = Duration::from_secs(120);

/// The JSON document of `sbx capabilities`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Capabilities {
    version: u32,
    pub(super) engine: String,
    pub(super) runtimes: BTreeMap<String, Program>,
    pub(super) tools: BTreeMap<String, Program>,
    pub(super) network: Connectivity,
    /// Whether `workspace`, `tmp`, `home` and `system` can be written.
    pub(super) writable: BTreeMap<String, bool>,
    pub(super) system: BTreeMap<String, String>,
    /// Of `disk` and `memory`, when probed.
    free_bytes: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Program {
    pub(super) available: bool,
    pub(super) path: Option<String>,
    pub(super) version: Option<String>,
    pub(super) busybox: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Connectivity {
    pub(super) mode: NetworkMode,
    pub(super) allowed_hosts: Vec<String>,
    /// Absent, as are the two results, if the policy does not allow it.
    target: Option<String>,
    pub(super) dns: Option<bool>,
    pub(super) http: Option<bool>,
}

/// How much of the network a policy gives, in one word.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NetworkMode {
    /// None.
    Off,
    /// The allowed hosts.
    AllowList,
    /// All that the host has.
    Host,
}

impl NetworkMode {
    /// The mode of `policy`.
    pub fn of(policy: &Policy) -> Self {
        match policy.network() {
            Network::Host => Self::Host,
            _ if !policy.egress().allows_hosts() => Self::Off,
            _ => Self::AllowList,
        }
    }
}

/// The programs that are looked for.
pub(super) fn programs() -> impl Iterator<Item = &'static str> {
    RUNTIMES.iter().chain(TOOLS).copied()
}

impl Capabilities {
    /// `script` makes a command under `policy`. `target` is contacted only if that allows it.
    pub fn probe(
        script: impl Fn(&OsStr) -> Command,
        policy: &Policy,
        target: Option<&Target>,
    ) -> Result<Self, Error> {
        let target = target.filter(|target| target.is_allowed(policy));
        let (url, host) = target.map_or(("", ""), |target| (target.url(), target.host()));
        let names = programs().collect::<Vec<_>>().join(" ");
        let text =
            format!("programs='{names}' url='{url}' host='{host}'\n{}", include_str!("probe.sh"));
        let outcome = script(text.as_ref()).timeout(TIMEOUT).output()?;
        let stdout = String::from_utf8_lossy(outcome.stdout());
        let facts = Facts::parse(&stdout);
        if facts.get("probe", "complete").is_none() || outcome.is_truncated() {
            let (code, said) = (outcome.exit_code(), String::from_utf8_lossy(outcome.stderr()));
            let message = format!("the probe was cut short (status {code}): {}", said.trim());
            return Err(Error::new(ErrorKind::Setup, message, "raise the sandbox's limits"));
        }
        Ok(Self::of(&facts, outcome.engine(), policy, target))
    }

    fn of(facts: &Facts, engine: Engine, policy: &Policy, target: Option<&Target>) -> Self {
        let worked = |name| facts.get("network", name).map(|verdict| verdict == "yes");
        let kibibytes = |(name, text): (String, &str)| {
            Some((name, text.parse::<u64>().ok()?.saturating_mul(1024)))
        };
        Self {
            version: 1,
            engine: engine.to_string(),
            runtimes: facts.programs(RUNTIMES),
            tools: facts.programs(TOOLS),
            network: Connectivity {
                mode: NetworkMode::of(policy),
                allowed_hosts: policy.egress().allowed().iter().map(ToString::to_string).collect(),
                target: target.map(|target| target.url().to_owned()),
                dns: worked("dns"),
                http: worked("http"),
            },
            writable: facts.all("writable").map(|(name, text)| (name, text == "yes")).collect(),
            system: facts.all("system").map(|(name, text)| (name, text.to_owned())).collect(),
            free_bytes: facts.all("free").filter_map(kibibytes).collect(),
        }
    }

    /// Reads `bytes` as a probe's output and as a stored report, and puts the result into words.
    #[cfg(fuzzing)]
    pub fn fuzz(bytes: &[u8]) {
        let (text, policy) = (String::from_utf8_lossy(bytes), Policy::builder(".").build());
        let probed =
            Self::of(&Facts::parse(&text), Engine::Native, &policy.expect("a policy"), None);
        assert_eq!(serde_json::from_str::<Self>(&probed.to_json()).ok().as_ref(), Some(&probed));
        for report in serde_json::from_slice(bytes).into_iter().chain([probed.clone()]) {
            drop((report.changes_since(&probed), report.summary(), report.prompt()));
        }
    }

    /// The document, on one line.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// The probe's lines, by kind and name. They come from a sandbox and may reach a terminal.
struct Facts<'a>(BTreeMap<(&'a str, &'a str), &'a str>);

impl<'a> Facts<'a> {
    fn parse(text: &'a str) -> Self {
        let fact = |line: &'a str| {
            let (kind, rest) = line.split_once('\t')?;
            let (name, value) = rest.split_once('\t')?;
            let value = value.split(char::is_control).next().filter(|value| !value.is_empty())?;
            (!name.contains(char::is_control)).then_some(((kind, name), value))
        };
        Self(text.lines().filter_map(fact).collect())
    }

    fn get(&self, kind: &str, name: &str) -> Option<&'a str> {
        self.0.iter().find(|(key, _)| **key == (kind, name)).map(|(_, value)| *value)
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = (String, &'a str)> {
        let of_kind = self.0.iter().filter(move |(key, _)| key.0 == kind);
        of_kind.map(|(key, value)| (key.1.to_owned(), *value))
    }

    fn programs(&self, names: &[&str]) -> BTreeMap<String, Program> {
        let program = |name: &str| {
            let (path, about) = (self.get("path", name), self.get("about", name).unwrap_or(""));
            Program {
                available: path.is_some(),
                path: path.map(str::to_owned),
                version: version_in(about),
                busybox: about.contains("BusyBox"),
            }
        };
        names.iter().map(|name| ((*name).to_owned(), program(name))).collect()
    }
}

/// The first dotted number.
fn version_in(line: &str) -> Option<String> {
    let numbers = line.split(|c: char| !c.is_ascii_digit() && c != '.');
    numbers.map(|word| word.trim_matches('.')).find(|word| word.contains('.')).map(str::to_owned)
}
