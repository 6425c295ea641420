//! Which settings of a project's file give a command more than the user's own do.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use sbx_policy::{Engine, EngineChoice, Network, Workdir};

use crate::inner_path::{InnerPath, special_links};
use crate::layer::{Entry, Place};
use crate::{Setting, Sources};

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

/// Where something wider is asked for, and what it is.
pub(crate) type Request = (Place, String);

/// One line for each request, in the order of the file.
pub(crate) fn lines(mut requests: Vec<Request>) -> Vec<String> {
    requests.sort_by(|(first, _), (second, _)| first.cmp(second));
    requests.iter().map(|(place, what)| format!("{place}: {what}")).collect()
}

/// What the user gets without the project's file.
pub(crate) struct Baseline<'a> {
    entries: Vec<&'a Entry>,
    /// These win over the project's values, but a more specific path would still undo them.
    later: &'a [Entry],
    sources: &'a Sources,
    guarded: OnceCell<Option<Vec<PathBuf>>>,
}

impl<'a> Baseline<'a> {
    pub(crate) fn new(entries: Vec<&'a Entry>, later: &'a [Entry], sources: &'a Sources) -> Self {
        Self { entries, later, sources, guarded: OnceCell::new() }
    }

    /// A request for each of `entries` that widens.
    pub(crate) fn widened_by<'e>(&self, entries: impl Iterator<Item = &'e Entry>) -> Vec<Request> {
        let describe = |Entry { setting, place }: &Entry| {
            (place.clone(), format!("{} = {}", setting.key(), setting.display()))
        };
        entries.filter(|entry| self.is_widened_by(entry)).map(describe).collect()
    }

    pub(crate) fn is_widened_by(&self, Entry { setting, place }: &Entry) -> bool {
        !matches!(place, Place::Default(_)) && !self.has(setting) && self.widens(setting)
    }

    fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.entries.iter().map(|entry| &entry.setting)
    }

    fn has(&self, setting: &Setting) -> bool {
        self.settings().any(|own| own == setting)
    }

    /// There is no catch-all, so that a new option has to be judged here.
    fn widens(&self, setting: &Setting) -> bool {
        use Setting as S;
        let own = self.settings().find(|own| own.key() == setting.key());
        match setting {
            S::Hide(_) | S::HideGlob(_) | S::Protect(_) | S::DenyHost(_) => false,
            S::Strict(on) | S::ReadOnly(on) | S::Cow(on) | S::NoToolchains(on) => {
                !on && own.is_some()
            }
            S::Lenient(on) | S::SshAgent(on) | S::AllowNested(on) => *on,
            S::Net(network) => *network != Network::Off,
            S::Timeout(time) => matches!(own, Some(S::Timeout(own)) if time > own),
            S::Memory(size) => matches!(own, Some(S::Memory(own)) if size > own),
            S::Cpus(count) => matches!(own, Some(S::Cpus(own)) if count > own),
            S::Pids(count) => matches!(own, Some(S::Pids(own)) if count > own),
            S::TmpSize(size) => matches!(own, Some(S::TmpSize(own)) if size > own),
            S::MaxFileSize(size) => matches!(own, Some(S::MaxFileSize(own)) if size > own),
            S::MaxOutput(size) => match own {
                Some(S::MaxOutput(own)) => size > own,
                _ => *size > DEFAULT_MAX_OUTPUT,
            },
            S::Engine(engines) => match own {
                Some(S::Engine(own)) if own != &[EngineChoice::Auto] => {
                    !own.iter().chain(engines).all(is_strongest)
                }
                _ => engines != &[EngineChoice::Auto] && !engines.iter().all(is_strongest),
            },
            // Anywhere else, the project could stand in for a system folder or a toolchain.
            S::Workdir(Workdir::At(guest)) => guest != Path::new("/workspace"),
            S::Workdir(_) => false,
            S::Env(variable) => {
                variable.value.is_none()
                    || is_steering(&variable.name)
                    || self.settings().any(|own| own.variable() == Some(&variable.name))
            }
            S::Read(path) => !self.is_plain_grant(path, false),
            S::Write(path) | S::Cache(path) => !self.is_plain_grant(path, true),
            S::Waive(_)
            | S::Image(_)
            | S::Dockerfile(_)
            | S::DockerfileInline(_)
            | S::Compose(_)
            | S::Service(_)
            | S::CacheVolumes(_)
            | S::Bind(_)
            | S::Device(_)
            | S::Socket(_)
            | S::AllowHost(_)
            | S::AddHost(_)
            | S::HostPort(_)
            | S::Publish(_)
            | S::PassEnv(_)
            | S::Secret(_)
            | S::GithubToken(_) => true,
        }
    }

    /// Whether granting `path` can undo nothing but the project's own restrictions.
    fn is_plain_grant(&self, path: &Path, writes: bool) -> bool {
        let Some(inner) = InnerPath::new(&self.sources.project, path) else { return false };
        let mut all = self.settings().chain(self.later.iter().map(|entry| &entry.setting));
        let undoes = all.any(|setting| match setting {
            Setting::Hide(outer) => inner.is_under(outer),
            Setting::HideGlob(_) => true,
            Setting::Protect(outer) | Setting::Read(outer) | Setting::Cache(outer) => {
                writes && inner.is_under(outer)
            }
            Setting::ReadOnly(on) => writes && *on,
            _ => false,
        });
        !(undoes || writes && self.is_guarded(&inner))
    }

    /// Whether the default sandbox may protect `inner`. Granting it would lift that.
    fn is_guarded(&self, inner: &InnerPath<'_>) -> bool {
        let find = || {
            let mut paths = self.sources.guarded.as_ref()?()?;
            paths.extend(special_links(&self.sources.project)?);
            Some(paths)
        };
        inner.has_special_name()
            || self
                .guarded
                .get_or_init(find)
                .as_ref()
                .is_none_or(|paths| paths.iter().any(|outer| inner.is_under(outer)))
    }
}

fn is_strongest(choice: &EngineChoice) -> bool {
    matches!(choice, EngineChoice::Named(Engine::Native | Engine::Bwrap))
}

fn is_steering(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_uppercase();
    STEERING.contains(&name.as_str())
        || name.ends_with("_PROXY")
        || STEERING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
