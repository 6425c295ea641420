//! Whether this process is inside a container.

use std::fmt;
use std::path::Path;

use crate::Environment;

/// What made a container.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ContainerKind {
    /// GitHub Codespaces.
    Codespaces,
    /// Gitpod.
    Gitpod,
    /// Docker.
    Docker,
    /// Podman.
    Podman,
    /// Kubernetes, with any runtime.
    Kubernetes,
    /// containerd by itself.
    Containerd,
}

impl ContainerKind {
    /// The name used in JSON results.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Codespaces => "codespaces",
            Self::Gitpod => "gitpod",
            Self::Docker => "docker",
            Self::Podman => "podman",
            Self::Kubernetes => "kubernetes",
            Self::Containerd => "containerd",
        }
    }
}

impl fmt::Display for ContainerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The container around this process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Container {
    kind: ContainerKind,
    signal: String,
}

impl Container {
    /// What made it.
    pub fn kind(&self) -> ContainerKind {
        self.kind
    }

    /// What gave it away, such as `/.dockerenv exists`.
    pub fn signal(&self) -> &str {
        &self.signal
    }
}

enum Signal {
    Equals(&'static str, &'static str),
    IsSet(&'static str),
    Exists(&'static str),
    InitCgroup(&'static str),
}

/// A platform comes before the runtime under it, whose signals it shows too.
const SIGNALS: &[(ContainerKind, Signal)] = &[
    (ContainerKind::Codespaces, Signal::Equals("CODESPACES", "true")),
    (ContainerKind::Gitpod, Signal::IsSet("GITPOD_WORKSPACE_ID")),
    (ContainerKind::Kubernetes, Signal::Exists("var/run/secrets/kubernetes.io")),
    (ContainerKind::Docker, Signal::Exists(".dockerenv")),
    (ContainerKind::Podman, Signal::Equals("container", "podman")),
    (ContainerKind::Kubernetes, Signal::InitCgroup("kubepods")),
    (ContainerKind::Containerd, Signal::Equals("container", "containerd")),
    (ContainerKind::Docker, Signal::InitCgroup("docker")),
    (ContainerKind::Containerd, Signal::InitCgroup("containerd")),
];

/// The container that this process is in, if any.
pub fn container(root: &Path, env: &Environment) -> Option<Container> {
    let cgroups = super::read(root, "proc/1/cgroup").unwrap_or_default();
    SIGNALS.iter().find_map(|(kind, signal)| {
        let signal = match *signal {
            Signal::Equals(name, value) if env.get(name)? == value => format!("{name}={value}"),
            Signal::IsSet(name) if env.get(name).is_some() => format!("{name} is set"),
            Signal::Exists(path) if root.join(path).exists() => format!("/{path} exists"),
            Signal::InitCgroup(word) if cgroups.contains(word) => {
                format!("/proc/1/cgroup names {word}")
            }
            _ => return None,
        };
        Some(Container { kind: *kind, signal })
    })
}
