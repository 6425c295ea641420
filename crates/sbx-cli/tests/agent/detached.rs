//! `sbx exec --detach`, its logs, and `sbx kill`.

use sbx_testkit::{Background, wait_until};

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

#[test]
fn kill_ends_one_commands_tree_or_signals_it() {
    everywhere(|rig| {
        rig.start(&[]);
        for script in [
            "trap '' TERM; setsid sleep 601 & touch one; wait",
            "trap 'echo caught; exit 7' USR1; touch two; while :; do sleep .02; done",
        ] {
            rig.call(&["exec", "--detach", NAME, "-c", script]).ok();
        }
        wait_until("both run", || rig.has("one") && rig.has("two"));
        assert_eq!(rig.call(&["kill", NAME, "1", "--json"]).exits(0).json()["exit_code"], 137);
        rig.exec("pgrep -fx 'sleep 601'").exits(1);
        rig.call(&["kill", NAME, "1"]).refuses(&["has ended"]);
        rig.call(&["kill", NAME, "3"]).refuses(&["no detached command 3"]);
        rig.call(&["kill", NAME, "2", "--signal", "loud"]).refuses(&["TERM"]);
        rig.call(&["kill", NAME, "2", "--signal", "usr1"]).ok();
        assert!(rig.call(&["logs", "--follow", NAME, "2"]).ok().ends_with("caught"));
        assert_eq!(rig.instances()[0]["detached"][1]["exit_code"], 7);
    });
}

#[test]
fn a_followed_log_is_whole_although_only_its_end_is_kept() {
    let rig = Rig::new();
    rig.start(&[]);
    // Each part is written once the one before has been read.
    let script = "for n in 1 2 3 4 5; do seq ${n}00000 ${n}49999; until grep -q ${n}49999 seen; do sleep .02; done; done";
    let seen = std::fs::File::create(rig.file("home/project/seen", "")).unwrap();
    rig.call(&["exec", "--detach", NAME, "-c", script]).ok();
    assert!(rig.sbx(&["logs", "-f", NAME]).stdout(seen).status().unwrap().success());
    rig.host("for n in 1 2 3 4 5; do seq ${n}00000 ${n}49999; done | cmp - seen").ok();

    rig.call(&["exec", "--detach", NAME, "-c", "echo up; exec sleep 600"]).ok();
    let mut following = rig.command("sh");
    following
        .args(["-c", "exec \"$0\" logs -f box 2 >seen"])
        .arg(rig.sbx_path())
        .env("SBX_HOME", rig.state());
    let following = Background::start(&mut following);
    wait_until("it follows", || rig.read("home/project/seen") == "up\n");
    rig.call(&["stop", NAME]).ok();
    following.finish().ok();
}
