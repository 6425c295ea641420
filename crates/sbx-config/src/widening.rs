//! Trust rules: when a value in a project's file gives a command more than the user's own do.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use sbx_policy::{Engine, EngineChoice, Network, Workdir};

use crate::Variable;

const DEFAULT_MAX_OUTPUT: u64 = 1 << 20;

/// Variables that load code into, or redirect, the programs that start a sandbox or hold its
/// credentials.
const STEERING: &[&str] = &["PATH", "HOME", "SHELL", "ENV", "TMPDIR", "SBX", "WSLENV", "GODEBUG"];
const STEERING_PREFIXES: &[&str] = &[
    "LD_",
    "DYLD_",
    "GCONV_",
    "GLIBC_",
    "BASH",
    "XDG_",
    "SBX_",
    "DOCKER_",
    "COMPOSE_",
    "CONTAINER",
    "PODMAN_",
    "BUILDX_",
    "BUILDKIT_",
    "BUILDAH_",
    "GIT_",
    "GH_",
    "SSH_",
    "SSL_",
    "OTEL_",
];

/// What a rule may ask about the user's other options.
pub(crate) trait UserSettings {
    fn sets_variable(&self, name: &OsStr) -> bool;

    /// Whether granting `path` can undo nothing but the project's own restrictions.
    fn is_plain_grant(&self, path: &Path, writes: bool) -> bool;
}

pub(crate) struct TrustRule<T> {
    /// The manual's words for it.
    when: &'static str,
    /// Takes the project's value, and the user's own for the same key.
    widens: fn(&T, Option<&T>, &dyn UserSettings) -> bool,
}

impl<T> TrustRule<T> {
    pub(crate) const fn when(&self) -> &'static str {
        self.when
    }

    pub(crate) fn widens(&self, value: &T, own: Option<&T>, user: &dyn UserSettings) -> bool {
        (self.widens)(value, own, user)
    }
}

pub(crate) const fn always<T>() -> TrustRule<T> {
    TrustRule { when: "Always", widens: |_, _, _| true }
}

pub(crate) const fn never<T>() -> TrustRule<T> {
    TrustRule { when: "Never", widens: |_, _, _| false }
}

pub(crate) const fn above_yours<T: PartialOrd>() -> TrustRule<T> {
    TrustRule { when: "Above yours", widens: |limit, own, _| own.is_some_and(|own| limit > own) }
}

pub(crate) const MAX_OUTPUT: TrustRule<u64> = TrustRule {
    when: "Above yours, or else above the default",
    widens: |size, own, _| size > own.unwrap_or(&DEFAULT_MAX_OUTPUT),
};

pub(crate) const TURNED_ON: TrustRule<bool> = TrustRule { when: "`true`", widens: |on, _, _| *on };

pub(crate) const TURNED_OFF: TrustRule<bool> =
    TrustRule { when: "Turning yours off", widens: |on, own, _| !on && own.is_some() };

pub(crate) const NETWORK: TrustRule<Network> =
    TrustRule { when: "`\"host\"`", widens: |network, _, _| *network != Network::Off };

pub(crate) const ENGINE: TrustRule<Vec<EngineChoice>> = TrustRule {
    when: "Any but `auto`, `native` and `bwrap`, or a change from another that you chose",
    widens: |engines, own, _| match own {
        Some(own) if own != &[EngineChoice::Auto] => !own.iter().chain(engines).all(is_strongest),
        _ => engines != &[EngineChoice::Auto] && !engines.iter().all(is_strongest),
    },
};

/// Anywhere else, the project could stand in for a system folder or a toolchain.
pub(crate) const WORKDIR: TrustRule<Workdir> = TrustRule {
    when: "Any but `host` and `/workspace`",
    widens: |workdir, _, _| matches!(workdir, Workdir::At(at) if at != Path::new("/workspace")),
};

pub(crate) const VARIABLE: TrustRule<Variable> = TrustRule {
    when: "One that takes your value, replaces one that you set, or steers programs \
           (`PATH`, `LD_*`, `GIT_*`, `DOCKER_*`, `*_PROXY` and the like)",
    widens: |Variable { name, value, expands: _ }, _, user| {
        value.is_none() || is_steering(name) || user.sets_variable(name)
    },
};

pub(crate) const READ: TrustRule<PathBuf> = TrustRule {
    when: "Outside the project, through a link, or under something that you hid; \
           any path, if you set `hide_glob`",
    widens: |path, _, user| !user.is_plain_grant(path, false),
};

pub(crate) const WRITE: TrustRule<PathBuf> = TrustRule {
    when: "As for `read`; under something that you protected or made read-only; \
           `sbx.toml`, a dot-file, a dot-folder or a path that git runs",
    widens: |path, _, user| !user.is_plain_grant(path, true),
};

fn is_strongest(choice: &EngineChoice) -> bool {
    matches!(choice, EngineChoice::Named(Engine::Native | Engine::Bwrap))
}

fn is_steering(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_uppercase();
    STEERING.contains(&name.as_str())
        || name.ends_with("_PROXY")
        || STEERING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
