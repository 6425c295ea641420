//! `--cow`, and `diff`, `apply` and `discard`.

use std::process::Stdio;

use sbx_testkit::{Background, Run, wait_until};
use serde_json::json;

use crate::rig::{NAME, Rig, everywhere};

#[test]
fn changes_are_held_shown_and_applied() {
    everywhere(|rig| {
        rig.init_git();
        rig.host("mkdir src; echo old >src/gone; git add -A; git commit -qm more; cp -a . ../copy")
            .ok();
        rig.cow("echo more >>README; rm src/gone").ok();
        let result = rig.call(&["run", "--cow", "--json", "-c", "cp README src/new"]).json();
        let expected = json!([
            {"path": "README", "kind": "modified"},
            {"path": "src/gone", "kind": "deleted"},
            {"path": "src/new", "kind": "added"},
        ]);
        assert_eq!((&result["changes"], rig.changes()), (&expected, expected.clone()));
        assert_eq!(rig.host("git status --short").ok(), "");
        let stat = rig.sbx(&["diff", "--stat", "-C", "project"]).current_dir(rig.home()).run().ok();
        assert_eq!(stat, "modified README +1 -0\ndeleted src/gone +0 -1\nadded src/new +2 -0");
        rig.file("home/patch", rig.call(&["diff"]).stdout);

        rig.sbx(&["apply", "new"]).current_dir(rig.project().join("src")).run().ok();
        assert!(rig.has("src/new") && rig.has("src/gone"));
        rig.call(&["apply"]).ok();
        rig.host("cd ../copy; git apply ../patch; diff -r -x .git . ../project").ok();
        assert_eq!(rig.changes(), json!([]));

        rig.cow("rm README").ok();
        rig.call(&["discard"]).ok();
        assert_eq!(rig.cow("cat README").ok(), "hello\nmore");
    });
}

#[test]
fn a_run_keeps_its_result_if_its_changes_cannot_be_recorded() {
    for flags in [&[][..], &["--json"]] {
        let rig = Rig::new();
        let script = "touch new; read go; echo result; exit 3";
        let mut run = rig.sbx(&[&["run", "--cow"], flags, &["-c", script]].concat());
        let mut running = Background::start(run.stdin(Stdio::piped()));
        wait_until("it has written", || rig.changes() != json!([]));
        let find = format!("find {:?} -path '*/changes/*' -name state.lock", rig.state());
        let chmod = |mode| format!("chmod {mode} $({find})");
        rig.host(&chmod("0")).ok();
        drop(running.child().stdin.take());
        let ran = running.finish().exits(3).says("cannot be listed yet");
        assert!(ran.stdout.contains("result"), "{ran:#?}");
        assert_eq!(ran.stdout.contains("cannot be listed yet"), !flags.is_empty());
        rig.host(&chmod("600")).ok();
        rig.call(&["apply"]).ok();
        assert!(rig.has("new"));
    }
}

#[test]
fn a_commit_inside_lands() {
    let rig = Rig::new();
    rig.init_git();
    rig.cow("echo more >>README; git commit -qam second").ok();
    assert!(rig.call(&["diff", "--stat"]).ok().contains("git's own data"));
    rig.call(&["apply"]).ok();
    assert_eq!(rig.host("git fsck; git status --short; git log --format=%s").ok(), "second\nfirst");
}

#[test]
fn what_a_run_only_touched_does_not_hide_the_users_later_work() {
    everywhere(|rig| {
        rig.init_git();
        rig.host("mkdir src; echo 1 | tee src/a gone kept; git add -A; git commit -qm more").ok();
        rig.host("git branch old; git pack-refs --all").ok();
        let touch = "touch -d 2020-01-01 README gone kept; rm -r src; mkdir src; echo 1 >src/a";
        rig.cow(&format!("git branch -D old; {touch}; git status")).ok();
        let changes = rig.changes();
        let paths = Vec::from_iter(changes.as_array().unwrap().iter().map(|it| &it["path"]));
        assert_eq!(paths, [".git/logs/refs/heads/old", ".git/packed-refs"]);

        rig.host("echo 2 | tee README src/a new; rm gone; git add -A; git commit -qm mine").ok();
        let seen = rig.cow("test ! -e gone && cat README src/a && date -r kept +%Y").ok();
        assert_eq!(seen, "2\n2\n2020");
        rig.cow("echo 3 >kept; git commit -qam theirs").ok();
        rig.call(&["apply"]).ok();
        assert_eq!(rig.host("git status --short; git show --name-only --format=").ok(), "kept");
    });
}

#[test]
fn a_touched_folder_gives_way_to_the_users_unless_it_holds_a_change() {
    let rig = Rig::new();
    rig.host("mkdir moved gone shut; echo 1 | tee moved/a moved/b gone/a shut/a").ok();
    rig.cow("touch moved/a gone/a shut/a; rm moved/b; echo held >gone/new").ok();
    rig.host("mv moved lib; ln -s lib moved; rm -r gone; chmod 700 shut").ok();
    assert_eq!(rig.cow("readlink moved; cat gone/*; stat -c %a shut").ok(), "lib\nheld\n700");
}

#[test]
fn a_held_deletion_outlasts_a_visit_to_a_branch_without_its_folder() {
    let rig = Rig::new();
    rig.init_git();
    rig.host("git switch -qc feat; mkdir d; touch d/a d/b; git add d; git commit -qm d").ok();
    rig.cow("rm d/a").ok();
    rig.host("git switch -q main").ok();
    rig.cow("true").ok();
    rig.host("git switch -q feat").ok();
    assert_eq!(rig.changes()[0]["path"], "d/a");
}

#[test]
fn the_index_of_a_held_commit_conflicts_with_what_the_user_stages() {
    for (enter, index) in [
        ("", ".git/index"),
        ("git switch -q --detach;", ".git/index"),
        ("cd inner;", ".git/worktrees/inner/index"),
    ] {
        let rig = Rig::new();
        rig.init_git();
        rig.host(&format!("git worktree add -q inner; {enter} echo more >>README; git add README"))
            .ok();
        rig.cow(&format!("{enter} git commit -qm second")).ok();
        rig.host(&format!("{enter} git restore --staged README")).ok();
        rig.call(&["apply"]).refuses(&[index]);
    }
}

#[test]
fn a_conflict_writes_nothing_unless_forced() {
    let rig = Rig::new();
    rig.file("home/project/a", "first");
    rig.cow("echo theirs >a; touch b").ok();
    rig.file("home/project/a", "mine");
    assert_eq!(rig.changes()[0]["conflict"], true);
    rig.call(&["apply"]).refuses(&["--force"]);
    assert!(rig.read("home/project/a") == "mine" && !rig.has("b"));
    rig.call(&["apply", "absent"]).refuses(&["absent"]);
    rig.call(&["apply", "--force"]).ok();
    assert_eq!(rig.read("home/project/a"), "theirs\n");
}

#[test]
fn guarded_changes_need_their_flag() {
    let rig = Rig::new();
    rig.file("home/project/sbx.toml", "protect = ['deploy.sh']");
    rig.cow("mkdir .vscode; touch .vscode/tasks.json deploy.sh plain suid; chmod u+s suid").ok();
    rig.call(&["apply"]).refuses(&["tasks.json", "deploy.sh", "--allow-protected"]);
    assert!(!rig.has("plain"));
    rig.call(&["apply", "--skip-guarded"]).exits(0).says("still held: added suid");
    assert!(rig.has("plain") && !rig.has("deploy.sh") && !rig.has(".vscode/tasks.json"));
    rig.call(&["apply", "--allow-protected"]).refuses(&["--allow-special"]);
    rig.call(&["apply", "--allow-protected", "--allow-special"]).ok();
    assert!(rig.has("suid") && rig.has(".vscode/tasks.json"));
}

#[test]
fn a_later_run_continues_after_a_guarded_name_changed() {
    everywhere(|rig| {
        let held = "echo held >.envrc; ln -s absent .mcp.json; rm -r .vscode .zed .idea; touch .zed; mkdir .idea";
        rig.host("mkdir .vscode .zed .idea; touch .idea/other").ok();
        rig.cow(held).ok();
        assert_eq!(rig.cow("cat .envrc; echo held >.envrc").ok(), "held");
        // The host gains each name that the layer replaces or deletes.
        rig.host(
            "mkdir .envrc; touch .mcp.json .vscode/tasks.json .zed/tasks.json .idea/workspace.xml",
        )
        .ok();
        let later = rig.cow("cat .envrc; readlink .mcp.json; ls -A . .idea").exits(0);
        assert_eq!(later.stdout, "held\nabsent\n.:\n.envrc\n.idea\n.mcp.json\n.zed\n\n.idea:\n");
        assert_eq!(later.stderr, "");
    });
}

#[test]
fn what_only_the_layer_holds_can_be_hidden() {
    let rig = Rig::new();
    rig.host("echo dummy | tee gone.key kept.key").ok();
    rig.cow("rm gone.key; echo dummy >new.key").ok();
    let ran = rig.call(&["run", "--cow", "--hide-glob", "*.key", "-c", "ls; cat *.key 2>&-; true"]);
    assert_eq!(ran.ok(), "kept.key\nnew.key");
}

#[test]
fn concurrent_runs_and_an_instance_share_the_layer() {
    everywhere(|rig| {
        rig.file("home/project/old", "old\n");
        let first = Background::start(&mut rig.sbx(&[
            "run",
            "--cow",
            "-c",
            "touch a; until test -e c; do sleep .02; done",
        ]));
        wait_until("the first run has written", || rig.changes() != json!([]));
        rig.start(&["--cow"]);
        rig.exec("mv a b").ok();
        rig.cow("mv b c").ok();
        first.finish().ok();
        // A copy-up needs the work folder, which that run must have left alone.
        rig.cow("true").ok();
        let result = rig.call(&["exec", "--json", NAME, "-c", "echo new >>old"]).exits(0).json();
        assert_eq!(
            result["changes"],
            json!([{"path": "c", "kind": "added"}, {"path": "old", "kind": "modified"}])
        );
        rig.call(&["apply"]).refuses(&["live"]);
        rig.call(&["discard"]).refuses(&["live"]);
        rig.call(&["stop", NAME]).ok();
        rig.call(&["apply"]).ok();
        assert_eq!(rig.host("ls; cat old").ok(), "c\nold\nold\nnew");
    });
}

#[test]
fn an_edit_that_an_instance_may_have_missed_is_a_conflict() {
    let rig = Rig::new();
    rig.file("home/project/a", "first\n");
    rig.start(&["--cow"]);
    rig.exec("cat a").ok();
    sbx_testkit::wait_for_clock_tick();
    rig.host("echo mine >saved; mv saved a").ok();
    rig.call(&["exec", "--json", NAME, "-c", "echo theirs >>a"]).ok();
    rig.call(&["stop", NAME]).ok();
    rig.call(&["apply"]).refuses(&["--force"]);
    assert_eq!(rig.read("home/project/a"), "mine\n");
}

#[test]
fn engines_without_overlays_refuse() {
    let rig = Rig::new();
    for engine in ["landlock", "clean-env", "userns", "container"] {
        rig.call(&["run", "--cow", "--engine", engine, "touch", "made"]).refuses(&["overlays"]);
    }
    assert!(!rig.has("made"));
}

#[test]
fn a_command_in_an_instance_lists_the_guards_that_diff_does() {
    let rig = Rig::new();
    rig.start(&["--cow"]);
    let script = "mkdir .vscode; touch .vscode/tasks.json";
    let result = rig.call(&["exec", "--json", NAME, "-c", script]).exits(0).json();
    assert_eq!(result["changes"][0]["guard"], "protected");
    assert_eq!(result["changes"], rig.changes());
}

#[test]
fn single_paths_are_shown_left_out_and_dropped() {
    let rig = Rig::new();
    rig.init_git();
    rig.host("echo build >.gitignore").ok();
    rig.cow("mkdir build; echo 1 >build/a; echo 1 >build/b; touch x y z").ok();
    rig.call(&["run", "-c", "touch .envrc .mcp.json"]).exits(0);
    let stat = |args: &[&str]| rig.sbx(&["diff", "--stat"]).args(args).run().ok();
    assert_eq!(stat(&["build", "x"]), "added x +0 -0\nignored files in build/ (changed paths: 2)");
    assert_eq!(stat(&["build", "--ignored"]), "added build/a +1 -0\nadded build/b +1 -0");
    assert!(rig.call(&["diff"]).ok().contains("+++ b/build/a"));
    rig.call(&["apply", "--exclude", "typo"]).refuses(&["no change is pending", "typo"]);
    rig.call(&["discard", "x", "typo"]).refuses(&["no change is pending", "typo"]);
    rig.call(&["discard", "y", "build", ".envrc"]).ok();
    rig.call(&["apply", "--allow-protected", "--exclude", "z", "--exclude", ".mcp.json"]).ok();
    assert_eq!(stat(&[]), "added .mcp.json (protected) +0 -0\nadded z +0 -0");
    assert!(rig.has("x") && !["y", "z", "build", ".envrc"].iter().any(|name| rig.has(name)));
}

#[test]
fn a_deleted_projects_changes_are_listed_until_they_are_discarded() {
    let rig = Rig::new();
    rig.host("git init -q ../gone").ok();
    rig.call(&["run", "-C", "../gone", "--cow", "touch", "left"]).ok();
    rig.call(&["run", "-C", "../gone", "touch", ".git/hooks/pre-commit"]).exits(0);
    rig.host("rm -rf ../gone").ok();
    let listed = rig.call(&["diff", "--projects"]).ok();
    let gone = listed.strip_suffix(" (missing)").unwrap();
    rig.call(&["discard", "-C", "../typo"]).refuses(&["typo"]);
    rig.call(&["discard", "-C", gone]).ok();
    assert_eq!(rig.call(&["diff", "--projects"]).ok(), "");
    assert!(!std::path::Path::new(gone).exists());
}

#[test]
fn a_run_that_fills_the_disk_keeps_its_result_and_its_changes() {
    let rig = Rig::new();
    let sbx = rig.sbx_path().display().to_string();
    let day = format!(
        r#"{sbx} run --cow -c 'echo work >w; head -c 20M /dev/zero >big 2>&-; exit 3'; echo $?
        {sbx} diff --stat | cut -d" " -f2; {sbx} apply w; {sbx} discard big; {sbx} diff"#
    );
    let mount = r#"mount -t tmpfs -o size=8m t "$SBX_HOME" && exec unshare -U --map-user=1 --map-group=1 sh -c "$0""#;
    rig.host("mkdir ../small").ok();
    let mut shell = rig.command("unshare");
    shell.args(["-Urm", "sh", "-c", mount, &day]).env("SBX_HOME", rig.home().join("small"));
    assert_eq!(shell.run().exits(0).stdout, "3\nbig\nw\n");
    assert_eq!(rig.read("home/project/w"), "work\n");
}
