//! Signals, timeouts, and what is left afterwards.

use std::time::Duration;

use sbx_testkit::{Background, Who, marker, processes_with, wait_until};

#[test]
fn a_signal_reaches_the_commands_trap() {
    let dock = dock!(Who::User);
    let script = "trap 'echo trapped; exit 7' TERM; touch up; sleep 100";
    let mut run = Background::start(&mut dock.boxed(&["-c", script]));
    dock.wait_for("up");
    run.signal("SIGTERM");
    assert_eq!(run.finish().exits(7).stdout, "trapped\n");
    assert!(!dock.has_leftovers());
}

#[test]
fn a_timeout_ends_a_command_that_ignores_it() {
    let (dock, marker) = (dock!(Who::User), marker());
    let script = format!("trap '' TERM; setsid sleep {marker} & sleep {marker}");
    assert_eq!(
        dock.sh(&["--json", "--timeout", "2s"], &script).exits(124).json()["status"],
        "timed_out"
    );
    assert!(processes_with(&marker).is_empty() && !dock.has_leftovers());
}

#[test]
fn a_reader_that_leaves_ends_the_container() {
    let dock = dock!(Who::User);
    let mut run = Background::start(&mut dock.boxed(&["yes"]));
    drop(run.child().stdout.take());
    assert_ne!(run.finish().code, 0);
    assert!(!dock.has_leftovers());
}

#[test]
fn nothing_is_left_when_sbx_is_killed_at_any_moment() {
    let (dock, marker) = (dock!(Who::User), marker());
    let script = format!("touch up; sleep {marker}");
    let mut run = Background::start(&mut dock.boxed(&["-c", &script]));
    dock.wait_for("up");
    assert!(dock.has_leftovers());
    run.signal("SIGKILL");
    for millis in [2, 10, 20, 30, 45, 60, 80, 110, 150, 250] {
        let run = Background::start(&mut dock.boxed(&["-c", &script]));
        std::thread::sleep(Duration::from_millis(millis));
        drop(run);
    }
    wait_until("all is gone", || processes_with(&marker).is_empty() && !dock.has_leftovers());
}
