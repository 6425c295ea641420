//! Telling when `docker` is Podman under another name.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// More than the script has.
const MAX_SCRIPT: u64 = 4096;

/// The Podman that the program `docker` only passes its arguments to: as a link, or as the script
/// of the `podman-docker` package. Going round the script also spares the command's standard
/// error its notice.
pub fn podman_behind(docker: &Path) -> Option<PathBuf> {
    let is_podman = |path: &PathBuf| path.is_absolute() && path.ends_with("podman");
    docker.canonicalize().ok().filter(is_podman).or_else(|| {
        let mut script = String::new();
        File::open(docker).ok()?.take(MAX_SCRIPT).read_to_string(&mut script).ok()?;
        // Any other script may set what Podman needs.
        let last = script.lines().last().filter(|_| script.contains("containers/nodocker"))?;
        Some(last.strip_prefix("exec ")?.strip_suffix(" \"$@\"")?.into()).filter(is_podman)
    })
}
