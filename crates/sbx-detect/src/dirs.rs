//! Places on the host that no sandbox may reach.

use std::path::{Path, PathBuf};

use crate::{CurrentUser, Environment};

/// Where sbx keeps its state: the XDG directories, or everything under `SBX_HOME`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateDirs {
    /// Settings, trust records and the key of the secret store.
    pub config: PathBuf,
    /// Images, workspaces, secrets and pending changes.
    pub data: PathBuf,
    /// What can be worked out again.
    pub cache: PathBuf,
    /// Sockets of running instances.
    pub runtime: PathBuf,
}

impl StateDirs {
    /// Works out the folders. None is created.
    pub fn new(env: &Environment, user: &CurrentUser) -> Self {
        if let Some(home) = env.get("SBX_HOME").and_then(|home| std::path::absolute(home).ok()) {
            return Self {
                config: home.clone(),
                data: home.clone(),
                cache: home.join("cache"),
                runtime: home.join("run"),
            };
        }
        let xdg = |name, default| {
            env.path(name).map_or_else(|| user.home.join(default), Path::to_owned).join("sbx")
        };
        let cache = xdg("XDG_CACHE_HOME", ".cache");
        Self {
            config: xdg("XDG_CONFIG_HOME", ".config"),
            data: xdg("XDG_DATA_HOME", ".local/share"),
            runtime: env
                .path("XDG_RUNTIME_DIR")
                .map_or_else(|| cache.join("run"), |dir| dir.join("sbx")),
            cache,
        }
    }

    /// Every folder.
    pub fn all(&self) -> impl Iterator<Item = &Path> {
        [&self.config, &self.data, &self.cache, &self.runtime].map(PathBuf::as_path).into_iter()
    }
}

/// The sockets of the user's own container engines, whether or not they are running.
pub fn engine_sockets(env: &Environment, user: &CurrentUser) -> Vec<PathBuf> {
    let default_runtime = PathBuf::from(format!("/run/user/{}", user.uid));
    let runtime = env.path("XDG_RUNTIME_DIR").unwrap_or(&default_runtime);
    let named = ["DOCKER_HOST", "CONTAINER_HOST"]
        .iter()
        .filter_map(|name| env.get(name)?.to_str()?.strip_prefix("unix://").map(PathBuf::from));
    // These would forbid granting the home directory on hosts that have no such engine.
    let desktop =
        [".docker/run/docker.sock", ".docker/desktop/docker.sock"].map(|name| user.home.join(name));
    let rootless = ["docker.sock", "podman/podman.sock"].map(|name| runtime.join(name));
    rootless
        .into_iter()
        .chain(named)
        .chain(desktop.into_iter().filter(|path| path.exists()))
        .collect()
}
