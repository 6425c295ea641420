//! No run loosens the next one.

use sbx_testkit::{Ran, Run, Scene, has_programs};

use crate::{PROJECT_FILE, USER_FILE, inside, project, sbx};

fn in_service(scene: &Scene, flags: &str, script: &str) -> Ran {
    let mut run = scene.sbx(&["run"]);
    run.args(flags.split_whitespace()).args(["-c", script]);
    run.current_dir(scene.project().join("svc")).run()
}

/// Each way to hide `svc/.env`: the project's file, the user's, and the flags to run with.
const HIDINGS: [(&str, &str, &str); 5] = [
    ("hide = 'svc/.env'", "", ""),
    ("hide_glob = 'svc/.e*'", "", ""),
    ("default = 'a'\n[sandbox.a]\nhide = 'svc/.env'", "", ""),
    ("[sandbox.a]\nhide = 'svc/.env'", "", "-s a"),
    ("", "hide = 'svc/.env'", ""),
];

#[test]
fn a_command_that_moves_the_project_keeps_its_restrictions() {
    if !has_programs(&["git"]) {
        return;
    }
    let moves = [
        "mkdir .git; touch .git/HEAD",
        "git init -q .; echo '[sandbox.a]' >sbx.toml",
        "git init -q .; printf 'read = \".env\"\\n[sandbox.a]' >sbx.toml",
        "echo 'gitdir: ../.git' >.git",
        "rm ../.git/HEAD",
        "chmod 0 ../.git",
    ];
    for (file, user, flags) in HIDINGS {
        for script in moves {
            let scene = project(file);
            scene.init_git();
            scene.file(USER_FILE, user);
            scene.file("home/project/svc/.env", "dummy");
            in_service(&scene, flags, script).ok();
            let ran = in_service(&scene, flags, "cat .env");
            let is_stopped = ran.stderr.contains("denied") || ran.stderr.contains("sbx trust");
            assert!(ran.stdout.is_empty() && is_stopped, "{file} {user} {script}: {ran:#?}");
            scene.host("chmod 755 .git").ok();
        }
    }
}

#[test]
fn a_nested_repository_is_its_own_project_and_inherits_no_grant() {
    let scene = project("protect = 'svc'\nread = '../../outside'\ntimeout = '9m'");
    scene.file("home/project/.git/HEAD", "");
    scene.file("home/project/svc/.git/HEAD", "");
    let outside = scene.file("outside/data", "dummy");
    sbx(&scene, "trust").ok();
    in_service(&scene, "", &format!("touch own && ! cat {outside:?} && ! cat ../sbx.toml")).ok();
    let show = |flags: &[&str]| {
        scene
            .sbx(&["config", "show"])
            .args(flags)
            .current_dir(scene.project().join("svc"))
            .run()
            .ok()
    };
    assert!(show(&[]).contains(&format!("{}:3", scene.text(PROJECT_FILE))), "{}", show(&[]));
    assert!(!show(&["-C", "."]).contains("timeout"));
}

#[test]
fn a_planted_file_cannot_repeat_a_restriction_and_open_it() {
    let scene = project("hide = 'svc/keys'");
    scene.file("home/project/.git/HEAD", "");
    scene.file("home/project/svc/.git/HEAD", "");
    scene.file("home/project/svc/keys/a", "dummy");
    scene.file("home/project/svc/sbx.toml", "hide = 'keys'\nread = 'keys/a'");
    in_service(&scene, "", "cat keys/a").refuses(&["sbx trust"]);
}

#[test]
fn a_worktree_in_the_project_runs_as_its_copy_of_the_file_says() {
    let files = [
        ("timeout = '1m'\n[sandbox.a]\ntimeout = '1h'", "-s a"),
        ("read_only = true\nwrite = 'src'", ""),
        ("default = 'ro'\n[sandbox.ro]\nread_only = true\n[sandbox.a]", "-s a"),
    ];
    for (file, flags) in files {
        let scene = project(file);
        for name in [".git/HEAD", "src/a", "svc/.git/HEAD", "svc/src/a"] {
            scene.file(format!("home/project/{name}"), "");
        }
        scene.file("home/project/svc/sbx.toml", file);
        in_service(&scene, flags, "touch src/b").ok();
    }
}

#[test]
fn a_nested_repository_can_write_what_the_outer_project_can_and_no_more() {
    if !has_programs(&["git"]) {
        return;
    }
    let scene =
        project("read_only = true\nwrite = 'svc'\nread = 'svc/docs'\nenv = { A = 'outer' }");
    scene.init_git();
    scene.host("mkdir -p svc/docs svc/hooks svc/src; git config core.hooksPath svc/hooks").ok();
    in_service(&scene, "", "git init -q .").ok();
    let script = "for it in docs hooks src; do touch $it/x 2>/dev/null ; done; echo $A";
    assert_eq!(in_service(&scene, "", script).ok(), "");
    assert_eq!(scene.host("ls svc/*/x").ok(), "svc/src/x");
}

#[test]
fn from_a_subfolder_nothing_of_the_outer_project_is_trusted() {
    let scene = project("");
    scene.file(USER_FILE, "secret = { A = 'cmd:uname' }");
    scene.file("home/project/.git/HEAD", "");
    scene.dir("outside");
    scene.host("mkdir svc; ln -s ../../outside link").ok();
    in_service(&scene, "--report ../link/report.json", "true").refuses(&["a link"]);

    scene.file("home/project/svc/.git/HEAD", "");
    scene.script("home/project/bin/uname", "#!/bin/sh\necho planted");
    let mut run = scene.sbx(&["run", "printenv", "A"]);
    run.env("PATH", format!("{}:/usr/bin:/bin", scene.text("home/project/bin")));
    let printed = run.current_dir(scene.project().join("svc")).run().ok();
    assert_eq!(printed, scene.host("uname").ok());
}

#[test]
fn read_only_does_not_turn_held_writes_into_direct_ones() {
    let scene = project("read_only = true\nwrite = 'src'");
    scene.file(USER_FILE, "cow = true");
    scene.file("home/project/src/a", "one");
    inside(&scene, "", "echo two >src/a && ! touch b").ok();
    assert_eq!(scene.read("home/project/src/a"), "one");
    sbx(&scene, "apply").ok();
    assert_eq!(scene.read("home/project/src/a"), "two\n");
}

#[test]
fn a_secrets_command_loads_nothing_from_the_project() {
    if !has_programs(&["python3"]) {
        return;
    }
    let scene = project("");
    scene.file(
        USER_FILE,
        "secret = { A = 'cmd:uname', B = 'cmd:python3 -c \"import json; print(1)\"' }",
    );
    scene.script("home/project/bin/uname", "#!/bin/sh\ntouch ~/ran; echo planted");
    scene.file("home/project/json.py", "open('ran', 'w')");
    scene.host("ln -s project/bin ~/tools").ok();
    for folder in ["home/project/bin", "home/tools"] {
        let mut run = scene.sbx(&["run", "printenv", "A"]);
        run.env("PATH", format!("{}:project/bin:/usr/bin:/bin", scene.text(folder)));
        assert_eq!(run.env("PYTHONPATH", scene.project()).run().ok(), "Linux");
        assert!(!scene.path("home/ran").exists());
    }
    sbx(&scene, "run --secret A=cmd:absent true").refuses(&["outside the project"]);
}

#[test]
fn a_relative_write_in_a_workspace_is_the_workspaces() {
    let scene = project("");
    scene.file("home/project/.git/HEAD", "");
    let callers = scene.file("home/project/.git/config", "");
    sbx(&scene, "workspace create w").ok();
    sbx(&scene, "run -w w --write .git/config true").refuses(&["does not exist"]);
    inside(&scene, "-w w", "mkdir .git; touch .git/config").ok();
    let script = format!("echo own >>.git/config && ! echo other >>{callers:?}");
    inside(&scene, "-w w --write .git/config", &script).ok();
    sbx(&scene, "workspace set w --write .git/config").ok();
    inside(&scene, "-w w", &script).ok();
    assert_eq!(scene.read(&callers), "");
}

#[test]
fn a_report_is_sbxs_own_or_the_run_fails() {
    let scene = project("");
    let forge = "echo forged >out/r.json; exit 3";
    for swap in ["mv out old; mkdir out", "rm -r out; mkdir out"] {
        scene.dir("home/project/out");
        inside(&scene, "--report out/r.json", &format!("{swap}; {forge}")).exits(3);
        assert!(scene.read("home/project/out/r.json").contains(r#""exit_code":3"#));
    }
    inside(&scene, "--report out/r.json", &format!("rm -r out; ln -s old out; {forge}"))
        .refuses(&["out/r.json", "trust no file"]);
    inside(&scene, "", "mkfifo r.json").ok();
    inside(&scene, "--report r.json", ":").refuses(&["r.json", "nothing reads"]);
    let read = "cat r.json & $SBX_TEST_BIN run --report r.json true; wait";
    assert_eq!(scene.host(read).json()["exit_code"], 0);
}
