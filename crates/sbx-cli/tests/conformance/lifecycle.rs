//! Signals, timeouts, exit statuses, and leaving no process behind.

use std::time::Duration;

use sbx_testkit::{Background, Run, marker, processes_with, wait_until};
use serde_json::json;

use crate::case::Need::{Distinct, Enforced, HostTools, Kept, OneShot};
use crate::case::conform;

/// Starts a sleeper that has left its parent, its group and its session.
fn daemon(marker: &str) -> String {
    let detach = if cfg!(target_os = "linux") { "setsid" } else { "" };
    format!(
        "({detach} sh -c 'trap \"\" TERM; touch up; exec sleep {marker}' >/dev/null 2>&1 &); until [ -e up ]; do sleep 0.01; done; rm up"
    )
}

#[test]
fn a_signal_to_sbx_reaches_the_commands_trap() {
    // Under nohup sbx would inherit an ignored SIGHUP and keep it so. A handler is not inherited.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, Default::default()).unwrap();
    conform(&[], |case| {
        for name in ["TERM", "INT", "HUP"] {
            // Builtins only: a SIGINT just as bash begins to wait for a child can hang it for good.
            let script =
                format!("trap 'echo caught; exit 7' {name}; : > started; while :; do :; done");
            let mut running = case.start(case.line(&[]), &script);
            running.signal(&format!("SIG{name}"));
            assert_eq!(running.finish().exits(7).stdout, "caught\n");
        }
        let mut running = case.start(case.line(&[]), "touch started; sleep 120; true");
        running.signal("SIGTERM");
        running.finish().exits(143);
    });
}

#[test]
fn a_tree_that_ignores_the_signal_is_killed_after_the_grace_period() {
    conform(&[Enforced("cleanup"), Distinct], |case| {
        let marker = marker();
        let mut running = case.start(
            case.line(&[]),
            &format!("trap '' TERM; {}; touch started; sleep {marker}", daemon(&marker)),
        );
        running.signal("SIGTERM");
        running.finish().exits(137);
        assert_eq!(processes_with(&marker), [0; 0]);
    });
}

#[test]
fn a_timeout_runs_the_trap_keeps_the_output_and_never_exits_zero() {
    conform(&[Kept("cleanup")], |case| {
        let script = "trap 'echo caught; exit 0' TERM; echo before; while :; do sleep 0.05; done";
        // On a slow machine the first timeout may come before the trap is set.
        let results = ["300ms", "5s", "25s"].into_iter().map(|time| {
            case.line(&[]).args(["--json", "--timeout", time, "-c", script]).run().exits(124).json()
        });
        let result = results
            .into_iter()
            .find(|result| result["stdout"] == "before\ncaught\n")
            .expect("the trap runs");
        assert_eq!(result["status"], "timed_out");
    });
}

#[test]
fn children_are_killed_when_the_command_exits() {
    conform(&[Kept("cleanup"), OneShot], |case| {
        let marker = marker();
        assert_eq!(
            case.run(&[], &format!("{}; sleep {marker} & echo done", daemon(&marker))).ok(),
            "done"
        );
        assert_eq!(processes_with(&marker), [0; 0]);
    });
}

#[test]
fn nothing_survives_a_killed_sbx() {
    conform(&[Kept("cleanup")], |case| {
        let marker = marker();
        let mut running = case
            .start(case.line(&[]), &format!("{}; touch started; sleep {marker}", daemon(&marker)));
        assert_ne!(processes_with(&marker), [0; 0]);
        running.signal("SIGKILL");
        wait_until("the tree has gone", || processes_with(&marker).is_empty());
        wait_until("the private folder has gone, unless its instance lives on", || {
            case.subject.is_instance || case.host("ls -A $TMPDIR").ok().is_empty()
        });
    });
}

#[test]
fn nothing_survives_an_sbx_that_is_killed_while_it_starts() {
    conform(&[Kept("cleanup"), OneShot, HostTools], |case| {
        // Whatever sbx starts on the host, a half-built bwrap included, inherits this directory.
        let (marker, dir) = (marker(), case.dir("home/project/start"));
        for step in 0..60 {
            let mut running =
                Background::start(case.line_in(&dir, &[]).args(["--", "sleep", &marker]));
            std::thread::sleep(Duration::from_micros(step * 300));
            running.signal("SIGKILL");
        }
        let stands_there = |entry: std::fs::DirEntry| {
            entry.path().join("cwd").read_link().is_ok_and(|cwd| cwd == dir)
        };
        wait_until("every process has gone", || {
            processes_with(&marker).is_empty()
                && !std::fs::read_dir("/proc").into_iter().flatten().flatten().any(stands_there)
        });
    });
}

#[test]
fn a_run_that_is_short_of_descriptors_leaves_no_folder() {
    conform(&[Kept("cleanup"), OneShot, HostTools], |case| {
        for limit in 7..16 {
            case.host_shell(&[], &format!("ulimit -n {limit}; sandbox true")).run();
            assert_eq!(case.host("ls -A $TMPDIR").ok(), "", "{limit}");
        }
    });
}

#[test]
fn five_ways_to_end_give_five_results() {
    conform(&[OneShot, HostTools], |case| {
        case.file("home/project/data", "not a program");
        let ends = [
            (&["-c", "exit 137"][..], json!(["exited", 137, null, null])),
            (&["-c", "kill -KILL $$"], json!(["signaled", 137, 9, null])),
            (&["-c", "exit 125"], json!(["exited", 125, null, null])),
            (&["no-such-program"], json!(["error", 127, null, "not_found"])),
            (&["./data"], json!(["error", 126, null, "not_executable"])),
            (
                &["--bind", "/no/such/source:/x", "true"],
                json!(["error", 125, null, "missing_path"]),
            ),
        ];
        for (args, expected) in ends {
            let ran = case.line(&["--json"]).args(args).run();
            let result = ran.json();
            assert_eq!(
                json!([
                    result["status"],
                    result["exit_code"],
                    result["signal"],
                    result["error"]["kind"]
                ]),
                expected
            );
            assert_eq!(result["exit_code"], ran.code);
        }
    });
}
