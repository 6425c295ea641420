//! Keeping what pip installs among a workspace's files.
//!
//! No variable can do that alone: `PIP_TARGET` never replaces an installed version, and like
//! `PIP_USER` it also applies in a virtual environment. So Python is given a module that decides.

use std::path::Path;

use sbx_policy::{Engine, Host, MountKind, Plan, Policy};

const MODULE: &str = ".sbx/packages/sitecustomize.py";

/// Adds the module, for a command whose home is its project.
pub(crate) fn provide<'fs>(
    host: Host<'fs>,
    policy: &Policy,
    engine: Engine,
    home: &Path,
) -> Host<'fs> {
    if !policy.is_workspace() && engine != Engine::Container {
        return host;
    }
    let home = if policy.has_root() { Path::new(Plan::IMAGE_FILES) } else { home };
    host.file(home.join(MODULE), include_str!("python/sitecustomize.py"))
}

/// The module's folder, unless one of the user's rules took its place.
pub(crate) fn folder(plan: &Plan) -> Option<&Path> {
    let mut files = plan.mounts().iter().filter(|it| matches!(it.kind, MountKind::File { .. }));
    files.find(|mount| mount.guest.ends_with(MODULE))?.guest.parent()
}
