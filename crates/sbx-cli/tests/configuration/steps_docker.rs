use sbx_testkit::{Docker, Run};

use crate::project;
use crate::steps::statuses;

const STEPS: &str = r#"
env = { SHARED = "all" }
[step.first]
run = "touch /tmp/left written; test $OWN$SHARED$CI = mineothertrue"
env = { OWN = "mine", SHARED = "other" }
[step.slow]
run = "sleep 100"
timeout = "300ms"
[step.second]
run = "test -e /tmp/left && test $OWN$SHARED = all && ! grep -s OWN= /proc/[0-9]*/environ"
[step.frozen]
run = "test -e written && ! touch frozen"
read_only = true
"#;

#[test]
fn steps_share_a_container_and_keep_their_own_settings() {
    let Some(docker) = Docker::get() else { return };
    let scene = project(&format!("engine = 'docker'\nimage = '{}'{STEPS}", Docker::IMAGE));
    let mut steps = scene.sbx(&["steps", "--json", "--config", "sbx.toml"]);
    let ran = steps.env("DOCKER_HOST", docker.host()).run().exits(124);
    let expected = "first:passed slow:failed second:passed frozen:passed";
    assert_eq!(statuses(&ran), expected, "{ran:#?}");
    let of_project = format!("volume={}", scene.project().display());
    assert_eq!(docker.client(&["ps", "-aq", "--filter", &of_project]).run().ok(), "");
}

#[test]
fn a_visor_file_means_docker() {
    let Some(docker) = Docker::get() else { return };
    let scene = project("");
    let steps = r#"
sandbox: box
checks:
  a: { type: command, exec: "touch /tmp/left; test -x /opt/visor" }
  b: { type: command, depends_on: [a], exec: "test -e /tmp/left && pwd" }
"#;
    let sandboxes = format!("sandboxes: {{ box: {{ image: {}, network: false }} }}", Docker::IMAGE);
    scene.file("home/project/.visor.yaml", sandboxes + steps);
    let mut steps = scene.sbx(&["steps", "--config", ".visor.yaml", "--jobs", "2"]);
    assert_eq!(steps.env("DOCKER_HOST", docker.host()).run().ok(), "b | /workspace");
}
