//! Values of options that have several parts.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use sbx_policy::PolicyBuilder;

use crate::{Error, Result, SecretSource, invalid};

/// A host path, and where it appears inside.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bind {
    pub(crate) host: PathBuf,
    pub(crate) guest: Option<PathBuf>,
    pub(crate) writable: bool,
}

impl Bind {
    /// Shows `host` at `guest`.
    pub fn new(host: impl Into<PathBuf>, guest: impl Into<PathBuf>, writable: bool) -> Self {
        Self { host: host.into(), guest: Some(guest.into()), writable }
    }

    pub(crate) fn grant(&self, policy: PolicyBuilder) -> PolicyBuilder {
        match (&self.guest, self.writable) {
            (None, false) => policy.read(&self.host),
            (None, true) => policy.write(&self.host),
            (Some(guest), false) => policy.bind(&self.host, guest),
            (Some(guest), true) => policy.bind_writable(&self.host, guest),
        }
    }
}

/// A variable to set, or to take from the caller. `Debug` does not show the value.
#[derive(Clone, PartialEq, Eq)]
pub struct Variable {
    pub(crate) name: OsString,
    pub(crate) value: Option<OsString>,
    /// Whether the value names variables of the caller's. They may be secrets, so only a run
    /// fills them in.
    pub(crate) expands: bool,
}

impl Variable {
    /// Sets `name` to `value`.
    pub fn set(name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        Self { name: name.into(), value: Some(value.into()), expands: false }
    }

    /// Passes the caller's variable `name`.
    pub fn inherit(name: impl Into<OsString>) -> Self {
        Self { name: name.into(), value: None, expands: false }
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}{}", self.name, if self.value.is_some() { "=<value>" } else { "" })
    }
}

/// A variable whose value is fetched at each run. It parses from `VAR=SOURCE`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Secret {
    pub(crate) variable: String,
    pub(crate) source: SecretSource,
}

impl Secret {
    /// Sets `variable` from `source`.
    pub fn new(variable: impl Into<String>, source: SecretSource) -> Self {
        Self { variable: variable.into(), source }
    }
}

impl FromStr for Secret {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // The text is not repeated: it may be the secret itself.
        let (variable, source) = text.split_once('=').ok_or_else(|| {
            invalid("a secret has no variable or no source", "write VAR=SOURCE, as in KEY=env:KEY")
        })?;
        Ok(Self::new(variable_name(variable)?, source.parse()?))
    }
}

pub(crate) fn variable_name(name: &str) -> Result<&str> {
    if name.is_empty() || name.contains(|c: char| c == '=' || c.is_whitespace() || c.is_control()) {
        let shown = name.split_inclusive('=').next().unwrap_or_default();
        let message = format!("{shown:?} is not a variable name");
        return Err(invalid(message, "write a name with no space and no `=`, such as RUST_LOG"));
    }
    Ok(name)
}
