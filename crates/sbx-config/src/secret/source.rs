//! Where a secret comes from.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::{Error, Result, invalid};

/// Where a secret's value comes from. `Display` and `Debug` leave out a command's arguments.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum SecretSource {
    /// `store:NAME`: the encrypted store.
    Store(String),
    /// `env:NAME`: a variable of the caller's.
    Env(String),
    /// `file:PATH`: a file's text.
    File(PathBuf),
    /// `cmd:COMMAND`: what a shell command on the host prints.
    Command(String),
}

impl FromStr for SecretSource {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, rest) = text.split_once(':').unwrap_or_default();
        match (kind.trim().to_ascii_lowercase().as_str(), rest.trim()) {
            ("store", name) if !name.is_empty() => Ok(Self::Store(name.into())),
            ("env", name) if !name.is_empty() => Ok(Self::Env(name.into())),
            ("file", path) if !path.is_empty() => Ok(Self::File(path.into())),
            ("cmd", command) if !command.is_empty() => Ok(Self::Command(command.into())),
            // The text is not repeated: it may be the secret itself.
            _ => Err(invalid(
                "the value does not say where the secret comes from",
                "write store:NAME, env:NAME, file:PATH or cmd:COMMAND",
            )),
        }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Store(name) => write!(f, "store:{name}"),
            Self::Env(name) => write!(f, "env:{name}"),
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Command(command) => match command.split_once([' ', '\t', '\n', '=']) {
                Some((program, _)) => write!(f, "cmd:{program} ..."),
                None => write!(f, "cmd:{command}"),
            },
        }
    }
}

impl fmt::Debug for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
