//! What to build.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};

/// Alpine's content delivery network.
pub(crate) const DEFAULT_MIRROR: &str = "https://dl-cdn.alpinelinux.org/alpine";

const BASE_PACKAGES: &[&str] = &["bash", "python3", "py3-pip", "coreutils", "grep", "sed"];
const TOOL_PACKAGES: &[&str] =
    &["findutils", "curl", "wget", "git", "tar", "unzip", "jq", "gawk", "nodejs", "npm"];
const PROXY_VARIABLES: &[&str] = &["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/// How much is installed on top of the root. Parses from `0`, `1` or `2`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Tier {
    /// Tier 0: nothing.
    Bare = 0,
    /// Tier 1: bash, Python with pip, and the GNU text tools.
    Base = 1,
    /// Tier 2: also git, curl, jq, Node and archivers.
    Tools = 2,
}

impl FromStr for Tier {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "0" => Ok(Self::Bare),
            "1" => Ok(Self::Base),
            "2" => Ok(Self::Tools),
            _ => Err(Error::new(ErrorKind::Invalid, format!("no tier {text:?}"), "use 0, 1 or 2")),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Source {
    Alpine,
    Path(PathBuf),
    Registry(String),
}

#[derive(Clone)]
#[cfg_attr(not(feature = "oci"), expect(dead_code))]
pub(crate) struct Login {
    pub(crate) username: String,
    pub(crate) password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}

/// The source of an image and the packages to add to it. Checked when it is built.
#[derive(Debug, Clone)]
pub struct Recipe {
    pub(crate) source: Source,
    pub(crate) login: Option<Login>,
    pub(crate) mirror: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) machine: Option<String>,
    pub(crate) tier: Tier,
    extra_packages: Vec<String>,
    pub(crate) max_size: u64,
    pub(crate) timeout: Duration,
    pub(crate) retries: u32,
    pub(crate) proxies: Proxies,
}

impl Recipe {
    /// The latest stable Alpine for this machine from Alpine's own mirror, at tier 2.
    pub fn alpine() -> Self {
        Self {
            source: Source::Alpine,
            login: None,
            mirror: None,
            version: None,
            machine: None,
            tier: Tier::Tools,
            extra_packages: Vec::new(),
            max_size: 16 << 30,
            timeout: Duration::from_secs(30),
            retries: 2,
            proxies: Proxies::among(std::env::vars_os()),
        }
    }

    /// A root, an OCI layout or the output of `docker save`, at tier 0. It is a folder, or a
    /// tarball that is plain or compressed with gzip, xz or zstd.
    pub fn from_path(path: impl Into<PathBuf>) -> Self {
        Self { source: Source::Path(path.into()), tier: Tier::Bare, ..Self::alpine() }
    }

    /// The container image `reference`, such as `python:3.13`, from its registry, at tier 0.
    pub fn from_registry(reference: impl Into<String>) -> Self {
        Self { source: Source::Registry(reference.into()), tier: Tier::Bare, ..Self::alpine() }
    }

    /// How to log in, if the registry asks. As with Docker, the password of the user `<token>` is
    /// an identity token.
    pub fn login(mut self, username: impl Into<String>, password: impl Into<String>) -> Self {
        self.login = Some(Login { username: username.into(), password: password.into() });
        self
    }

    /// The URL of the folder that holds `latest-stable`. It also serves the packages.
    pub fn mirror(mut self, url: impl Into<String>) -> Self {
        self.mirror = Some(url.into());
        self
    }

    /// A branch (`3.24`, `edge`, `latest-stable`) or one release (`3.24.2`).
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.version = Some(version.into());
        self
    }

    /// The architecture, as `uname -m` prints it. Default: this machine's.
    pub fn machine(mut self, machine: impl Into<String>) -> Self {
        self.machine = Some(machine.into());
        self
    }

    /// The set of packages to install.
    pub fn tier(mut self, tier: Tier) -> Self {
        self.tier = tier;
        self
    }

    /// One more package, with a version constraint if wanted (`jq=1.8.1-r0`).
    pub fn package(mut self, package: impl Into<String>) -> Self {
        self.extra_packages.push(package.into());
        self
    }

    /// The most bytes that the source may take, packed or unpacked. Default: 16 GiB.
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.max_size = bytes;
        self
    }

    /// How long the mirror may stay silent. Default: 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How often a request is repeated after a failure that may pass. Default: 2.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// Takes the proxy settings from these variables instead of the process's own.
    pub fn proxy_variables(
        mut self,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        self.proxies = Proxies::among(variables);
        self
    }

    /// The architecture, as `uname -m` prints it.
    pub(crate) fn wanted_machine(&self) -> String {
        let own = || rustix::system::uname().machine().to_string_lossy().into_owned();
        self.machine.clone().unwrap_or_else(own)
    }

    /// The tier's packages and then the extra ones, each once.
    pub(crate) fn packages(&self) -> Vec<String> {
        let tiers = [BASE_PACKAGES, TOOL_PACKAGES].into_iter().take(self.tier as usize).flatten();
        let mut packages: Vec<String> = tiers.map(|&package| package.to_owned()).collect();
        for package in &self.extra_packages {
            if !packages.contains(package) {
                packages.push(package.clone());
            }
        }
        packages
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.source != Source::Alpine && (self.mirror.is_some() || self.version.is_some()) {
            return Err(Error::new(
                ErrorKind::Invalid,
                "a mirror or a version does not apply to a tarball, folder or registry",
                "give one source",
            ));
        }
        let is_package = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-._:@=<>~".contains(c))
        };
        match self.extra_packages.iter().find(|name| !is_package(name)) {
            None => Ok(()),
            Some(name) => Err(Error::new(
                ErrorKind::Invalid,
                format!("{name:?} is not a package name"),
                "name one package at a time, such as jq or jq=1.8.1-r0",
            )),
        }
    }

    /// Equal for two recipes that ask for the same image.
    pub(crate) fn fingerprint(&self) -> String {
        let from = match &self.source {
            Source::Path(path) => Source::Path(path.canonicalize().unwrap_or_default()),
            other => other.clone(),
        };
        let wanted = (from, &self.mirror, &self.version, &self.machine, self.packages());
        crate::manifest::sha256(format!("{wanted:?}").as_bytes())
    }
}

/// The proxy variables. Their values may hold passwords, so `Debug` shows only names.
#[derive(Clone)]
pub(crate) struct Proxies(Vec<(String, String)>);

impl Proxies {
    fn among(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let text = |(name, value): (OsString, OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let wanted = |(name, value): &(String, String)| {
            !value.is_empty() && PROXY_VARIABLES.contains(&name.to_lowercase().as_str())
        };
        Self(variables.into_iter().filter_map(text).filter(wanted).collect())
    }

    /// The value of `name`, which is in lower case, or else of its upper-case twin.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let find = |name: &str| self.0.iter().find(|(known, _)| known == name);
        find(name).or_else(|| find(&name.to_uppercase())).map(|(_, value)| value.as_str())
    }

    /// The proxy for a scheme's variable, such as `https_proxy`.
    pub(crate) fn for_scheme(&self, name: &str) -> Option<&str> {
        self.get(name).or_else(|| self.get("all_proxy"))
    }
}

impl fmt::Debug for Proxies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}
