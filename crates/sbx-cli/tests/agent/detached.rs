//! `sbx exec --detach`, and its logs.

use sbx_testkit::wait_until;

use crate::rig::{NAME, Rig, everywhere};

#[test]
fn a_detached_command_is_listed_and_logged() {
    everywhere(|rig| {
        rig.start(&[]);
        let script = "echo out; echo err >&2; until test -e go; do sleep .02; done; exit 4";
        assert_eq!(rig.call(&["exec", "--detach", NAME, "-c", script]).ok(), "1");
        wait_until("it has written", || rig.call(&["logs", NAME]).ok() == "out\nerr");
        assert!(rig.call(&["ps"]).ok().contains("[1] running: echo out"));
        let started = rig.call(&["ps", "--json"]).json()["instances"][0]["started"].take();
        assert!(humantime::parse_rfc3339(started.as_str().unwrap()).is_ok(), "{started}");
        rig.exec("touch go").ok();
        wait_until("it has ended", || rig.instances()[0]["detached"][0]["exit_code"] == 4);
        assert_eq!(
            rig.call(&["logs", "--json", NAME, "1"]).json()["detached"][0]["output"],
            "out\nerr\n"
        );
    });
}

#[test]
fn a_log_keeps_only_its_end() {
    let rig = Rig::new();
    rig.start(&[]);
    assert_eq!(rig.call(&["exec", "--detach", "--json", NAME, "seq", "900000"]).json()["id"], 1);
    wait_until("it has ended", || rig.instances()[0]["detached"][0]["running"] == false);
    wait_until("all is logged", || rig.call(&["logs", NAME]).ok().ends_with("\n900000"));
    assert!((400 << 10..=1 << 20).contains(&rig.call(&["logs", NAME]).ok().len()));
}

#[test]
fn a_detached_command_fails_at_once_or_times_out() {
    let rig = Rig::new();
    rig.call(&["exec", "--detach", NAME, "true"]).refuses(&["no instance"]);
    rig.start(&[]);
    assert_eq!(
        rig.call(&["exec", "--detach", "--json", NAME, "absent"]).exits(127).json()["status"],
        "error"
    );
    rig.call(&["logs", NAME, "1"]).refuses(&["no detached command 1"]);
    rig.call(&["exec", "--detach", "--timeout", "50ms", NAME, "sleep", "100"]).ok();
    wait_until("it has timed out", || rig.instances()[0]["detached"][0]["exit_code"] == 124);
}
