//! Options that only the docker and podman engines have.

use std::path::PathBuf;
use std::time::Duration;

/// Where a container comes from, when it is not a ready image.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ContainerSource {
    /// Build this Dockerfile, with the project as its context.
    Dockerfile(PathBuf),
    /// Build this Dockerfile text, with the project as its context.
    Inline(String),
    /// Run in one service of a compose file.
    #[non_exhaustive]
    Compose {
        /// The compose file.
        file: PathBuf,
        /// The service that runs the command.
        service: String,
    },
}

impl ContainerSource {
    /// The `service` of the compose `file`.
    pub fn compose(file: impl Into<PathBuf>, service: impl Into<String>) -> Self {
        Self::Compose { file: file.into(), service: service.into() }
    }
}

/// Named volumes that keep folders of a container between runs.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheVolumes {
    /// The folders, as seen inside. A relative one starts at the project.
    pub paths: Vec<PathBuf>,
    /// Which set of volumes to use. The default is the project's git branch.
    pub scope: Option<String>,
    /// The scope to copy from when this scope has no volume yet.
    pub fallback_scope: Option<String>,
    /// How long a volume is kept.
    pub ttl: Duration,
    /// How many scopes are kept.
    pub max_scopes: usize,
}

impl Default for CacheVolumes {
    fn default() -> Self {
        Self {
            paths: Vec::new(),
            scope: None,
            fallback_scope: None,
            ttl: Duration::from_secs(7 * 24 * 3600),
            max_scopes: 10,
        }
    }
}
