//! Engines that lack a cgroup controller, played by a client whose `info` is made up.

use sbx_testkit::{Docker, Ran, Run, Scene, Who, find_program, scene};
use serde_json::{Value, json};

/// Puts a client for `engine` in `bin` that logs its calls, and leaves all but one to the `real` one.
fn stand_in(scene: &Scene, engine: &str, info: &Value, real: &str) {
    let script = format!(
        "#!/bin/sh\necho \"$*\" >> \"$0.log\"\n\
         [ \"$*\" = 'info --format {{{{json .}}}}' ] && exec echo '{info}'\nexec {real} \"$@\"\n"
    );
    scene.script(format!("bin/{engine}"), &script);
}

fn sbx(scene: &Scene, host: &str, line: &str) -> Ran {
    let mut command = scene.sbx(&line.split(' ').collect::<Vec<_>>());
    command.env("PATH", format!("{}:/usr/bin:/bin", scene.text("bin")));
    command.env("DOCKER_HOST", host).env("SBX_IMAGE", Docker::IMAGE).run()
}

#[test]
fn a_limit_that_the_engine_would_ignore_is_refused() {
    let scene = scene!(Who::User);
    let host = format!("unix://{}", scene.text("outside/missing.sock"));
    let docker =
        |memory, cpus, pids| json!({"MemoryLimit": memory, "CpuCfsQuota": cpus, "PidsLimit": pids});
    let podman = |controllers: &[&str]| json!({"host": {"cgroupControllers": controllers}});
    let limits = "--memory 64m --cpus 1 --pids 32";
    for (engine, info, lacking) in [
        ("docker", docker(false, true, true), "memory"),
        ("docker", docker(true, false, true), "cpus"),
        ("docker", docker(true, true, false), "pids"),
        ("docker", podman(&["cpu", "memory"]), "pids"),
        ("podman", podman(&["cpuset", "memory", "pids"]), "cpus"),
    ] {
        stand_in(&scene, engine, &info, "false");
        sbx(&scene, &host, &format!("run --engine {engine} {limits} true"))
            .refuses(&["cgroup controller", &format!("with --waive {lacking}\n")]);
        let plan = sbx(&scene, &host, &format!("explain --json --engine {engine} {limits}"));
        assert_eq!(plan.exits(125).json()["enforcement"][lacking]["level"], "none");
    }
    stand_in(&scene, "docker", &json!({"ServerErrors": ["no socket"]}), "false");
    sbx(&scene, &host, "run --engine docker --pids 32 true").refuses(&["no socket", "DOCKER_HOST"]);
}

#[test]
fn only_a_run_with_a_limit_asks_and_a_waived_gap_is_reported() {
    let dock = dock!(Who::User);
    let info = json!({"MemoryLimit": true, "SwapLimit": false, "CpuCfsQuota": false});
    stand_in(&dock, "docker", &info, find_program("docker").unwrap().to_str().unwrap());
    let host = dock.docker.host();
    sbx(&dock, host, "run --engine docker --timeout 1m true").ok();
    assert!(!dock.read("bin/docker.log").contains("{{json .}}"));

    let line = "run --json --engine docker --memory 64m --cpus 1 --waive cpus true";
    let result = sbx(&dock, host, line).exits(0).json();
    assert_eq!(result["enforcement"]["cpus"]["level"], "none");
    assert_eq!(result["enforcement"]["memory"]["level"], "partial");
    assert!(result["warnings"].to_string().contains("swap"), "{result}");
    let log = dock.read("bin/docker.log");
    assert!(log.contains("--memory") && !log.contains("--cpus"), "{log}");
    assert_eq!(log.matches("{{json .}}").count(), 1);
}
