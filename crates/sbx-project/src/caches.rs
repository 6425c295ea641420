//! What outlives a run besides the project: its caches, a named home, and a shell's history.

use std::path::{Path, PathBuf};

use sbx_caches::Store;
use sbx_exec::{Error, ErrorKind};

use crate::context::Context;

fn all(context: &Context) -> PathBuf {
    context.dirs.cache.join("projects")
}

fn store(context: &Context, project: &Path) -> Store {
    let project = context.cwd.join(project);
    Store::of(&all(context), &project.canonicalize().unwrap_or(project))
}

/// The stores of a run in `project`, whose writes may be held for review.
pub(crate) fn for_run(context: &Context, project: &Path, is_held: bool) -> Vec<PathBuf> {
    let own = store(context, project);
    is_held
        .then(|| own.held(context.changes()))
        .into_iter()
        .chain([own])
        .map(|it| it.dir().to_owned())
        .collect()
}

/// Removes the caches that no run has used for a long time.
pub(crate) fn expire(context: &Context) {
    sbx_caches::expire(&all(context));
}

/// The stores of `project`, or without one of every project.
pub fn stores(context: &Context, project: Option<&Path>) -> Vec<Store> {
    match project.map(|project| store(context, project)) {
        Some(own) => {
            let is_held = |it: &Store| it.dir() != own.dir() && it.project() == own.project();
            Store::all(&all(context)).into_iter().filter(is_held).chain([own.clone()]).collect()
        }
        None => Store::all(&all(context)),
    }
}

/// Removes `store`.
pub fn clear(store: &Store) -> Result<(), Error> {
    store.clear().map_err(|cause| failed(store, &cause))
}

/// Whether runs under `--cow` have added anything.
#[cfg(target_os = "linux")]
pub(crate) fn has_held(context: &Context, project: &Path) -> bool {
    store(context, project).held(context.changes()).dir().exists()
}

/// Keeps what the runs under `--cow` have added, or drops it.
#[cfg(target_os = "linux")]
pub(crate) fn settle_held(context: &Context, project: &Path, keeps: bool) {
    let own = store(context, project);
    let held = own.held(context.changes());
    let settled = if keeps { own.take_over(&held) } else { held.clear() };
    settled.unwrap_or_else(|cause| context.notice(&failed(&own, &cause).to_string()));
}

fn failed(store: &Store, cause: &std::io::Error) -> Error {
    let project = store.project();
    match cause.kind() {
        std::io::ErrorKind::WouldBlock => Error::new(
            ErrorKind::Invalid,
            format!("a run or an instance is using the caches of {project:?}"),
            "let it end, or stop it",
        ),
        _ => Error::new(
            ErrorKind::Setup,
            format!("cannot change the caches of {project:?}: {cause}"),
            format!("check {:?}", store.dir()),
        ),
    }
}

fn private_folder(path: PathBuf) -> Result<PathBuf, Error> {
    use std::os::unix::fs::DirBuilderExt;
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&path);
    made.and_then(|()| path.canonicalize()).map_err(|cause| {
        let message = format!("cannot make {path:?}: {cause}");
        Error::new(ErrorKind::Setup, message, "check its permissions, or set SBX_HOME")
    })
}

/// The folder of the home `name`.
pub(crate) fn home(context: &Context, name: &str) -> Result<PathBuf, Error> {
    crate::context::check_name(name, "a home")?;
    private_folder(context.dirs.data.join("homes").join(name))
}

/// The folder for the history of the shells in `project`.
pub(crate) fn history(context: &Context, project: &Path) -> Result<PathBuf, Error> {
    private_folder(context.dirs.data.join("history").join(key(context, project)))
}

/// A name that is `project`'s alone.
pub(crate) fn key(context: &Context, project: &Path) -> String {
    store(context, project).dir().file_name().unwrap_or_default().to_string_lossy().into_owned()
}
