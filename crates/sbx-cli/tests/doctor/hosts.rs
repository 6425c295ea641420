//! Restricted hosts, made in namespaces of the test's own.

use sbx_testkit::{Ran, Run, SYSTEM_PATH, Scene, Who, find_program, has_programs, scene};
use serde_json::Value;

pub(crate) const NO_USER_NAMESPACES: &str = "echo 0 > /proc/sys/user/max_user_namespaces";
pub(crate) const MASKED_PROC: &str = "mount --bind /dev/null /proc/uptime";

/// Covers every sign of a container that the machine running the tests may have.
pub(crate) const NO_CONTAINER: &str = r#"
    mkdir -p "$TMPDIR/root"; mount -t tmpfs none "$TMPDIR/root"; here=$PWD; cd "$TMPDIR/root"
    for name in /*; do
        if test -L $name; then cp -P $name .
        elif test -d $name; then mkdir .$name; mount --rbind $name .$name; fi
    done
    mount -t tmpfs none run; mount --bind /dev/null proc/1/cgroup
    mkdir old; pivot_root . old; cd "$here""#;

/// A scene whose `PATH` starts with `outside/bin`.
pub(crate) fn host(who: Who) -> Option<Scene> {
    has_programs(&["bwrap", "unshare", "setpriv"]).then(|| scene!(who))
}

/// Runs `script` on the host as it is. No container client can reach a real daemon.
pub(crate) fn plain(scene: &Scene, script: &str) -> Ran {
    run(scene, &["bash", "-ec", script])
}

/// Runs `script`, with no capabilities, once `restrict` has run with all of them.
pub(crate) fn restricted(scene: &Scene, restrict: &str, script: &str) -> Ran {
    let outer =
        format!("{restrict}\nexec setpriv --inh-caps=-all --ambient-caps=-all bash -ec \"$0\"");
    run(scene, &["unshare", "-cm", "--keep-caps", "bash", "-ec", &outer, script])
}

fn run(scene: &Scene, words: &[&str]) -> Ran {
    let socket = format!("unix://{}", scene.text("outside/daemon.sock"));
    let path = format!("{}:{SYSTEM_PATH}", scene.text("outside/bin"));
    let mut command = scene.command(find_program(words[0]).unwrap());
    command.args(&words[1..]).env("BIN", scene.sbx_path()).env("PATH", path);
    command.env("DOCKER_HOST", &socket).env("CONTAINER_HOST", &socket).run()
}

/// One engine's entry in a report.
pub(crate) fn engine<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["engines"].as_array().unwrap().iter().find(|engine| engine["name"] == name).unwrap()
}

/// Asserts that an engine is unusable, and that `part` of it or its error holds `words`.
#[track_caller]
pub(crate) fn assert_unusable(report: &Value, name: &str, part: &str, words: &str) {
    let found = engine(report, name);
    let said = found.get(part).unwrap_or(&found["error"][part]).as_str().unwrap_or_default();
    assert!(found["usable"] == false && said.contains(words), "no {words:?} in {found:#}");
}
