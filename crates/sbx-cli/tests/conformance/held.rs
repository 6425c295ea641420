//! Changes to protected paths succeed inside, and reach the host only by review.

use sbx_testkit::Run;
use serde_json::Value;

use crate::case::Need::{Distinct, Guards, HostTools, Mounts, OneShot};
use crate::case::{AWAIT_GO, Case};
use crate::git::holding;

pub(crate) const HELD: &str = "held for review";

/// The paths that `sbx diff` lists.
pub(crate) fn held(case: &Case) -> Vec<String> {
    let listed = case.host("$SBX_TEST_BIN diff --json").json();
    let path = |change: &Value| change["path"].as_str().unwrap().to_owned();
    listed["changes"].as_array().unwrap().iter().map(path).collect()
}

fn apply(case: &Case) {
    case.host("$SBX_TEST_BIN apply --allow-protected").ok();
}

/// Runs a script that must succeed with no word about held changes.
#[track_caller]
fn lands(case: &Case, script: &str) {
    let ran = case.run(&[], script).exits(0);
    assert!(!ran.stderr.contains(HELD), "{ran:#?}");
}

#[test]
fn a_change_is_named_shown_kept_for_later_runs_and_applied() {
    holding(&[], |case| {
        case.host("mkdir .vscode; echo old | tee .envrc .vscode/tasks.json; git add -A").ok();
        let names = [".envrc", ".git/hooks/pre-commit", ".mcp.json", ".vscode/tasks.json"];
        let show = format!("cat {} 2>/dev/null || true", names.join(" "));
        let script = format!("echo new | tee {} .vscode/extensions.json", names.join(" "));
        let ran = case.line(&[]).args(["--json", "-c", &script]).run().exits(0);
        assert_eq!(ran.stderr.matches(HELD).count(), 1, "{ran:#?}");
        assert_eq!(ran.json()["changes"].as_array().unwrap().len(), names.len());
        names.iter().fold(ran, |ran, name| ran.says(name));

        assert_eq!(case.host(&show).ok(), "old\nold");
        assert_eq!(case.read("home/project/.vscode/extensions.json"), "new\n");
        assert_eq!(held(case), names);
        assert!(case.host("$SBX_TEST_BIN diff").ok().contains("-old\n+new\n"));

        let later = case.run(&[], &show);
        assert!(!later.stderr.contains(HELD), "{later:#?}");
        assert_eq!(later.ok(), "new\nnew\nnew\nnew");
        case.host("$SBX_TEST_BIN apply").exits(0).says("still held");
        assert_eq!(case.host(&show).ok(), "old\nold");

        apply(case);
        assert_eq!(case.host(&show).ok(), "new\nnew\nnew\nnew");
        assert_eq!(held(case), [""; 0]);
    });
}

#[test]
fn discard_gives_later_runs_the_users_version_again() {
    holding(&[], |case| {
        case.host("mkdir .husky; echo old | tee .envrc .husky/pre-push; git add -A").ok();
        case.run(&[], "echo new | tee .envrc .husky/{pre-push,other}; git config core.pager x")
            .ok();
        case.host("$SBX_TEST_BIN discard").ok();
        let script = "cat .envrc .husky/*; git config --local core.pager || true";
        assert_eq!(case.run(&[], script).ok(), "old\nold");
    });
}

#[test]
fn every_name_in_the_table_is_held() {
    holding(&[Distinct], |case| {
        let folders = ".claude/{agents,commands,hooks,skills} .codex .gemini .opencode .husky \
                       .idea/runConfigurations";
        let files = "sbx.toml .visor.y{a,}ml .envrc .gitmodules .pre-commit-config.yaml .mcp.json \
                     .aider.conf.yml opencode.json .claude/settings{,.local}.json .cursor/mcp.json \
                     .devcontainer/devcontainer.json .idea/workspace.xml .zed/{settings,tasks}.json \
                     .vscode/{launch,mcp,settings,tasks}.json .git/info/attributes \
                     .git/objects/info/alternates .git/{commondir,config.worktree,remotes/x} HEAD";
        let all = format!("{files} $(printf '%s/x ' {folders})");
        let write = "mkdir -p $(dirname $name); printf '[core]\\npager = x\\n' > $name";
        case.run(&[], &format!("set -e; for name in {all}; do {write}; done")).exits(0).says(HELD);
        assert_eq!(case.host(&format!("grep -ls pager {all} || true")).ok(), "");
        let count = case.host(&format!("echo {all} | wc -w")).ok();
        assert_eq!(held(case).len().to_string(), count);
    });
}

#[test]
fn a_version_that_the_user_has_had_lands_without_a_word() {
    holding(&[], |case| {
        let show = "cat .envrc .vscode/settings.json";
        case.host(
            "mkdir .vscode; save() { echo $1 | tee .envrc .vscode/settings.json; git add -A; git commit -qm $1; }
            save one; git switch -qc other; save two; git switch -q main",
        )
        .ok();
        case.run(&[], "git switch other").exits(0).says(HELD);
        apply(case);
        for (branch, text) in [("main", "one\none"), ("other", "two\ntwo")] {
            lands(case, &format!("git switch {branch}"));
            assert_eq!(case.host(&format!("{show}; git status --short")).ok(), text);
        }
    });
}

#[test]
fn a_deletion_and_a_return_to_earlier_permissions_are_always_held() {
    holding(&[], |case| {
        let save = |text| format!("echo '#{text}' | tee sbx.toml .claude/settings.json");
        case.host(&format!("mkdir .claude; touch .envrc .git/hooks/pre-push; {}", save(1))).ok();
        lands(case, "true");
        case.host(&save(2)).ok();
        case.run(&[], &format!("{}; rm .envrc .git/hooks/pre-push", save(1))).exits(0).says(HELD);
        let names = [".claude/settings.json", ".envrc", ".git/hooks/pre-push", "sbx.toml"];
        assert_eq!(held(case), names);
        assert_eq!(case.host(&format!("cat {}", names.join(" "))).ok(), "#2\n#2");
    });
}

#[test]
fn the_users_later_edit_wins_and_conflicts() {
    holding(&[Distinct], |case| {
        case.host("mkdir .husky; echo old | tee .envrc .husky/x").ok();
        case.run(&[], "echo held | tee .envrc .husky/x").ok();
        case.host("echo mine | tee .envrc .husky/x").ok();
        assert_eq!(case.run(&[], "cat .envrc .husky/x").ok(), "mine\nmine");
        case.host("$SBX_TEST_BIN apply --allow-protected").exits(125).says("--force");
        let forced =
            case.host("$SBX_TEST_BIN apply --allow-protected --force; cat .envrc .husky/x");
        assert_eq!(forced.ok(), "held\nheld");
    });
}

#[test]
fn an_installed_hook_runs_inside_at_once_and_outside_once_applied() {
    holding(&[], |case| {
        let hook = "printf '#!/bin/sh\\necho $0 >> ran\\n' > $hook; chmod +x $hook";
        let commit = "rm -f ran; git commit -q --allow-empty -m x; cat ran 2>/dev/null || true";
        let installers = [
            ("", ".git/hooks/pre-commit"),
            ("mkdir -p .husky/_; git config core.hooksPath .husky/_;", ".husky/_/pre-commit"),
        ];
        let mut before = "";
        for (set_up, path) in installers {
            case.run(&[], &format!("set -e; {set_up} hook={path}; {hook}")).exits(0).says(HELD);
            assert_eq!(case.run(&[], commit).ok(), path);
            assert_eq!(case.host(commit).ok(), before);
            apply(case);
            assert_eq!(case.host(commit).ok(), path);
            before = path;
        }
    });
}

#[test]
fn harmless_settings_land_beside_the_users_own_and_the_rest_is_held() {
    holding(&[], |case| {
        case.host("git remote add origin https://a.test/r").ok();
        let is_guarded = if case.has_mounts() { "[ -L .git/config ]" } else { "true" };
        let script = format!(
            "set -e; touch started; {AWAIT_GO}; until {is_guarded}; do sleep 0.01; done
            git config user.name Ada; git config core.pager x
            git remote add up https://b.test/r; git remote add near ../r
            git remote set-url origin https://c.test/r"
        );
        let running = case.start(case.line(&[]), &script);
        case.host("git config user.email me@example.test; touch go").ok();
        let ran = running.finish().exits(0).says("\"up\", at https://b.test/r").says("core.pager");
        assert!(!ran.stderr.contains("user.name"), "{ran:#?}");
        let show =
            "git config --local --get-regexp 'user|url|pager' | sort | cut -d' ' -f2 | xargs";
        let landed = "https://a.test/r https://b.test/r me@example.test Ada";
        assert_eq!(case.host(show).ok(), landed);
        let all = "x ../r https://c.test/r https://b.test/r me@example.test Ada";
        assert_eq!(case.run(&[], show).ok(), all);
        case.host("git config alias.st status").ok();
        apply(case);
        assert_eq!(
            case.host(&format!("{show}; git config alias.st")).ok(),
            format!("{all}\nstatus")
        );
    });
}

#[test]
fn a_path_that_is_only_checked_lowers_the_rating() {
    holding(&[Mounts], |case| {
        let rating = || case.result(&[], "true")["enforcement"]["protected_paths"].take();
        case.host("mkdir .vscode; touch .vscode/tasks.json; git add -A").ok();
        assert!(crate::case::is_enforced(&rating()), "{}", rating());
        case.run(&[], "touch .envrc").ok();
        let with_held = rating();
        apply(case);
        for rating in [with_held, rating()] {
            assert_eq!(rating["level"], "partial");
            assert!(rating.to_string().contains(".envrc"), "{rating}");
        }
    });
}

#[test]
fn after_sbx_was_killed_the_next_run_warns_and_restores_nothing() {
    holding(&[OneShot, Mounts], |case| {
        case.host("echo old > .envrc").ok();
        let script = format!("echo new | tee .envrc .git/hooks/x; touch started; {AWAIT_GO}");
        let mut running = case.start(case.line(&[]), &script);
        running.signal("SIGKILL");
        running.finish();
        let told = case.run(&[], "true").exits(0).says("was killed").says(".envrc").stderr;
        let kept = told.split_once("before is in ").unwrap().1.lines().next().unwrap();
        assert_eq!(case.host(&format!("cat .envrc {kept}")).ok(), "new\nold");
        assert_eq!(held(case), [".git/hooks/x"]);
        assert_eq!(case.run(&[], "true").stderr, "");
    });
}

#[test]
fn after_a_kill_the_warning_names_what_would_have_been_held_and_no_more() {
    holding(&[Distinct, OneShot, HostTools], |case| {
        case.host("echo base >.envrc; git add .envrc; git commit -qm base").ok();
        case.run(&[], "echo held >.envrc; git config core.pager held").says(HELD);
        case.host("echo mine >.envrc; git config user.name me").ok();
        let script = format!("echo base >.envrc; echo >>.git/config; touch started; {AWAIT_GO}");
        let mut running = case.start(case.line(&[]), &script);
        running.signal("SIGKILL");
        running.finish();
        let told = case.run(&[], "true").exits(0).stderr;
        let has_landed = case.host("cat .git/config").ok().contains("pager = held");
        assert_eq!(told.contains(".git/config has changed"), has_landed, "{told}");
        assert!(!told.contains(".envrc has changed"), "{told}");
    });
}

#[test]
fn a_held_version_that_a_killed_sbx_was_putting_in_place_stays_held() {
    holding(&[OneShot, Mounts], |case| {
        case.run(&[], "echo new > .envrc").exits(0).says(HELD);
        // It is shown nothing, so the record is as just before such a write.
        let script = format!("touch started; {AWAIT_GO}");
        let mut running = case.start(case.line(&case.strict()), &script);
        running.signal("SIGKILL");
        running.finish();
        case.host("echo new | tee .envrc .sbx-new .git/hooks/.sbx-new").ok();
        assert_eq!(case.run(&[], "true").stderr, "");
        case.host("test ! -e .envrc; test ! -e .sbx-new; test ! -e .git/hooks/.sbx-new").ok();
        assert_eq!(held(case), [".envrc"]);
    });
}

#[test]
fn a_deletion_is_held_though_a_run_of_another_engine_sees_it_first() {
    holding(&[Distinct], |case| {
        case.host("echo 'exit 1' > .git/hooks/pre-commit").ok();
        let script = format!("rm .git/hooks/pre-commit; touch started; {AWAIT_GO}");
        let running = case.start(case.line(&[]), &script);
        case.host("$SBX_TEST_BIN run -- true && touch go").ok();
        running.finish().exits(0);
        assert_eq!(case.host("cat .git/hooks/pre-commit").ok(), "exit 1");
        assert_eq!(held(case), [".git/hooks/pre-commit"]);
    });
}

#[test]
fn what_a_checkout_brought_is_not_committed_on_the_users_next_branch() {
    for (on_main, on_other) in [
        ("echo 1 >.envrc", "echo 2 >.envrc"),
        (":", "echo 2 >.envrc"),
        ("echo 1 >.envrc", "rm .envrc"),
    ] {
        holding(&[Distinct, HostTools], |case| {
            let commit = "git add -A; git commit -q --allow-empty -m change";
            let branches =
                format!("{on_main}; {commit}; git switch -qc other; {on_other}; {commit}");
            case.host(&format!("{branches}; git switch -q main")).ok();
            case.run(&[], "git switch -q other").exits(0).says(HELD);
            // What the user stages on that branch changes nothing.
            case.host("git add -A; $SBX_TEST_BIN diff --stat; git reset -q").ok();
            assert_eq!(case.run(&[], "git status --short").ok(), "");
            case.host("git switch -qf main").ok();
            let ran = case.run(&[], "git status --short").exits(0).says("another checkout");
            assert_eq!(ran.stdout, "");
            assert!(!case.run(&[], "true").stderr.contains("another checkout"));
            assert_eq!(held(case), [".envrc"]);
        });
    }
}

fn override_a_held_change(case: &Case) {
    case.host("echo base >.envrc; git add .envrc; git commit -qm base").ok();
    case.run(&[], "echo held >.envrc").says(HELD);
    case.host("echo mine >.envrc").ok();
}

#[test]
fn a_run_that_undoes_the_users_edit_leaves_an_older_change_held() {
    holding(&[Distinct, HostTools], |case| {
        override_a_held_change(case);
        case.run(&[], "git checkout -q .envrc").ok();
        assert_eq!(case.host("cat .envrc").ok(), "base");
        assert!(case.host("$SBX_TEST_BIN diff").ok().contains("+held"));
    });
}

#[test]
fn a_stash_of_the_users_edit_does_not_bring_back_the_change_that_it_overrode() {
    holding(&[Distinct, HostTools], |case| {
        override_a_held_change(case);
        case.run(&[], "git stash -q").exits(0);
        assert_eq!(case.run(&[], "cat .envrc").exits(0).stdout.trim(), "base");
        case.run(&[], "git stash pop -q").exits(0);
        assert_eq!(case.host("cat .envrc").ok(), "mine");
        assert!(case.host("$SBX_TEST_BIN diff").ok().contains("+held"));
    });
}

#[test]
fn what_was_held_for_a_repository_that_has_gone_is_kept() {
    holding(&[Distinct, HostTools], |case| {
        case.run(&[], "echo hook >.git/hooks/pre-commit; git config core.pager old").says(HELD);
        case.host("cd ..; mv project old; mkdir project").ok();
        case.host("$SBX_TEST_BIN diff").exits(0).says("has gone");
        let earlier = case.host("cat ~/.local/share/sbx/protected/*/earlier/*").ok();
        assert!(earlier.contains("hook") && earlier.contains("pager = old"), "{earlier}");
    });
}

#[test]
fn a_new_repository_at_the_same_path_gets_nothing_that_was_held_for_the_old() {
    holding(&[Distinct, HostTools], |case| {
        case.run(&[], "touch .git/hooks/pre-commit .envrc; git config core.pager old").says(HELD);
        sbx_testkit::wait_for_clock_tick();
        case.host("cd ..; mv project old; git clone -q old project").ok();
        let look = "test ! -e .git/hooks/pre-commit && test ! -e .envrc && ! git config core.pager";
        case.run(&[], look).exits(0).says("another checkout");
        case.run(&[], "git config user.name other").ok();
        assert!(case.host("$SBX_TEST_BIN diff").ok().contains("pager = old"));
        case.run(&[], "git config core.editor new").says("has replaced the one that was held");
        case.host("grep 'pager = old' ~/.local/share/sbx/protected/*/earlier/config.*").ok();
    });
}

#[test]
fn a_project_that_moves_during_a_run_is_said_to_be_unchecked() {
    holding(&[HostTools], |case| {
        let mut line = case.line(&[]);
        line.arg("--json");
        let running = case.start(line, &format!("touch started; {AWAIT_GO}; touch .envrc"));
        case.host("mv ../project ../moved; touch go").ok();
        let result = running.finish().exits(0).says("the project was moved").json();
        assert_eq!(result["enforcement"]["protected_paths"]["level"], "none");
        std::fs::rename(case.path("home/moved"), case.project()).unwrap();
        case.host("$SBX_TEST_BIN diff").exits(0).says(".envrc");
    });
}

#[test]
fn a_folder_that_the_user_puts_in_the_projects_place_is_left_alone() {
    holding(&[Distinct, HostTools], |case| {
        case.run(&[], "touch .git/hooks/pre-commit").says(HELD);
        let script = format!("touch started; {AWAIT_GO}; touch .envrc");
        let running = case.start(case.line(&[]), &script);
        case.host("mv ../project ../moved; mkdir ../project; touch ../project/sbx.toml go").ok();
        running.finish().exits(0).says("the project was moved");
        case.host("cd ..; rm project/sbx.toml && rmdir project && mv moved project").ok();
        case.host("$SBX_TEST_BIN diff").exits(0).says(".envrc");
        assert_eq!(held(case), [".git/hooks/pre-commit"]);
    });
}

#[test]
fn a_copy_that_a_command_puts_in_the_projects_place_is_checked() {
    holding(&[HostTools, OneShot], |case| {
        case.host("git init -q ../all/one").ok();
        let script = "cd ..; mv one moved && cp -a moved one; touch one/.envrc";
        case.run_in("home/all/one", &["--write", ".."], script).says(HELD);
        case.host("test ! -e ../all/one/.envrc").ok();
    });
}

#[test]
fn other_runs_read_the_project_file_of_before() {
    holding(&[Guards], |case| {
        case.host("echo dummy-secret > .env; echo 'hide = [\".env\"]' > sbx.toml").ok();
        let running =
            case.start(case.line(&[]), &format!(": > sbx.toml; touch started; {AWAIT_GO}"));
        let other = "$SBX_TEST_BIN run -- cat .env";
        case.host(other).fails().says("the one of before");
        case.host("touch go").ok();
        running.finish().exits(0).says(HELD);
        case.host(other).fails().says("sbx.toml that is held has no effect");
    });
}

#[test]
fn what_the_user_edits_between_an_instances_commands_stays() {
    holding(&[Mounts], |case| {
        if !case.subject.is_instance {
            return;
        }
        case.host("mkdir .husky; echo old | tee .envrc .husky/x").ok();
        lands(case, "true");
        case.host("echo mine | tee .envrc .husky/x; git config core.pager mine").ok();
        let show = "cat .envrc .husky/x; git config core.pager";
        let ran = case.host(&format!("$SBX_TEST_BIN exec i0 -c '{show}'; {show}"));
        assert!(!ran.stderr.contains(HELD), "{ran:#?}");
        assert_eq!(ran.ok(), ["mine"; 6].join("\n"));
    });
}

#[test]
fn what_a_plain_run_holds_does_not_block_the_changes_of_a_cow_run() {
    holding(&[Mounts, OneShot], |case| {
        case.run(&[], "touch .envrc .git/hooks/x").ok();
        let script = "git config user.name Ada; echo new > README";
        case.run(&["--cow"], script).exits(0).says("does not see what is held of .envrc");
        let applied = case.host("$SBX_TEST_BIN apply; cat README; git config user.name");
        assert_eq!(applied.says("still held").ok(), "new\nAda");
        assert_eq!(held(case), [".envrc", ".git/hooks/x"]);
    });
}

#[test]
fn what_cannot_be_held_is_moved_aside_and_named() {
    holding(&[Distinct], |case| {
        case.host("echo old > .envrc").ok();
        let script = "rm .envrc; mkfifo .envrc; head -c 9M /dev/zero > .mcp.json";
        case.run(&[], script).exits(0).says(".envrc.sbx-displaced").says(".mcp.json.sbx-displaced");
        assert_eq!(case.host("test ! -e .mcp.json; test -f .envrc; cat .envrc").ok(), "old");
    });
}

#[test]
fn what_the_store_cannot_take_is_moved_aside_too() {
    holding(&[Distinct], |case| {
        case.host("echo old > .envrc").ok();
        case.run(&[], "true").ok();
        // As on a full disk, no copy of the new contents can be written.
        let block =
            "cd ~/.local/share/sbx/protected/*/blobs; mkdir $(echo new | sha256sum | head -c 64)";
        case.host(block).ok();
        case.run(&[], "echo new > .envrc").exits(0).says(".envrc.sbx-displaced");
        assert_eq!(case.host("cat .envrc .envrc.sbx-displaced-1").ok(), "old\nnew");
        assert!(held(case).is_empty());
    });
}

#[test]
fn a_link_leads_no_write_of_sbxs_out_of_the_project() {
    holding(&[Distinct], |case| {
        case.host("mkdir ../private .zed; echo mine | tee ../private/tasks.json; echo old | tee .envrc .zed/tasks.json").ok();
        let script = "ln -sf ../private/tasks.json .envrc; rm -r .zed; ln -sT ../private .zed
            ln -s ../private .vscode";
        case.run(&[], script).exits(0).says(HELD);
        let show = "test ! -e .vscode; cat ../private/* .envrc .zed/tasks.json";
        assert_eq!(case.host(show).ok(), "mine\nold\nold");
        assert!(!case.host("$SBX_TEST_BIN diff").ok().contains("mine"));
    });
}

#[test]
fn a_workspace_holds_its_own_changes() {
    holding(&[Mounts, OneShot], |case| {
        case.host("$SBX_TEST_BIN workspace create w --path . >/dev/null").ok();
        case.run(&["-w", "w"], "echo new > .envrc").exits(0).says("with this -w");
        let script = "cd; test ! -e project/.envrc; $SBX_TEST_BIN apply -w w --allow-protected";
        assert_eq!(case.host(&format!("{script}; cat project/.envrc")).ok(), "new");
    });
}

#[test]
fn the_store_of_a_deleted_project_goes_unless_it_holds_something() {
    holding(&[Mounts, OneShot, Distinct], |case| {
        for (name, script) in [("holds", "touch .envrc"), ("gone", "true"), ("next", "true")] {
            case.dir(format!("home/{name}"));
            case.run_in(&format!("home/{name}"), &[], script).ok();
            case.host("rm -rf ../holds ../gone").ok();
        }
        let owners = "readlink ~/.local/share/sbx/protected/*/owner | xargs -n1 basename | sort";
        assert_eq!(case.host(owners).ok(), "holds\nnext");
    });
}

#[test]
fn a_folder_that_the_host_replaces_is_checked_from_then_on() {
    holding(&[Distinct], |case| {
        for replace in ["git rm -qrf .husky", "rm -r .husky; git checkout -q .husky"] {
            case.host("rm -f go; mkdir -p .husky; touch .husky/old; git add .husky").ok();
            let script = format!("touch started; {AWAIT_GO}; mkdir -p .husky; touch .husky/new");
            let running = case.start(case.line(&[]), &script);
            case.host(&format!("{replace}; touch go")).ok();
            running.finish().exits(0).says(HELD).says(".husky/new");
            case.host("test ! -e .husky/new; $SBX_TEST_BIN discard").ok();
        }
    });
}

#[test]
fn an_edit_that_may_be_the_users_outlasts_the_next_change() {
    holding(&[Mounts, OneShot], |case| {
        let running = case.start(case.line(&[]), &format!("touch started; {AWAIT_GO}"));
        case.host("echo mine > .envrc; touch go").ok();
        running.finish().exits(0).says("any edit of yours");
        case.run(&[], "echo theirs > .envrc").ok();
        assert_eq!(case.host("cat ~/.local/share/sbx/protected/*/earlier/.envrc.*").ok(), "mine");
    });
}

#[test]
fn a_large_new_folder_beside_protected_files_reaches_the_host() {
    holding(&[Mounts, OneShot, Distinct], |case| {
        case.host("mkdir .claude; touch .claude/settings.json; git add -A").ok();
        lands(case, "mkdir -p .claude/trees/x; cd .claude/trees/x; seq 2100 | xargs touch");
        assert_eq!(case.host("ls .claude/trees/x | wc -l").ok(), "2100");
        assert_eq!(case.run(&[], "ls .claude/trees/x | wc -l").ok(), "2100");
    });
}
