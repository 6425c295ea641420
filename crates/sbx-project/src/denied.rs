//! What a project's last run was denied, for `sbx allow`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use sbx_config::{KEYS, Setting};
use sbx_exec::Denial;
use serde::{Deserialize, Serialize};

use crate::context::Context;

/// One denial. All of it may be bait, since the command chose what to try and what to print.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denied {
    /// As [`Denial::kind`].
    pub kind: String,
    /// As [`Denial::target`].
    pub target: String,
    /// As [`Denial::hint`].
    pub hint: String,
    /// As [`Denial::is_inferred`].
    pub inferred: bool,
}

/// The flags that a hint may name, each with its key.
const GRANTED: &[(&str, &str)] = &[
    ("--read", "read"),
    ("--write", "write"),
    ("--socket", "socket"),
    ("--device", "device"),
    ("--allow-host", "allow_host"),
    ("--allow-request", "allow_request"),
    ("--host-port", "host_port"),
    ("--allow-nested", "allow_nested"),
    ("--ssh-agent", "ssh_agent"),
    ("-e", "env"),
];

impl From<&Denial> for Denied {
    fn from(denial: &Denial) -> Self {
        let [kind, target, hint] = [denial.kind(), denial.target(), denial.hint()].map(Into::into);
        Self { kind, target, hint, inferred: denial.is_inferred() }
    }
}

impl Denied {
    /// The key and value of the hint, if that is one flag with a value that can be shown as it is.
    fn flag(&self) -> Option<(&'static str, &str)> {
        let (flag, word) = self.hint.split_once(' ').unwrap_or((&self.hint, "true"));
        let quoted = word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        let value = quoted.or(Some(word).filter(|word| !word.contains([' ', '\''])))?;
        GRANTED.iter().find(|(known, _)| *known == flag).map(|(_, key)| (*key, value))
    }

    /// The option that would allow it.
    pub fn grant(&self) -> Option<Setting> {
        let (name, value) = self.flag()?;
        (KEYS.iter().find(|key| key.name == name)?.parse_flag)(value.as_ref()).ok()
    }

    /// Whether it is one host by name, which sbx itself saw denied.
    pub fn is_seen_host(&self) -> bool {
        self.flag().is_some_and(|(key, value)| {
            let host = value.split(':').next().unwrap_or_default();
            let is_name = host.parse::<IpAddr>().is_err() && !host.contains(['*', '[']);
            key == "allow_host" && is_name && !self.inferred
        })
    }

    /// Whether the grant would let the command at something that usually is or holds a secret.
    pub fn is_sensitive(&self, home: &Path) -> bool {
        match self.flag() {
            Some(("read" | "write", path)) => sbx_credentials::is_secret_place(path.as_ref(), home),
            Some(("env", name)) => {
                self.target.contains("credential") || sbx_credentials::is_secret(name, "any")
            }
            Some(("socket" | "ssh_agent", _)) => true,
            _ => false,
        }
    }
}

fn file(context: &Context, project: &Path) -> PathBuf {
    let grants = context.grants(Some(project));
    let name = grants.file().with_extension("json");
    context.dirs.cache.join("denied").join(name.file_name().unwrap_or_default())
}

/// Notes `denials` as those of the project's last run. A run does not fail for want of that.
pub fn record(context: &Context, project: &Path, denials: &[Denial]) {
    let file = file(context, project);
    let write = || crate::json_file::save(&file, &Vec::from_iter(denials.iter().map(Denied::from)));
    let _ = if denials.is_empty() { std::fs::remove_file(&file) } else { write() };
}

/// What the project's last run was denied.
pub fn last(context: &Context, project: &Path) -> Vec<Denied> {
    let text = std::fs::read(file(context, project)).unwrap_or_default();
    serde_json::from_slice(&text).unwrap_or_default()
}
