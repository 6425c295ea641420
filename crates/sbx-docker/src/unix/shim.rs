//! Telling when `docker` is Podman under another name.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// More than the script has.
const MAX_SCRIPT: u64 = 4096;

/// The Podman that the program `docker` only passes its arguments to: as a link, as a script of
/// one line, or as that of the `podman-docker` package. Going round the last also spares the
/// command's standard error its notice.
pub fn podman_behind(docker: &Path) -> Option<PathBuf> {
    let is_podman = |path: &PathBuf| path.is_absolute() && path.ends_with("podman");
    docker.canonicalize().ok().filter(is_podman).or_else(|| {
        let mut script = String::new();
        File::open(docker).ok()?.take(MAX_SCRIPT).read_to_string(&mut script).ok()?;
        executed_by(&script).map(PathBuf::from).filter(is_podman)
    })
}

fn executed_by(script: &str) -> Option<&str> {
    let mut commands = script.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let program = commands.next_back()?.strip_prefix("exec ")?.strip_suffix(" \"$@\"")?;
    // Any other script may set what Podman needs.
    (commands.next().is_none() || script.contains("containers/nodocker")).then_some(program)
}

#[cfg(test)]
mod tests {
    use super::executed_by;

    #[test]
    fn a_script_is_gone_round_only_if_it_does_nothing_else() {
        assert_eq!(executed_by("#!/bin/sh\nexec /opt/podman \"$@\"\n"), Some("/opt/podman"));
        assert_eq!(executed_by("#!/bin/sh\nexport A=1\nexec /opt/podman \"$@\"\n"), None);
    }
}
