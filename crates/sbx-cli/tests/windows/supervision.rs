//! Ending a command's whole tree, and holding each limit to its rating.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use sbx_exec::{Engine, Policy, Sandbox, Status, Stdio};
use sbx_policy::Guarantee;
use serde_json::Value;

use crate::scene::{ON_HOST, Scene, assert_refused, wait_until};

crate::cases![
    an_orphan_ends_with_the_command,
    a_timeout_ends_the_tree_and_keeps_the_output,
    killing_sbx_ends_the_tree,
    a_library_can_read_and_kill_a_child,
    memory_is_limited,
    processes_are_limited,
    cpus_are_limited,
];

/// The orphan holds a lock for as long as it lives.
fn orphan_is_gone(scene: &Scene) -> bool {
    File::open(scene.in_project("lock")).unwrap().try_lock().is_ok()
}

fn an_orphan_ends_with_the_command() {
    for engine in ON_HOST {
        let scene = Scene::new();
        let result = scene.result(&[engine, "actor", "orphan", "leave"]);
        assert_eq!(result["stdout"], "started\n", "{result}");
        wait_until("the orphan has gone", || orphan_is_gone(&scene));
    }
}

fn a_timeout_ends_the_tree_and_keeps_the_output() {
    for engine in ON_HOST {
        // On a busy machine, a short timeout may come before the tree is up.
        let has_started = ["--timeout=1s", "--timeout=5s", "--timeout=30s"].iter().any(|timeout| {
            let scene = Scene::new();
            let result = scene.result(&[engine, timeout, "actor", "orphan", "stay"]);
            assert!(result["status"] == "timed_out" && result["exit_code"] == 124, "{result}");
            let has_started = result["stdout"] == "started\n";
            wait_until("the orphan has gone", || !has_started || orphan_is_gone(&scene));
            has_started
        });
        assert!(has_started);
    }
}

fn killing_sbx_ends_the_tree() {
    for engine in ON_HOST {
        let scene = Scene::new();
        let mut sbx = scene.run(&["--json", engine, "actor", "orphan", "stay"]).spawn().unwrap();
        wait_until("the orphan runs", || scene.in_project("held").exists());
        assert!(!orphan_is_gone(&scene));
        sbx.kill().unwrap();
        sbx.wait().unwrap();
        wait_until("the orphan has gone", || orphan_is_gone(&scene));
    }
}

fn a_library_can_read_and_kill_a_child() {
    let scene = Scene::new();
    let policy = Policy::builder(scene.in_project("")).engine(Engine::JobObject).toolchains(false);
    let mut actor =
        Sandbox::new(policy.build().unwrap()).unwrap().command(scene.path(r"bin\actor"));
    actor.args(["orphan", "stay"]).timeout(Duration::from_secs(100)).stdout(Stdio::piped());
    let mut child = actor.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "started");
    child.kill();
    let outcome = child.wait().unwrap();
    assert_eq!(outcome.status(), Status::Signaled(9));
    assert!(outcome.enforcement().get(Guarantee::Timeout).is_some() && lines.next().is_none());
    wait_until("the orphan has gone", || orphan_is_gone(&scene));
}

/// The result of `role` under a limit, unless the limit is rated `none`. Then it must be refused.
fn under_limit(name: &str, value: &str, role: &str) -> Option<Value> {
    let (scene, limit) = (Scene::new(), format!("--{name}={value}"));
    let waived = scene.result(&[ON_HOST[0], &limit, "--waive", name, "actor", "exit", "0"]);
    assert_eq!(waived["exit_code"], 0, "{waived}");
    let result = scene.result(&[ON_HOST[0], &limit, "actor", role]);
    if waived["enforcement"][name]["level"] != "none" {
        return Some(result);
    }
    assert_refused(&result, "unenforceable", &["Wine", name]);
    let test = std::thread::current();
    let line = format!("SKIPPED {}: needs Windows itself\n", test.name().unwrap());
    assert!(std::env::var_os("SBX_TEST_NO_SKIP").is_none(), "{line}");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    None
}

fn memory_is_limited() {
    let Some(result) = under_limit("memory", "128m", "allocate") else { return };
    assert_eq!(result["status"], "out_of_memory", "{result}");
    assert_eq!(under_limit("memory", "1g", "allocate").unwrap()["exit_code"], 0);
}

fn processes_are_limited() {
    let Some(result) = under_limit("pids", "1", "spawn") else { return };
    assert_eq!(result["exit_code"], 1, "{result}");
    assert_eq!(under_limit("pids", "4", "spawn").unwrap()["exit_code"], 0);
}

fn cpus_are_limited() {
    let Some(result) = under_limit("cpus", "0.2", "burn") else { return };
    let share =
        result["usage"]["cpu_ms"].as_f64().unwrap() / result["duration_ms"].as_f64().unwrap();
    assert!(share < 0.6, "{result}");
}
