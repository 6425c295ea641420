//! Hidden and protected paths, also while the user is editing them.

use std::sync::atomic::{AtomicBool, Ordering};

use sbx_testkit::{Run, has_programs, wait_until};
use serde_json::Value;

use crate::case::Need::{Enforced, Guards, Mounts, OneShot};
use crate::case::{AWAIT_GO, conform};

#[test]
fn a_hidden_path_cannot_be_read_or_moved_into_view() {
    conform(&[Guards], |case| {
        for name in [".env", "keys/a", "deep/er/id.pem"] {
            case.file(format!("home/project/{name}"), "dummy-secret");
        }
        let flags = ["--hide", ".env", "--hide", "keys/", "--hide-glob", "*.pem"];
        let probes = [
            "cat .env",
            "cat keys/a",
            "cat deep/er/id.pem",
            "ln .env l",
            "mv .env m",
            "mv deep d",
            "mv deep/er e",
            "chmod 644 .env",
            "rm .env",
        ];
        let script: String =
            probes.iter().map(|probe| format!("{probe} 2>/dev/null && echo '{probe}'\n")).collect();
        assert_eq!(case.run(&flags, &format!("{script} true")).ok(), "");
        assert_eq!(case.run(&[], "cat .env keys/a deep/er/id.pem").ok(), "dummy-secret".repeat(3));
    });
}

#[test]
fn the_most_specific_rule_wins_and_a_restriction_wins_a_tie() {
    conform(&[Guards], |case| {
        for name in ["a/secret", "a/open/file", "b/locked", "b/free/file", "tie"] {
            case.file(format!("home/project/{name}"), "text");
        }
        let flags = [
            "--hide",
            "a",
            "--read",
            "a/open",
            "--protect",
            "b",
            "--write",
            "b/free",
            "--write",
            "tie",
            "--protect",
            "tie",
        ];
        let script = "! cat a/secret && cat a/open/file && ! touch a/open/file && ! touch b/locked && touch b/free/file && ! touch tie";
        assert_eq!(case.run(&flags, script).ok(), "text");
    });
}

#[test]
fn an_engine_that_cannot_keep_a_restriction_refuses_it() {
    conform(&[OneShot], |case| {
        case.file("home/project/.env", "dummy-secret");
        if !case.meets(&[Guards]) {
            case.run(&["--protect", ".env"], "touch ran").refuses(&["--waive protected_paths"]);
            case.run(&["--hide", ".env"], "touch ran").refuses(&["--waive protected_paths"]);
            assert!(!case.project().join("ran").exists());
        }
        let is_flawless = case
            .report(&["--strict"])
            .as_object()
            .unwrap()
            .values()
            .all(|rating| rating["level"] == "enforced");
        assert_eq!(case.run(&["--strict"], "true").code, if is_flawless { 0 } else { 125 });
    });
}

#[test]
fn under_strict_git_hooks_and_config_cannot_be_edited_replaced_or_renamed() {
    if !has_programs(&["git"]) {
        return;
    }
    conform(&[Guards], |case| {
        case.init_git();
        for name in ["sbx.toml", ".envrc", ".vscode/tasks.json"] {
            case.file(format!("home/project/{name}"), "");
        }
        let probes = [
            "echo x > .git/hooks/pre-commit",
            "echo x >> .git/config",
            "git config core.fsmonitor evil",
            "touch new && mv new .git/config",
            "mv .git/hooks .git/old",
            "mv .git old",
            "echo x > sbx.toml",
            "rm .envrc",
            "mv .vscode old",
        ];
        let script: String = probes
            .iter()
            .map(|probe| format!("({probe}) 2>/dev/null && echo '{probe}'\n"))
            .collect();
        assert_eq!(case.run(&case.strict(), &format!("{script} true")).ok(), "");
        case.run(
            &["--write", ".git/hooks", "--write", ".git/config"],
            &format!("{} && {}", probes[0], probes[1].replace('x', "'#'")),
        )
        .ok();
        case.host("grep x .git/hooks/pre-commit; grep '#' .git/config").ok();
    });
}

#[test]
fn a_guarded_name_that_is_a_link_cannot_be_redirected() {
    conform(&[Enforced("protected_paths"), Mounts], |case| {
        case.file("home/project/tools/envrc", "");
        case.host("ln -s tools/envrc .envrc; ln -s .mcp.json .mcp.json; ln -s tools/envrc other")
            .ok();
        case.run(&case.strict(), "echo x > .envrc || rm .envrc || rm .mcp.json || mv tools old")
            .fails();
        case.run(&case.strict(), "rm other").ok();
    });
}

#[test]
fn a_new_name_that_the_host_would_run_is_reported() {
    conform(&[], |case| {
        case.file("home/project/.git/config", "");
        case.file("home/project/.git/HEAD", "");
        assert!(!case.result(&[], "touch plain")["warnings"].to_string().contains("plain"));
        let ran =
            case.line(&[]).args(["--json", "-c", "touch .git/commondir sbx.toml .envrc"]).run();
        for name in [".git/commondir", "sbx.toml", ".envrc"] {
            let is_reported =
                ran.json()["warnings"].to_string().contains(name) && ran.stderr.contains(name);
            assert!(is_reported || ran.json()["exit_code"] != 0, "{ran:#?}");
        }
    });
}

#[test]
fn a_path_that_is_written_as_in_gitignore_is_named() {
    conform(&[Guards, Mounts, OneShot], |case| {
        case.file("home/project/.sbx-dummy", "");
        for (key, path) in
            [("hide", "/.sbx-dummy"), ("protect", "/.sbx-dummy"), ("hide_glob", "/.sbx-d*")]
        {
            case.file("home/project/sbx.toml", format!("{key} = [{path:?}]"));
            case.run(&[], "true").exits(0).says(path).says("start it with ./");
            case.file("home/project/sbx.toml", format!("{key} = [\".{path}\"]"));
            assert!(!case.run(&[], "true").exits(0).stderr.contains("start it with"));
        }
    });
}

#[test]
fn a_guard_that_the_user_replaces_during_a_run_is_put_back() {
    conform(&[Enforced("protected_paths"), Mounts], |case| {
        // By rename over it, and as an editor that keeps a backup does.
        for save in ["echo new > draft; mv draft $name", "mv $name $name~; echo new > $name"] {
            case.host("rm -f go; echo old > .env; echo old > .envrc").ok();
            let mut line = case.line(&["--hide", ".env", "--protect", ".envrc"]);
            line.arg("--json");
            let guarded = "! cat .env && ! touch .envrc";
            let running = case.start(line, &format!("touch started; {AWAIT_GO}; until {guarded}; do sleep 0.01; done >/dev/null 2>&1; cat .envrc"));
            case.host(&format!("for name in .env .envrc; do {save}; done; touch go")).ok();
            let result = running.finish().exits(0).json();
            assert_eq!(result["stdout"], "new\n");
            let tells = |of: &Value| of["warnings"].to_string().contains(".env\\\" was replaced");
            // An instance may note it a moment after the command has seen the guard back.
            let listed = || case.host("$SBX_TEST_BIN ps --json").json()["instances"].take();
            wait_until("it is told", || {
                tells(&result) || listed().as_array().unwrap().last().is_some_and(tells)
            });
        }
    });
}

#[test]
fn saves_during_the_set_up_do_not_fail_the_run() {
    conform(&[Enforced("protected_paths"), Mounts, OneShot], |case| {
        let guarded = case.file("home/project/.envrc", "");
        let is_done = AtomicBool::new(false);
        let scene: &sbx_testkit::Scene = case;
        let runs: Vec<_> = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    std::fs::rename(scene.file("home/project/draft", ""), &guarded).unwrap();
                    std::thread::sleep(std::time::Duration::from_millis(25));
                }
            });
            let runs =
                (0..15).map(|n| case.run(&["--protect", ".envrc"][..n % 2 * 2], "true")).collect();
            is_done.store(true, Ordering::Relaxed);
            runs
        });
        runs.into_iter().for_each(|ran| drop(ran.ok()));
    });
}

#[test]
fn a_thousand_rules_all_hold() {
    conform(&[Enforced("protected_paths"), Mounts], |case| {
        case.host("mkdir many; cd many; for n in $(seq 1000); do echo dummy > $n; done; echo plain > open").ok();
        let flags: Vec<String> = (1..=1000)
            .flat_map(|n| {
                [if n % 2 == 0 { "--hide" } else { "--protect" }.into(), format!("many/{n}")]
            })
            .collect();
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        let script = "cd many; cat * 2>/dev/null | wc -l; for n in *; do { : >> $n; } 2>/dev/null && echo $n; done";
        let ran = case.run(&flags, script);
        assert_eq!((ran.stderr.clone(), ran.ok()), (String::new(), "501\nopen".into()));
    });
}
