//! The mechanisms that can confine a command.

use std::fmt;
use std::str::FromStr;

use crate::Error;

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

impl Engine {
    /// Every engine.
    pub const ALL: &'static [Self] = &[
        Self::Native,
        Self::Bwrap,
        Self::Landlock,
        Self::Seatbelt,
        Self::Docker,
        Self::Podman,
        Self::Wsl,
        Self::Container,
        Self::Userns,
        Self::JobObject,
        Self::CleanEnv,
    ];

    /// The name that `--engine` takes.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Bwrap => "bwrap",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
            Self::Docker => "docker",
            Self::Podman => "podman",
            Self::Wsl => "wsl",
            Self::Container => "container",
            Self::Userns => "userns",
            Self::JobObject => "job-object",
            Self::CleanEnv => "clean-env",
        }
    }

    /// Whether the command runs in an OCI container.
    #[doc(hidden)]
    pub fn is_oci(self) -> bool {
        matches!(self, Self::Docker | Self::Podman)
    }

    /// Whether the command gets a file system of its own, in which paths can be remapped.
    #[doc(hidden)]
    pub fn has_own_mounts(self) -> bool {
        matches!(self, Self::Native | Self::Bwrap | Self::Wsl) || self.is_oci()
    }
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
