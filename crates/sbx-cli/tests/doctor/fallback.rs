//! What the doctor says and what `auto` does where namespaces are restricted.

use sbx_testkit::{Scene, Who};
use serde_json::Value;

use crate::hosts::{
    MASKED_PROC, NO_CONTAINER, NO_USER_NAMESPACES, assert_unusable, engine, host, plain, restricted,
};

const DOCTOR: &str = "$BIN doctor --json";

const BROKEN_BWRAP: &str = r#"#!/bin/sh
test "$1" = --version && exec echo bubblewrap 0.9.0
echo "bwrap: setting up uid map: Permission denied" >&2; exit 1"#;

const NO_BWRAP: &str = "mount --bind /dev/null \"$(command -v bwrap)\"";

/// Checks that the doctor and a run agree on landlock, and gives the doctor's report.
#[track_caller]
fn falls_to_landlock(scene: &Scene, restrict: &str, cause: &str) -> Value {
    let report = restricted(scene, restrict, DOCTOR).exits(0).json();
    assert_eq!(report["auto"], "landlock");
    assert_unusable(&report, "native", "message", cause);

    scene.file("outside/secret", "dummy");
    let script = "$BIN run -c 'cat ../../outside/secret 2>/dev/null || echo confined'";
    let ran = restricted(scene, restrict, script).says("using the landlock engine").says(cause);
    assert_eq!(ran.stderr.lines().count(), 1, "{ran:#?}");
    // The notice names exactly the guarantees that have a gap.
    let explain = "$BIN explain --json --engine landlock";
    for (name, rating) in
        restricted(scene, restrict, explain).json()["enforcement"].as_object().unwrap()
    {
        assert_eq!(ran.stderr.contains(name), rating["level"] != "enforced", "{name}: {ran:#?}");
    }
    assert_eq!(ran.ok(), "confined");

    assert_eq!(restricted(scene, restrict, "$BIN run --engine landlock true").exits(0).stderr, "");
    restricted(scene, restrict, "$BIN run --engine native true").refuses(&["native", cause]);
    restricted(scene, restrict, "$BIN run --engine bwrap true").refuses(&["bwrap"]);
    report
}

#[test]
fn user_namespaces_are_switched_off() {
    for scene in Who::all().iter().filter_map(|&who| host(who)) {
        let report = falls_to_landlock(&scene, NO_USER_NAMESPACES, "max_user_namespaces is 0");
        assert_eq!(report["host"]["linux"]["namespaces"]["user"], "disabled");
        for name in ["native", "bwrap", "userns"] {
            assert_unusable(&report, name, "hint", "sysctl -w user.max_user_namespaces=");
            assert_unusable(&report, name, "details", "/etc/sysctl.d/");
        }
        let text = restricted(&scene, NO_USER_NAMESPACES, "$BIN doctor").ok();
        assert!(text.contains("\necho user.max_user_namespaces="), "{text}");
    }
}

#[test]
fn proc_is_masked() {
    for scene in Who::all().iter().filter_map(|&who| host(who)) {
        let report = falls_to_landlock(&scene, MASKED_PROC, "/proc are masked");
        assert_unusable(&report, "bwrap", "message", "/proc are masked");
        assert!(report["host"]["linux"]["masked_proc_paths"].to_string().contains("/proc/uptime"));
    }
}

#[test]
fn bwrap_answers_but_cannot_start() {
    let Some(scene) = host(Who::User) else { return };
    scene.script("outside/bin/bwrap", BROKEN_BWRAP);
    let report = plain(&scene, DOCTOR).exits(0).json();
    assert_eq!(report["auto"], "native");
    assert_unusable(&report, "bwrap", "details", "uid map: Permission denied");
    falls_to_landlock(&scene, NO_USER_NAMESPACES, "max_user_namespaces");
}

#[test]
fn bwrap_is_missing() {
    let Some(scene) = host(Who::User) else { return };
    let restrict = format!("{NO_BWRAP}; {NO_USER_NAMESPACES}");
    let report = falls_to_landlock(&scene, &restrict, "max_user_namespaces");
    assert_unusable(&report, "bwrap", "hint", "install the bubblewrap package");
    assert_eq!(report["host"]["linux"]["bwrap"], Value::Null);
}

#[test]
fn the_container_engine_needs_a_container() {
    let Some(scene) = host(Who::User) else { return };
    let run = "$BIN run --engine container true";
    restricted(&scene, NO_CONTAINER, run).refuses(&["no container"]);
    assert_unusable(
        &restricted(&scene, NO_CONTAINER, DOCTOR).json(),
        "container",
        "message",
        "no container",
    );

    let script = format!("export container=podman; {run}; {DOCTOR}");
    let report = restricted(&scene, NO_CONTAINER, &script).exits(0).json();
    assert_eq!(report["host"]["container"]["kind"], "podman");
    assert_eq!(engine(&report, "container")["usable"], true);
}

/// Takes the number of a system call and an errno for it, and runs its other arguments so.
const WITHOUT_CALL: &str = r#"
import ctypes, os, struct, sys
LOAD, JUMP_IF_EQUAL, RETURN, ERRNO, ALLOW = 0x20, 0x15, 6, 0x50000, 0x7FFF0000
call, errno = map(int, sys.argv[1:3])
steps = [(LOAD, 0, 0, 0), (JUMP_IF_EQUAL, 0, 1, call), (RETURN, 0, 0, ERRNO | errno), (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, NO_NEW_PRIVS, SECCOMP = ctypes.CDLL(None).prctl, 38, 22
assert prctl(NO_NEW_PRIVS, *map(ctypes.c_ulong, [1, 0, 0, 0])) == 0
assert prctl(SECCOMP, ctypes.c_ulong(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[3], sys.argv[3:])"#;

#[test]
fn a_call_that_only_native_needs_does_not_rule_bwrap_out() {
    let has_programs = |_: &Scene| sbx_testkit::has_programs(&["python3", "bwrap"]);
    let Some(scene) = host(Who::User).filter(has_programs) else { return };
    scene.file("home/project/without.py", WITHOUT_CALL);
    let move_mount = 429;
    let script = format!("python3 without.py {move_mount} 1 $BIN run --json true");
    assert_eq!(restricted(&scene, ":", &script).json()["engine"], "bwrap");
}

#[test]
fn guards_are_read_only_without_the_call_of_linux_5_12() {
    const INSIDE: &str = "chmod u+r /dev/null && echo changed; echo > ready; read < go
        until ! touch .envrc && ! cat .env; do sleep 0.01; done >/dev/null; cat .envrc";
    let has_python = |_: &Scene| sbx_testkit::has_programs(&["python3"]);
    for scene in Who::all().iter().filter_map(|&who| host(who)).filter(has_python) {
        scene.file("home/project/without.py", WITHOUT_CALL);
        let (mount_setattr, absent) = (442, 38);
        let script = format!(
            "touch .env .envrc; mkfifo ready go
            {{ read < ready; for name in .env .envrc; do echo new > draft; mv draft $name; done; echo > go; }} >&- 2>&- &
            trap 'kill $! 2>&- || :' EXIT
            python3 without.py {mount_setattr} {absent} $BIN run --json --timeout 1m --hide .env --protect .envrc -c '{INSIDE}'"
        );
        let result = plain(&scene, &script).exits(0).json();
        assert_eq!([&result["engine"], &result["stdout"]], ["bwrap", "new\n"]);
    }
}

#[test]
fn with_no_engine_left_it_fails_unless_a_container_is_the_boundary() {
    let has_python = |_: &Scene| sbx_testkit::has_programs(&["python3"]);
    let Some(scene) = host(Who::User).filter(has_python) else { return };
    scene.file("home/project/without.py", WITHOUT_CALL);
    let restrict = format!("{NO_CONTAINER}\n{NO_USER_NAMESPACES}");
    let sbx = |env: &str, args: &str| {
        // No Landlock, as under an old Docker profile.
        restricted(&scene, &restrict, &format!("{env} python3 without.py 444 38 $BIN {args}"))
    };
    let report = sbx("", "doctor --json").exits(1).json();
    assert_eq!(report["auto"], Value::Null);
    assert_unusable(&report, "landlock", "message", "no Landlock");
    sbx("", "run true").refuses(&["[native]", "[bwrap]", "[landlock]"]);

    assert_eq!(sbx("container=podman", "doctor --json").exits(0).json()["auto"], "container");
    let ran = sbx("container=podman", "run true").exits(0).says("using the container engine");
    assert_eq!(ran.stderr.lines().count(), 1);
}
