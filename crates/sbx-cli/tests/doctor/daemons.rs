//! Asking container engines, with stand-ins for their clients.

use sbx_testkit::{Who, has_programs, marker, processes_with};

use crate::hosts::{assert_unusable, engine, host, plain};

#[test]
fn a_daemon_that_answers_is_usable_and_a_silent_one_is_given_up() {
    let Some(scene) = host(Who::User) else { return };
    let marker = marker();
    scene.script(
        "outside/bin/docker",
        "#!/bin/sh\necho \"$1 $DOCKER_HOST\" >> \"$0.log\"; echo 27.1",
    );
    scene.script("outside/bin/podman", &format!("#!/bin/sh\nexec sleep {marker}"));
    let report = plain(&scene, "$BIN doctor --json").exits(0).json();
    assert_eq!(engine(&report, "docker")["server_version"], "27.1");
    let asked = format!("version unix://{}\n", scene.text("outside/daemon.sock"));
    assert_eq!(scene.read("outside/bin/docker.log"), asked);
    assert_unusable(&report, "podman", "message", "did not answer");
    assert_eq!(processes_with(&marker), [0; 0]);
}

#[test]
fn the_real_client_says_that_no_daemon_listens() {
    let Some(scene) = host(Who::User).filter(|_| has_programs(&["docker"])) else { return };
    let report = plain(&scene, "$BIN doctor --json").exits(0).json();
    assert_unusable(&report, "docker", "message", "daemon.sock");
    assert_unusable(&report, "docker", "hint", "DOCKER_HOST");
}
