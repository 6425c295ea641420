//! A compose file's services, under a project name that belongs to one sandbox.

use std::ffi::OsStr;
use std::path::Path;

use sbx_launch::setup::Hook;
use sbx_policy::Error;
use serde_json::json;

use super::client::{Client, output};
use super::run_dir::{FILES, RunDir, STATE};

/// Defines `compose` and `down`. The arguments are the client, a standalone program and the name.
const PRELUDE: &str = r#"
client=$1 standalone=$2 name=$3
if [ -n "$standalone" ] && ! "$client" compose version > /dev/null 2>&1; then
    compose() { "$standalone" --project-name "$name" "$@"; }
else
    compose() { "$client" compose --project-name "$name" "$@"; }
fi
down() { compose down --volumes --remove-orphans --timeout 0 > /dev/null 2>&1; }
"#;

/// Init's clean-up may come before the services are up. So if nobody is left to hear the answer,
/// this takes them down itself.
const UP: &str = r#"
trap : PIPE INT TERM HUP
said=$(compose --file "$4" --file "$5" up --detach 2>&1) || { down; echo "$said" >&2; exit 1; }
echo "$(compose --file "$4" --file "$5" ps --quiet "$6")" || down
"#;

fn script(client: &Client, name: &str, code: &str, more: &[&OsStr]) -> Hook {
    let standalone = client.standalone_compose.clone().unwrap_or_default();
    let args = [&[standalone.as_os_str(), name.as_ref()], more].concat();
    client.script(&[PRELUDE, code].concat(), &args)
}

pub(super) fn cleanup(client: &Client, name: &str, dir: &RunDir) -> Hook {
    // Compose would read a file that it finds in or above the current folder.
    script(client, name, r#"cd / && [ -e "$4/compose.json" ] && down"#, &[dir.0.as_os_str()])
}

/// Starts every service, and gives the container of `service`.
pub(super) fn up(
    client: &Client,
    name: &str,
    dir: &RunDir,
    file: &Path,
    service: &str,
) -> Result<String, Error> {
    let bind = |source: &str, target: &str, read_only: bool| {
        let source = dir.0.join(source).to_string_lossy().replace('$', "$$");
        json!({"type": "bind", "source": source, "target": target, "read_only": read_only})
    };
    let volumes = [bind("files", FILES, true), bind("state", STATE, false)];
    let addition = json!({"services": {service: {"volumes": volumes}}});
    let addition = dir.write("compose.json", addition.to_string())?;

    let failed =
        |said: &str, hint| client.failure(&format!("start the service {service:?}"), said, hint);
    let up = script(client, name, UP, &[file.as_os_str(), addition.as_os_str(), service.as_ref()]);
    let containers = output(client.host_command(&up.program).args(&up.args)).map_err(|said| {
        failed(
            &said,
            "check that the compose file has that service, and that Compose 2 is installed",
        )
    })?;
    containers.lines().next().map(str::to_owned).ok_or_else(|| {
        failed("it ended at once", "give it a command that keeps running, such as `sleep infinity`")
    })
}

/// Passes signals to the only command of a plain run. Its container is not known until
/// [`note_container`] has been called.
pub(super) fn relay(client: &Client, dir: &RunDir) -> Hook {
    let code = r#"read -r container user < "$2/container" &&
        exec "$1" exec --user "$user" "$container" /bin/sh /run/sbx/signal run "$3""#;
    client.script(code, &[dir.0.as_os_str()])
}

pub(super) fn note_container(dir: &RunDir, container: &str, user: &str) -> Result<(), Error> {
    dir.write("container", format!("{container} {user}\n")).map(drop)
}
