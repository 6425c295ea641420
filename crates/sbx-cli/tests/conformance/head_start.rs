//! Init begins while the run is still being planned. strace shows the order, and forces the rare
//! ones. Planning starts by asking for Landlock's version.

use std::process::Command;

use sbx_testkit::{Run, Scene, Who, has_programs, scene};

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
        &["--read-only", "--timeout", "1m"],
    ];
    for &who in Who::all().iter().filter(|_| has_programs(&["strace"])) {
        let scene = scene!(who);
        scene.init_git();
        scene.file("home/.npm/entry", "");
        let plain = ["native", "landlock"].map(|it| FLAGS.map(|flags| (it, flags))).concat();
        for (engine, flags) in plain.into_iter().chain([("native", &["--cow"][..])]) {
            let mut sbx = traced(&scene, &["-e", "trace=%process,landlock_create_ruleset"]);
            sbx.args(["--engine", engine]).args(flags).arg("true").run().ok();
            let trace = scene.read("home/project/trace");
            let count_forks = |part: &str| {
                let is_fork = |line: &&str| line.starts_with("clone") || line.contains("fork(");
                part.lines().filter(is_fork).filter(|line| !line.contains("CLONE_THREAD")).count()
            };
            let (before, after) = trace.split_once("landlock_create_ruleset").unwrap();
            assert_eq!([before, after].map(count_forks), [1, 0], "{engine} {flags:?}: {trace}");
        }
    }
}

/// The stage is slow to mount the layer, so init has long had a mount namespace of its own.
#[test]
fn a_layer_reaches_an_init_that_began_before_it() {
    if has_programs(&["strace"]) {
        let scene = scene!(Who::User);
        let slowed = ["-f", "--inject=landlock_create_ruleset:delay_exit=300ms:when=1"];
        traced(&scene, &slowed).args(["--cow", "--engine", "native", "touch", "held"]).run().ok();
        assert!(!scene.path("home/project/held").exists());
        assert_eq!(scene.sbx(&["diff", "--json"]).run().json()["changes"][0]["path"], "held");
    }
}

/// An automounter makes such a mount when planning first looks at a path.
#[test]
fn a_mount_that_appears_during_planning_is_shared_and_a_later_one_is_not() {
    const SCRIPT: &str = r#"
        await() { for _ in $(seq 6000); do eval "$1" && return; sleep 0.01; done; exit 1; }
        place() { mount -t tmpfs none $1; touch $1/file; }
        mount --make-rshared /; mkdir early late
        strace -D -o trace -e inject=landlock_create_ruleset:signal=STOP:when=1 "$0" run \
            --engine native -c 'touch started; until [ -e go ]; do sleep 0.01; done; echo */file' &
        sbx=$!; trap 'kill -KILL $sbx 2>/dev/null || true' EXIT
        await 'grep -qs "stopped by SIGSTOP" trace'
        await 'grep -qs " /proc/sys tmpfs" /proc/$(pgrep -P $sbx -x sbx-init)/mounts'
        place early; kill -CONT $sbx
        await 'test -e started'
        place late; touch go; wait $sbx"#;
    if has_programs(&["strace", "unshare", "pgrep"]) {
        let scene = scene!(Who::User);
        let mut host = scene.command("unshare");
        host.args(["-Urm", "bash", "-ec", SCRIPT]).arg(scene.sbx_path());
        assert_eq!(host.run().ok(), "early/file");
    }
}

#[test]
fn the_command_gets_all_of_the_callers_cores() {
    const PROBE: &str = "grep Cpus_allowed_list /proc/self/status";
    // Init looks at its cores while the owner has narrowed them, and its second thread ends first.
    const SLOWED: [&str; 4] = [
        "-f",
        "--inject=setsid:delay_exit=50ms",
        "--inject=sched_setaffinity:delay_exit=200ms:when=1",
        "--inject=sethostname:delay_exit=1s",
    ];
    if has_programs(&["strace"]) {
        let scene = scene!(Who::User);
        for flag in ["--engine=native", "--engine=landlock", "--cow"] {
            let ran = traced(&scene, &SLOWED).args([flag, "-c", PROBE]).run();
            assert_eq!(ran.ok(), scene.host(PROBE).ok(), "{flag}");
        }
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
