//! The mechanisms that can confine a command.

use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::listed::listed;

listed! {
    /// A mechanism that confines a command.
    #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
    #[non_exhaustive]
    pub enum Engine {
        /// Linux namespaces, Landlock and seccomp, set up by sbx itself.
        Native,
        /// bubblewrap, on the same mount plan.
        Bwrap,
        /// Landlock and seccomp, with no namespaces.
        Landlock,
        /// macOS's `sandbox-exec`.
        Seatbelt,
        /// A Docker container.
        Docker,
        /// A Podman container.
        Podman,
        /// The Linux sbx, reached through `wsl.exe`.
        Wsl,
        /// A scrubbed environment; the surrounding container is the boundary.
        Container,
        /// User and process namespaces only.
        Userns,
        /// A clean environment in a Windows job object.
        JobObject,
        /// A clean environment only.
        CleanEnv,
    }
}

impl Engine {
    /// The name that `--engine` takes.
    pub fn as_str(self) -> &'static str {
        self.capabilities().name
    }

    /// What this engine can do. Other code asks here, and not which engine it has.
    pub const fn capabilities(self) -> Capabilities {
        const LINUX: Capabilities = Capabilities {
            name: "",
            systems: &["linux"],
            own_mounts: false,
            overlays: false,
            oci: false,
            egress: false,
            instances: false,
            user_namespace: false,
            profile: false,
        };
        const WINDOWS: Capabilities = Capabilities { systems: &["windows"], ..LINUX };
        const NAMESPACES: Capabilities = Capabilities {
            own_mounts: true,
            overlays: true,
            egress: true,
            instances: true,
            user_namespace: true,
            ..LINUX
        };
        const OCI: Capabilities = Capabilities {
            systems: &["linux", "macos"],
            own_mounts: true,
            oci: true,
            instances: true,
            ..LINUX
        };
        match self {
            Self::Native => Capabilities { name: "native", ..NAMESPACES },
            Self::Bwrap => Capabilities { name: "bwrap", ..NAMESPACES },
            Self::Landlock => {
                Capabilities { name: "landlock", egress: true, instances: true, ..LINUX }
            }
            Self::Seatbelt => Capabilities {
                name: "seatbelt",
                systems: &["macos"],
                egress: true,
                profile: true,
                ..LINUX
            },
            Self::Docker => Capabilities { name: "docker", ..OCI },
            Self::Podman => Capabilities { name: "podman", ..OCI },
            Self::Wsl => {
                Capabilities { name: "wsl", systems: &["windows"], instances: false, ..NAMESPACES }
            }
            Self::Container => Capabilities { name: "container", ..LINUX },
            Self::Userns => Capabilities { name: "userns", user_namespace: true, ..LINUX },
            Self::JobObject => Capabilities { name: "job-object", ..WINDOWS },
            Self::CleanEnv => {
                Capabilities { name: "clean-env", systems: &["linux", "macos", "windows"], ..LINUX }
            }
        }
    }
}

/// What an [`Engine`] can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    name: &'static str,
    /// The operating systems that it runs on, as `std::env::consts::OS` names them.
    pub systems: &'static [&'static str],
    /// The command gets a file system of its own, in which paths can be remapped.
    pub own_mounts: bool,
    /// It can put a layer over a folder: for held writes, golden images and caches.
    pub overlays: bool,
    /// The command runs in an OCI container, whose image brings the system.
    pub oci: bool,
    /// It can keep an allow-list of hosts, and forward ports.
    pub egress: bool,
    /// It can keep a sandbox up between commands.
    pub instances: bool,
    /// The command gets a user namespace, in which its processes are counted apart.
    pub user_namespace: bool,
    /// Its rules are a profile, which can deny any path and has a lenient form.
    pub(crate) profile: bool,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One entry in the list of engines to try.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum EngineChoice {
    /// The strongest engine that works on this host.
    Auto,
    /// This engine, with its weaker defaults accepted.
    Named(Engine),
}

impl From<Engine> for EngineChoice {
    fn from(engine: Engine) -> Self {
        Self::Named(engine)
    }
}

impl FromStr for EngineChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().replace('_', "-").as_str() {
            "auto" => Ok(Self::Auto),
            "bubblewrap" => Ok(Engine::Bwrap.into()),
            name => {
                let engine = Engine::ALL.iter().find(|engine| engine.as_str() == name);
                engine.map(|&engine| engine.into()).ok_or_else(|| {
                    let names: Vec<_> = Engine::ALL.iter().map(|engine| engine.as_str()).collect();
                    Error::invalid(
                        format!("{text:?} is not an engine"),
                        format!("use one of auto, {}", names.join(", ")),
                    )
                })
            }
        }
    }
}

impl fmt::Display for EngineChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Named(engine) => engine.fmt(f),
        }
    }
}
