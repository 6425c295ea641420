//! What the host says about itself.

use std::collections::BTreeMap;
use std::path::Path;

use sbx_detect::host::{self, Kernel, Namespace, Wsl};
use sbx_detect::{Bwrap, Environment};
use sbx_exec::{Engine, Policy, Sandbox};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Host {
    pub(super) sbx: &'static str,
    pub(super) os: &'static str,
    pub(super) arch: &'static str,
    pub(super) container: Option<Container>,
    pub(super) wsl: Option<u8>,
    pub(super) linux: Option<Linux>,
}

#[derive(Serialize)]
pub(super) struct Container {
    pub(super) kind: &'static str,
    pub(super) signal: String,
}

#[derive(Serialize)]
pub(super) struct Linux {
    pub(super) release: Option<String>,
    pub(super) namespaces: BTreeMap<&'static str, NamespaceState>,
    /// With any, a fresh `/proc` is refused.
    pub(super) masked_proc_paths: Vec<String>,
    pub(super) seccomp_filter: bool,
    pub(super) apparmor_profile: Option<String>,
    pub(super) apparmor_restricts_userns: bool,
    pub(super) overlayfs: bool,
    pub(super) landlock_abi: Option<u32>,
    pub(super) cgroups: BTreeMap<&'static str, Controller>,
    pub(super) bwrap: Option<BwrapFlags>,
}

#[derive(Serialize, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub(super) enum NamespaceState {
    Present,
    Disabled,
    Missing,
}

#[derive(Serialize)]
pub(super) struct Controller {
    pub(super) mechanism: Option<&'static str>,
    pub(super) gap: Option<String>,
}

#[derive(Serialize)]
pub(super) struct BwrapFlags {
    pub(super) path: String,
    pub(super) flags: BTreeMap<&'static str, bool>,
}

pub(super) fn inspect(project: &Path) -> Host {
    let (root, env) = (Path::new("/"), Environment::current());
    Host {
        sbx: env!("CARGO_PKG_VERSION"),
        os: std::env::consts::OS,
        arch: std::env::consts::ARCH,
        container: host::container(root, &env)
            .map(|found| Container { kind: found.kind().as_str(), signal: found.signal().into() }),
        wsl: host::wsl(root, &env).map(|version| if version == Wsl::V1 { 1 } else { 2 }),
        linux: cfg!(target_os = "linux").then(|| linux(root, project, &env)),
    }
}

fn linux(root: &Path, project: &Path, env: &Environment) -> Linux {
    let kernel = Kernel::read(root);
    let state = |kind| match kernel.max_namespaces(kind) {
        _ if !kernel.namespaces().contains(&kind) => NamespaceState::Missing,
        Some(0) => NamespaceState::Disabled,
        _ => NamespaceState::Present,
    };
    let policy = Policy::builder(project).engine(Engine::Landlock).build();
    let plan = policy.and_then(Sandbox::new).and_then(|sandbox| sandbox.plan(Engine::Landlock));
    let bwrap = env.find_program("bwrap").and_then(|path| Bwrap::inspect(&path).ok());
    let masks = kernel.masked_proc_paths().iter();
    Linux {
        release: host::kernel_release(root),
        namespaces: Namespace::ALL.iter().map(|&kind| (kind.as_str(), state(kind))).collect(),
        masked_proc_paths: masks.map(|path| path.display().to_string()).collect(),
        seccomp_filter: kernel.has_seccomp_filter(),
        apparmor_profile: kernel.apparmor_label().map(Into::into),
        apparmor_restricts_userns: kernel.apparmor_restricts_userns() == Some(true),
        overlayfs: kernel.has_overlay(),
        landlock_abi: plan.ok().map(|plan| plan.features().landlock_abi),
        cgroups: cgroups(),
        bwrap: bwrap.map(|Bwrap { path, overlays, sized_tmpfs, bind_fd, .. }| {
            let flags = [("tmp_overlay", overlays), ("size", sized_tmpfs), ("bind_fd", bind_fd)];
            BwrapFlags { path: path.display().to_string(), flags: flags.into() }
        }),
    }
}

#[cfg(target_os = "linux")]
fn cgroups() -> BTreeMap<&'static str, Controller> {
    use sbx_cgroup::{Mechanism, Offer, Resource, Status};
    let describe = |offer: Offer| {
        let name = match offer.resource {
            Resource::Memory => "memory",
            Resource::Cpus => "cpus",
            _ => "pids",
        };
        let gap = match offer.status {
            Status::Partial(gap) | Status::Unavailable(gap) => Some(gap),
            _ => None,
        };
        (name, Controller { mechanism: offer.mechanism.map(Mechanism::as_str), gap })
    };
    sbx_cgroup::offers().into_iter().map(describe).collect()
}

#[cfg(not(target_os = "linux"))]
fn cgroups() -> BTreeMap<&'static str, Controller> {
    BTreeMap::new()
}
