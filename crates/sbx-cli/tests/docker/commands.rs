//! What a command is given, and how its ending is told.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

use sbx_testkit::{Background, Docker, Run, Who, has_programs, marker, processes_with, scene};

#[test]
fn arguments_variables_and_input_arrive_byte_for_byte() {
    let dock = dock!(Who::User);
    let odd = OsStr::from_bytes(b"it's\n\"$HOME\" \\ \xff");
    let mut command =
        dock.boxed(&["-e", "ODD", "sh", "-c", r#"printf %s "$ODD$0"; cat; echo e >&2"#]);
    let input = File::open(dock.file("input", b"\0\r\n")).unwrap();
    let output = command.arg(odd).env("ODD", odd).stdin(input).output().unwrap();
    assert_eq!(output.stdout, [odd.as_bytes(), odd.as_bytes(), b"\0\r\n"].concat(), "{output:?}");
    assert_eq!(output.stderr, b"e\n");
    dock.sh(&["-e", "a.b=1"], ":").refuses(&["a.b", "underscores"]);
}

#[test]
fn values_are_in_no_command_line_and_do_not_steer_the_client() {
    let (dock, secret) = (dock!(Who::User), marker());
    dock.file(
        "home/.docker/config.json",
        r#"{"proxies": {"default": {"httpProxy": "http://a:dummy@proxy.invalid"}}}"#,
    );
    let elsewhere = format!("DOCKER_HOST=unix://{}", dock.text("outside/none.sock"));
    let script = "env > part; mv part env; until [ -e go ]; do sleep 0.05; done";
    let mut command = dock.boxed(&["--secret", "TOKEN=env:DUMMY", "-e", &elsewhere, "-c", script]);
    let run = Background::start(command.env("DUMMY", &secret));
    dock.wait_for("env");
    assert_eq!(processes_with(&secret), [0; 0]);
    dock.file("home/project/go", "");
    run.finish().ok();
    let env = dock.read("home/project/env");
    assert!(env.contains(&format!("TOKEN={secret}")) && env.contains(&elsewhere), "{env}");
    assert!(
        ["DUMMY", "TINI", "sbx_", "PROXY", "proxy"].iter().all(|word| !env.contains(word)),
        "{env}"
    );
}

#[test]
fn failures_are_told_from_the_commands_own_status() {
    let dock = dock!(Who::User);
    dock.file("home/project/plain", "");
    let result = |args: &[&str], code| dock.boxed(&["--json"]).args(args).run().exits(code).json();
    for code in [125, 127, 137] {
        assert_eq!(result(&["-c", &format!("exit {code}")], code)["status"], "exited");
    }
    assert_eq!(result(&["nowhere"], 127)["error"]["kind"], "not_found");
    assert_eq!(result(&["./plain"], 126)["error"]["kind"], "not_executable");
    let refused = dock.bare(&["--json", "--image", "Not/An:image:name", "true"]).run().exits(125);
    assert_eq!(refused.json()["status"], "error");
    refused.says("invalid reference format");
    assert!(!dock.has_leftovers());
}

#[test]
fn a_script_runs_with_bash_where_there_is_one() {
    let dock = dock!(Who::User);
    assert_eq!(dock.sh(&[], "echo $0").ok(), "sh");
    dock.script("home/project/bin/bash", "#!/bin/sh\necho this is bash\n");
    assert_eq!(dock.sh(&["-e", "PATH=/workspace/bin:/bin"], "echo $0").ok(), "this is bash");
}

#[test]
fn a_terminal_is_passed_on_and_redirected_streams_stay_apart() {
    let dock = dock!(Who::User);
    if !has_programs(&["script"]) {
        return;
    }
    let (sbx, image) = (dock.sbx_path().display(), Docker::IMAGE);
    let run = format!("{sbx} run --engine docker --image {image}");
    let line = format!(
        "{run} -c 'test -t 0 && test -t 1 && : < /dev/tty && touch tty'; {run} -c 'echo out; echo err >&2' > out"
    );
    let mut script = dock.command("script");
    script.args(["-qec", &line, "/dev/null"]).env("DOCKER_HOST", dock.docker.host());
    let ran = Background::start(script.stdin(std::process::Stdio::piped())).finish().ok();
    assert!(dock.project().join("tty").exists() && ran.contains("err"), "{ran}");
    assert_eq!(dock.read("home/project/out"), "out\n");
}

#[test]
fn limits_are_kept() {
    let dock = dock!(Who::User);
    let hungry =
        dock.sh(&["--json", "--memory", "16m"], "dd if=/dev/zero of=/dev/null bs=64M count=1");
    assert_eq!(hungry.json()["status"], "out_of_memory", "{hungry:?}");
    assert_eq!(dock.sh(&["--json", "--memory", "16m"], "exit 137").json()["status"], "exited");

    let flags = ["--tmp-size", "1m", "--max-file-size", "2m", "--cpus", "0.5", "--pids", "8"];
    let script =
        "for file in /tmp/f ~/f f; do head -c 3000000 /dev/zero > $file; wc -c < $file; done
        cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us | cut -d' ' -f1
        for i in 1 2 3 4 5 6 7 8; do sleep 100 & done";
    let ran = dock.sh(&flags, script).fails().says("can't fork");
    assert_eq!(ran.stdout, "1048576\n1048576\n2097152\n50000\n");
}

#[test]
fn a_missing_daemon_is_explained_and_a_list_moves_on() {
    let dock = dock!(Who::User);
    let nowhere = format!("unix://{}", dock.text("outside/none.sock"));
    let ran = dock.boxed(&["--json", "true"]).env("DOCKER_HOST", &nowhere).run().exits(125);
    assert_eq!(ran.json()["error"]["kind"], "engine_unavailable");
    ran.says("none.sock").says("start the daemon");

    dock.script("outside/podman", "#!/bin/sh\necho \"podman was asked to $1\"\n");
    let mut list = dock.sbx(&["run", "--engine", "docker,podman", "--image", "x", "true"]);
    list.env("DOCKER_HOST", &nowhere).env("PATH", format!("{}:/usr/bin", dock.text("outside")));
    assert_eq!(list.run().stdout, "podman was asked to run\n");
}

#[test]
fn the_current_context_is_used_with_one_client_call() {
    let dock = dock!(Who::User);
    let host = dock.docker.host();
    dock.host(&format!("docker context create own --docker host={host}; docker context use own"))
        .ok();
    let real = sbx_testkit::find_program("docker").unwrap();
    let logging = format!("#!/bin/sh\necho $1 >> ~/calls\nexec {} \"$@\"\n", real.display());
    dock.script("outside/docker", &logging);
    let mut command = dock.boxed(&["echo", "hello"]);
    command.env_remove("DOCKER_HOST").env("PATH", dock.path("outside"));
    assert_eq!(command.run().ok(), "hello");
    assert_eq!(dock.read("home/calls"), "run\n");
}

#[test]
fn explain_needs_no_engine_and_shows_no_value() {
    let scene = scene!(Who::User);
    let mut explain =
        scene.sbx(&["explain", "--format", "docker", "--image", "x", "-e", "A=dummy"]);
    let text = explain.env("PATH", scene.path("outside")).run().ok();
    assert!(text.starts_with("docker run\n--rm\n") && text.contains("\nx\n"), "{text}");
    assert!(text.contains("\n--network none\n") && !text.contains("dummy"), "{text}");
}
