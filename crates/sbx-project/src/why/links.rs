//! Following a path as the kernel would inside the sandbox, where links may lead elsewhere.

use std::path::{Component, Path, PathBuf};

use sbx_exec::{Error, ErrorKind};
use sbx_policy::{MountKind, Plan};

/// As in Linux.
const MAX_LINKS: usize = 40;

/// `path` with the links that `link_at` knows followed. Its end need not exist. It stops early at
/// a folder that `is_shut`, since `..` cannot lead out of what cannot be entered.
fn follow(
    path: &Path,
    link_at: impl Fn(&Path) -> Option<PathBuf>,
    is_shut: impl Fn(&Path) -> bool,
) -> Result<PathBuf, Error> {
    let (mut done, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        match parts.next() {
            None => return Ok(done),
            Some(Component::ParentDir) if is_shut(&done) => return Ok(done),
            Some(Component::ParentDir) => drop(done.pop()),
            Some(Component::CurDir) => {}
            Some(part) => done.push(part),
        }
        rest = parts.as_path().to_owned();
        if let Some(target) = link_at(&done) {
            links += 1;
            if links > MAX_LINKS {
                let message = format!("{path:?} leads into a loop of links");
                return Err(Error::new(ErrorKind::Invalid, message, "repair the links"));
            }
            done.pop();
            rest = target.join(rest);
        }
    }
}

pub(super) fn on_host(path: &Path) -> Result<PathBuf, Error> {
    follow(path, |place| place.read_link().ok(), |_| false)
}

pub(super) fn inside(plan: &Plan, path: &Path) -> Result<PathBuf, Error> {
    let kind_at = |place: &Path| plan.mount_at(place).map(|mount| &mount.kind);
    let link_at = |place: &Path| match kind_at(place) {
        Some(MountKind::Symlink { target }) => Some(target.clone()),
        _ => plan.source_of(place)?.read_link().ok(),
    };
    follow(path, link_at, |place| matches!(kind_at(place), Some(MountKind::Hidden { .. })))
}
