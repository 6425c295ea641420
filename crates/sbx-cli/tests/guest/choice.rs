//! Which engine runs, and what sbx says about it.

use sbx_testkit::Run;

use crate::{engines, landlock_abi, own_scene, run};

#[test]
#[ignore = "needs a guest"]
fn auto_takes_the_strongest_engine_or_refuses_and_doctor_agrees() {
    let (scene, engines) = (own_scene(), engines());
    let report = scene.sbx(&["doctor", "--json"]).run().json();
    assert_eq!(
        report["host"]["linux"]["landlock_abi"].as_u64().unwrap_or(0),
        u64::from(landlock_abi())
    );
    assert_eq!(report["auto"].as_str(), engines.first().map(String::as_str), "{report:#}");
    let ran = run(&scene, "auto", &["--json", "true"]);
    let Some(first) = engines.first() else {
        ran.exits(125).says("unprivileged_userns_clone");
        return;
    };
    assert_eq!(ran.json()["engine"], **first);
    assert_eq!(ran.stderr.lines().count(), usize::from(first == "landlock"), "{ran:#?}");
}

#[test]
#[ignore = "needs a guest"]
fn strict_runs_where_there_are_mounts_and_is_refused_elsewhere() {
    let scene = own_scene();
    for engine in engines() {
        let ran = run(&scene, &engine, &["--strict", "true"]);
        let said = ran.exits(if engine == "landlock" { 125 } else { 0 }).stderr;
        // A rating that dropped would turn its conformance tests off unseen.
        let lacks = |guarantee: &str| said.contains(&format!("--waive {guarantee}"));
        assert!(!["host_sockets", "environment", "syscalls"].into_iter().any(lacks), "{said}");
        assert_eq!(lacks("cleanup"), engine == "landlock" && landlock_abi() < 6, "{said}");
    }
}
