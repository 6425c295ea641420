#![doc = include_str!("../README.md")]
#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;

use wildmatch::WildMatch;

/// Names that tools need and that hold no secret. `LC_*` passes too.
#[rustfmt::skip]
const DEFAULT_NAMES: &[&str] = &[
    // The session
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "NO_COLOR", "LANG", "TZ", "CI",
    "NODE_ENV",
    // Who commits
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
    // Where toolchains and their caches are
    "ASDF_DATA_DIR", "ASDF_DIR", "BUN_INSTALL", "CARGO_HOME", "DOTNET_ROOT", "GOCACHE", "GOMODCACHE",
    "GOPATH", "GOROOT", "GRADLE_HOME", "GRADLE_USER_HOME", "JAVA_HOME", "MAVEN_HOME", "MISE_DATA_DIR",
    "NODE_PATH", "NPM_CONFIG_CACHE", "NVM_DIR", "PIP_CACHE_DIR", "PYENV_ROOT", "PYENV_VERSION",
    "RBENV_ROOT", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "UV_CACHE_DIR", "VIRTUAL_ENV", "VOLTA_HOME",
];

/// Rules for the environment of a child process. [`EnvFilter::default`] passes nothing.
#[derive(Clone, Default)]
#[must_use]
pub struct EnvFilter {
    defaults: bool,
    patterns: Vec<(String, WildMatch)>,
    /// `None` takes the caller's value.
    named: BTreeMap<OsString, Option<OsString>>,
}

/// Why a variable is or is not in the result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decision<'a> {
    /// It is set to a value of the filter's own.
    Set,
    /// The caller's value passes, because it was named.
    Inherited,
    /// The caller's value passes, because it matches this pattern.
    Matched(&'a str),
    /// The caller's value passes, because it is on the default list.
    Default,
    /// No rule lets it through.
    Dropped,
}

impl EnvFilter {
    /// A filter that passes the session's basics, the locale, and toolchain locations.
    pub fn with_defaults() -> Self {
        Self { defaults: true, ..Self::default() }
    }

    /// Passes the variables whose whole name matches `pattern`, in which `*` and `?` are wild.
    /// Case matters.
    pub fn pass(mut self, pattern: impl Into<String>) -> Self {
        let pattern = pattern.into();
        let matcher = WildMatch::new(&pattern);
        self.patterns.push((pattern, matcher));
        self
    }

    /// Passes the variable of exactly this name, undoing an earlier [`set`](Self::set) of it.
    pub fn inherit(mut self, name: impl Into<OsString>) -> Self {
        self.named.insert(name.into(), None);
        self
    }

    /// Sets a variable, whatever the caller has. The last value for a name stands.
    pub fn set(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.named.insert(name.into(), Some(value.into()));
        self
    }

    /// What happens to the variable `name`, and by which rule.
    pub fn decide(&self, name: impl AsRef<OsStr>) -> Decision<'_> {
        let name = name.as_ref();
        if let Some(value) = self.named.get(name) {
            return if value.is_some() { Decision::Set } else { Decision::Inherited };
        }
        let name = name.to_string_lossy();
        if let Some((pattern, _)) = self.patterns.iter().find(|(_, matcher)| matcher.matches(&name))
        {
            return Decision::Matched(pattern);
        }
        let is_listed = DEFAULT_NAMES.contains(&&*name) || name.starts_with("LC_");
        if self.defaults && is_listed { Decision::Default } else { Decision::Dropped }
    }

    /// The environment that a child gets when the caller's is `caller`.
    pub fn apply<N, V>(
        &self,
        caller: impl IntoIterator<Item = (N, V)>,
    ) -> BTreeMap<OsString, OsString>
    where
        N: AsRef<OsStr>,
        V: AsRef<OsStr>,
    {
        let passed = caller.into_iter().filter(|(name, _)| self.decide(name) != Decision::Dropped);
        let passed =
            passed.map(|(name, value)| (name.as_ref().to_owned(), value.as_ref().to_owned()));
        let set =
            self.named.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
        passed.chain(set).collect()
    }
}

/// Shows names only, since a value may be a secret.
impl fmt::Debug for EnvFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let patterns: Vec<_> = self.patterns.iter().map(|(pattern, _)| pattern).collect();
        f.debug_struct("EnvFilter")
            .field("defaults", &self.defaults)
            .field("patterns", &patterns)
            .field("named", &self.named.keys())
            .finish()
    }
}
