//! Init begins while the run is still being planned. strace shows the order, and forces the rare
//! ones. Only the planner looks at [`PLANNED`].

use std::process::Command;

use sbx_testkit::{
    Background, Run, Scene, Who, has_programs, marker, processes_with, scene, wait_until,
};

const PLANNED: &str = "/etc/alternatives";

/// `sbx run` under strace, which writes to the file `trace` in the project.
fn traced(scene: &Scene, options: &[&str]) -> Command {
    let mut strace = scene.command("strace");
    strace.args(["-o", "trace"]).args(options).arg(scene.sbx_path()).arg("run");
    strace
}

#[test]
fn the_init_that_began_before_the_plan_is_the_only_one() {
    const FLAGS: [&[&str]; 5] = [
        &[],
        &["--net", "host"],
        &["--allow-nested"],
        &["--allow-host", "example.test"],
        &["--read-only", "--max-file-size", "1g"],
    ];
    for &who in Who::all().iter().filter(|_| has_programs(&["strace"])) {
        let scene = scene!(who);
        scene.init_git();
        scene.file("home/.npm/entry", "");
        for (engine, flags) in
            ["native", "landlock"].map(|it| FLAGS.map(|flags| (it, flags))).concat()
        {
            if engine == "landlock" && flags == ["--allow-nested"] {
                continue;
            }
            let mut sbx = traced(&scene, &["-e", "trace=%process,%file"]);
            sbx.args(["--engine", engine]).args(flags).arg("true").run().ok();
            let trace = scene.read("home/project/trace");
            let count_forks = |part: &str| {
                let is_fork = |line: &&str| line.starts_with("clone") || line.contains("fork(");
                part.lines().filter(is_fork).filter(|line| !line.contains("CLONE_THREAD")).count()
            };
            let (before, after) = trace.split_once(PLANNED).unwrap();
            assert_eq!([before, after].map(count_forks), [1, 0], "{engine} {flags:?}: {trace}");
        }
    }
}

/// An automounter makes such a mount when planning first looks at a path.
#[test]
fn a_mount_that_appears_during_planning_is_shared_and_a_later_one_is_not() {
    const SCRIPT: &str = r#"
        await() { for _ in $(seq 6000); do eval "$1" && return; sleep 0.01; done; exit 1; }
        place() { mount -t tmpfs none $1; touch $1/file; }
        mount --make-rshared /; mkdir early late
        strace -D -o trace -P "$1" -e inject=%file:signal=STOP:when=1 "$0" run \
            --engine native -c 'touch started; until [ -e go ]; do sleep 0.01; done; echo */file' &
        sbx=$!; trap 'kill -KILL $sbx 2>/dev/null || true' EXIT
        await 'grep -qs "stopped by SIGSTOP" trace'
        await 'pgrep -P $sbx -x sbx-init >/dev/null'
        place early; kill -CONT $sbx
        await 'test -e started'
        place late; touch go; wait $sbx"#;
    if has_programs(&["strace", "unshare", "pgrep"]) {
        let scene = scene!(Who::User);
        let mut host = scene.command("unshare");
        host.args(["-Urm", "bash", "-ec", SCRIPT]).arg(scene.sbx_path()).arg(PLANNED);
        assert_eq!(host.run().ok(), "early/file");
    }
}

#[test]
fn a_kernel_without_the_new_mount_calls_falls_to_bubblewrap() {
    if has_programs(&["strace", "bwrap"]) {
        let scene = scene!(Who::User);
        for call in ["open_tree", "move_mount", "mount_setattr"] {
            let missing = format!("--inject={call}:error=ENOSYS");
            let ran = traced(&scene, &["-f", &missing]).args(["--json", "true"]).run();
            assert_eq!(ran.json()["engine"], "bwrap", "{ran:#?}");
            ran.ok();
        }
    }
}

#[test]
fn a_kill_while_a_guard_is_being_put_back_ends_the_sandbox() {
    for &who in Who::all().iter().filter(|_| has_programs(&["strace"])) {
        let (scene, marker) = (scene!(who), marker());
        scene.file("home/project/.env", "dummy");
        // After the setup and the command, the third message is to the process that restores guards.
        let mut sbx = traced(&scene, &["-e", "inject=sendmsg:error=EIO:signal=KILL:when=3"]);
        let script = format!("touch started; sleep {marker}");
        let mut running =
            Background::start(sbx.args(["--engine", "native", "--hide", ".env", "-c", &script]));
        wait_until("the command has started", || scene.project().join("started").exists());
        scene.host("echo dummy > saved; mv saved .env").ok();
        let is_killed = |status: std::process::ExitStatus| status.code().is_none();
        wait_until("sbx is killed", || running.child().try_wait().unwrap().is_some_and(is_killed));
        wait_until("no process is left", || processes_with(&marker).is_empty());
    }
}
