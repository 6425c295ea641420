//! Containers from a Dockerfile or a compose file.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use sbx_testkit::{Background, Docker, Run, SYSTEM_PATH, Who, find_program, skip, wait_until};

use crate::dock::Dock;

#[test]
fn a_dockerfile_is_built_and_follows_its_context() {
    let dock = dock!(Who::User);
    let recipe =
        format!("FROM {}\nCOPY note /note\nENV OWN=set\nENTRYPOINT [\"false\"]\n", Docker::IMAGE);
    dock.file("home/project/Dockerfile", recipe);
    for note in ["one", "two"] {
        dock.file("home/project/note", note);
        let ran = dock.bare(&["--dockerfile", "Dockerfile", "-c", "echo $OWN $(cat /note)"]).run();
        assert_eq!((ran.stderr.clone(), ran.ok()), (String::new(), format!("set {note}")));
    }
}

#[test]
fn an_inline_dockerfile_is_built_and_its_failure_is_shown() {
    let dock = dock!(Who::User);
    let run = |step: &str| {
        let text = format!("dockerfile_inline = '''\nFROM {}\n{step}\n'''\n", Docker::IMAGE);
        dock.file("outside/sbx.toml", text);
        dock.bare(&["--config", &dock.text("outside/sbx.toml"), "-c", "echo $OWN"]).run()
    };
    assert_eq!(run("ENV OWN=inline").ok(), "inline");
    run("COPY absent /").refuses(&["cannot build the image", "absent"]);
    run("WORKDIR /workspace/placeholder").ok();
    assert_eq!(dock.host("ls -A").ok(), "");
}

/// Writes a compose file, and gives a `PATH` that has Compose.
fn with_compose(dock: &Dock) -> Option<String> {
    let named = std::env::var_os("SBX_TEST_COMPOSE").map(PathBuf::from);
    let Some(program) = named.or_else(|| find_program("docker-compose")) else {
        skip("docker-compose 2, on PATH or in SBX_TEST_COMPOSE");
        return None;
    };
    let service = |command: &str| {
        let rest = "network_mode: none, volumes: ['.:/src'], working_dir: /src";
        format!("{{image: {}, command: [sh, -c, '{command}'], {rest}}}", Docker::IMAGE)
    };
    let (app, side) = (service("sleep 200"), service("touch side; sleep 200"));
    dock.file("home/project/compose.yaml", format!("services:\n  app: {app}\n  side: {side}\n"));
    Some(format!("{}:{SYSTEM_PATH}", dock.install(&program).parent()?.display()))
}

#[test]
fn a_compose_service_runs_the_command_and_is_taken_down() {
    let dock = dock!(Who::User);
    let Some(path) = with_compose(&dock) else { return };
    let start = |service: &str, script: &str| {
        let args = ["--compose", "compose.yaml", "--service", service, "-e", "A=b", "-c", script];
        Background::start(dock.bare(&args).env("PATH", &path))
    };
    let mut run = start("app", "trap 'exit 7' TERM; echo $A $PWD > made; touch up; sleep 100");
    dock.wait_for("up");
    dock.wait_for("side");
    run.signal("SIGTERM");
    run.finish().exits(7);
    assert_eq!(dock.read("home/project/made"), "b /src\n");
    let owner = |name| dock.path(name).metadata().unwrap().uid();
    assert_eq!(owner("home/project/made"), owner("home"));
    assert!(!dock.has_leftovers());

    start("absent", ":").finish().refuses(&["\"absent\"", "check that the compose file"]);
    let run = start("app", "touch again; sleep 100");
    dock.wait_for("again");
    drop(run);
    wait_until("the services are down", || !dock.has_leftovers());
}
