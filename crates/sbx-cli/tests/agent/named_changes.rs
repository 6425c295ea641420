//! Several agents in one project, each with held changes of its own.

use crate::rig::{NAME, Rig, everywhere};

#[test]
fn named_changes_are_seen_applied_and_dropped_apart() {
    everywhere(|rig| {
        rig.file("home/project/shared", "0\n");
        let of = |name: &str, args: &[&str]| {
            rig.call(&[&args[..1], &["--changes", name], &args[1..]].concat())
        };
        rig.start(&["--changes", "b"]);
        assert_eq!(rig.instances()[0]["changes"], "b");
        of("a", &["run", "-c", "echo a | tee shared a"]).ok();
        rig.cow("echo unnamed >unnamed").ok();
        let result = rig.call(&["exec", "--json", NAME, "-c", "ls; echo b >shared"]).json();
        assert_eq!([&result["stdout"], &result["changes"][0]["path"]], ["shared\n", "shared"]);
        assert_eq!(rig.call(&["diff", "--projects"]).ok().matches(" (--changes ").count(), 2);
        for command in ["diff", "apply", "discard"] {
            of("typo", &[command]).exits(0).says("no run has used --changes typo");
        }

        let applied = of("a", &["apply", "--json"]).exits(0).json();
        assert_eq!(applied["applied"].as_array().unwrap().len(), 2);
        rig.call(&["stop", NAME]).ok();
        of("b", &["apply"]).refuses(&["shared"]);
        assert!(rig.sbx(&["discard"]).env("SBX_CHANGES", "b").status().unwrap().success());
        let dropped = of("b", &["diff"]).exits(0);
        assert_eq!(dropped.stdout + &dropped.stderr, "");
        assert_eq!(
            (rig.read("home/project/shared"), &rig.changes()[0]["path"]),
            ("a\n".into(), &"unnamed".into())
        );
    });
}

#[test]
fn a_workspaces_changes_are_discarded_whatever_name_the_current_project_sets() {
    let rig = Rig::new();
    rig.call(&["config", "set", "changes", "mine"]).ok();
    let script = "sbx() { $SBX_TEST_BIN \"$@\"; }; sbx workspace create w
        sbx run -w w --no-config -- touch .envrc; sbx diff -w w --no-config | grep -c envrc >/dev/null
        sbx discard -w w; sbx diff -w w --no-config";
    assert_eq!(rig.host(script).ok(), "");
}
