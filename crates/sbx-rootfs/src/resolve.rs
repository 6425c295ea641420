//! Follows paths inside a root without ever following a link onto the host.
//!
//! The answers hold only while nothing else writes to the root, as is true of a staged one.

use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// What to do about an absolute link, or a `..` at the top.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outside {
    /// Stay at the root, as a process inside would.
    Clamp,
    Refuse,
}

/// The host path, free of links, that `path` names in `root`. It need not exist. `None` if the
/// path loops or is refused.
pub(crate) fn resolve(root: &Path, path: &Path, outside: Outside) -> Option<PathBuf> {
    let steps = |path: &Path| -> Vec<OsString> {
        path.components().rev().map(|step| step.as_os_str().to_owned()).collect()
    };
    let mut pending = steps(path);
    let mut here = root.to_owned();
    let mut links = 0;
    while let Some(step) = pending.pop() {
        match Path::new(&step).components().next()? {
            Component::CurDir => {}
            Component::ParentDir if here != root => drop(here.pop()),
            Component::Normal(name) => {
                here.push(name);
                if let Ok(target) = fs::read_link(&here) {
                    links += 1;
                    if links > MAX_LINKS {
                        return None;
                    }
                    here.pop();
                    pending.extend(steps(&target));
                }
            }
            _ if outside == Outside::Refuse => return None,
            _ => root.clone_into(&mut here),
        }
    }
    Some(here)
}

/// Whether a process inside `root` finds a regular file at `path`.
pub(crate) fn has_file(root: &Path, path: &str) -> bool {
    resolve(root, Path::new(path), Outside::Clamp)
        .and_then(|path| path.symlink_metadata().ok())
        .is_some_and(|metadata| metadata.is_file())
}
