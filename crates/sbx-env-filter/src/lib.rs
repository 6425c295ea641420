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
    "NODE_ENV", "EDITOR", "VISUAL", "GIT_EDITOR", "TERMINFO",
    // Who commits
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
    // Where toolchains and their caches are
    "ASDF_DATA_DIR", "ASDF_DIR", "BUN_INSTALL", "CARGO_HOME", "DOTNET_ROOT", "GOCACHE", "GOMODCACHE",
    "GOPATH", "GOROOT", "GRADLE_HOME", "GRADLE_USER_HOME", "JAVA_HOME", "MAVEN_HOME", "MISE_DATA_DIR",
    "NODE_PATH", "NPM_CONFIG_CACHE", "NVM_DIR", "PIP_CACHE_DIR", "PYENV_ROOT", "PYENV_VERSION",
    "RBENV_ROOT", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "UV_CACHE_DIR", "VIRTUAL_ENV", "VOLTA_HOME",
    "XDG_CACHE_HOME", "XDG_DATA_HOME", "MISE_CONFIG_DIR", "MISE_STATE_DIR", "NODENV_ROOT",
    "GOENV_ROOT", "npm_config_cache", "PNPM_HOME", "YARN_CACHE_FOLDER", "YARN_GLOBAL_FOLDER",
    "COREPACK_HOME", "DENO_DIR", "PLAYWRIGHT_BROWSERS_PATH", "UV_PYTHON_INSTALL_DIR",
    "POETRY_CACHE_DIR", "PRE_COMMIT_HOME", "CCACHE_DIR", "SCCACHE_DIR", "GEM_HOME", "GEM_PATH",
    "CONDA_PREFIX", "CONDA_DEFAULT_ENV",
    // Which compiler or version to use, and what for
    "CC", "CXX", "AR", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "CMAKE_GENERATOR", "RUSTC_WRAPPER",
    "RUST_BACKTRACE", "CARGO_BUILD_JOBS", "CARGO_INCREMENTAL", "GOOS", "GOARCH", "GOTOOLCHAIN",
    "CGO_ENABLED", "RBENV_VERSION", "NODENV_VERSION", "MISE_ENV", "SOURCE_DATE_EPOCH",
];

/// Whether it is how a version manager is told which version of a tool to run.
fn is_version(name: &str) -> bool {
    (name.starts_with("ASDF_") || name.starts_with("MISE_")) && name.ends_with("_VERSION")
}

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
        let is_listed =
            DEFAULT_NAMES.contains(&&*name) || name.starts_with("LC_") || is_version(&name);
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
