//! Committing from inside, in every kind of work tree.

use sbx_testkit::has_programs;

use crate::case::Need::{Guards, HostTools, Kept, Mounts};
use crate::case::{AWAIT_GO, Case, Need, conform};

const COMMIT: &str =
    "echo x >> new && git add -A && git commit -qm second && git log -1 --format='%an <%ae> %s'";
const COMMITTED: &str = "Test User <test@example.com> second";

fn in_repository(needs: &[Need], test: impl Fn(&Case)) {
    if has_programs(&["git"]) {
        conform(needs, |case| {
            case.init_git();
            test(case);
        });
    }
}

/// Runs `test` in a repository, on each engine that holds changes to protected paths.
#[cfg(target_os = "linux")]
pub(crate) fn holding(needs: &[Need], test: impl Fn(&Case)) {
    in_repository(&[&[Kept("protected_paths")], needs].concat(), test);
}

fn add_submodule(case: &Case) {
    case.host("git clone -q . ../library; git -c protocol.file.allow=always submodule add -q ../library libs/one; git commit -qm module").ok();
}

#[test]
fn a_commit_works_from_the_top_and_from_a_subfolder() {
    in_repository(&[], |case| {
        case.dir("home/project/sub");
        assert_eq!(case.run(&[], COMMIT).ok(), COMMITTED);
        assert_eq!(case.run_in("home/project/sub", &[], COMMIT).ok(), COMMITTED);
        assert_eq!(case.host("git status --porcelain; git rev-list --count HEAD").ok(), "3");
    });
}

#[test]
fn a_commit_works_in_a_linked_worktree_and_in_a_submodule() {
    in_repository(&[HostTools], |case| {
        add_submodule(case);
        case.host("git worktree add -q ../linked").ok();
        for dir in ["home/linked", "home/project/libs/one"] {
            assert_eq!(case.run_in(dir, &[], COMMIT).ok(), COMMITTED);
            assert_eq!(case.run_in(dir, &["--workdir", "/workspace"], COMMIT).ok(), COMMITTED);
        }
        assert_eq!(case.run(&[], &format!("cd libs/one && {COMMIT}")).ok(), COMMITTED);
    });
}

#[test]
fn hooks_and_pointers_of_worktrees_and_submodules_are_protected() {
    in_repository(&[Guards, HostTools], |case| {
        add_submodule(case);
        case.host("git worktree add -q ../linked; git config core.hooksPath tools/hooks; mkdir -p tools/hooks").ok();
        let shared = case.text("home/project/.git");
        let guarded = [
            ("home/linked", format!(".git {shared}/config {shared}/hooks/x {shared}/worktrees/linked/commondir")),
            ("home/project/libs/one", format!(".git {shared}/modules/libs/one/config")),
            ("home/project", "libs/one/.git .git/modules/libs/one/hooks/x .git/worktrees/linked/commondir tools/hooks/x".into()),
        ];
        for (dir, paths) in guarded {
            let script = format!(
                "for path in {paths} plain; do touch $path 2>/dev/null && echo $path; done"
            );
            assert_eq!(case.run_in(dir, &case.strict(), &script).ok(), "plain");
        }
        case.run(&[], "git worktree prune; true").ok();
        case.host("git -C ../linked status").ok();
    });
}

#[test]
fn what_git_runs_from_the_work_tree_is_protected() {
    in_repository(&[Guards, HostTools], |case| {
        case.host(
            "mkdir -p scripts .git/hooks .hooks; touch scripts/{linked,chained,plain} team.gitconfig
            ln -s ../../scripts/linked .git/hooks/pre-commit; ln -s ../scripts/chained .hooks/pre-push
            git worktree add -q inner; mkdir inner/.hooks
            git init -q lib; git -C lib commit -q --allow-empty -m first; git submodule -q add ./lib lib
            mkdir lib/.hooks
            git config --global core.hooksPath .hooks
            git config --global include.path $PWD/team.gitconfig",
        )
        .ok();
        let paths = "scripts/linked scripts/chained {.,inner,lib}/.hooks/x lib/.git/config \
                     lib/.git/hooks/x team.gitconfig scripts/plain";
        let script = format!("for path in {paths}; do touch $path 2>/dev/null && echo $path; done");
        assert_eq!(case.run(&case.strict(), &script).ok(), "scripts/plain");
        assert_eq!(case.run(&[], &format!("cd lib && {COMMIT}")).ok(), COMMITTED);
    });
}

#[test]
fn a_head_planted_in_the_project_is_named() {
    in_repository(&[HostTools], |case| {
        case.run(&[], "cp .git/HEAD .").exits(0).says("HEAD");
    });
}

#[test]
fn a_submodule_can_keep_its_refs_in_a_reftable() {
    in_repository(&[HostTools], |case| {
        add_submodule(case);
        // Before 2.46 git cannot migrate, and the folder stands in.
        case.host(
            "cd libs/one; git_dir=$(git rev-parse --git-dir); rm -r $git_dir/logs
            git refs migrate --ref-format=reftable || mkdir $git_dir/reftable",
        )
        .ok();
        let script =
            format!("cd libs/one && touch $(git rev-parse --git-dir)/reftable/x && {COMMIT}");
        assert_eq!(case.run(&[], &script).ok(), COMMITTED);
    });
}

#[test]
fn status_is_the_same_inside_outside_and_during_the_run() {
    in_repository(&[HostTools], |case| {
        case.file("home/.config/git/ignore", "*.swp\nstarted\ngo\n");
        case.host("echo more >> README; touch untracked a.swp").ok();
        let status = "git status --porcelain";
        let before = case.host(status).ok();
        let running = case.start(case.line(&[]), &format!("{status}; touch started; {AWAIT_GO}"));
        assert_eq!(case.host(&format!("{status}; touch go")).ok(), before);
        assert_eq!(running.finish().ok(), before);
        assert_eq!(case.host(status).ok(), " M README\n?? untracked");
    });
}

#[test]
fn the_identity_follows_includes_and_leaves_credentials_behind() {
    in_repository(&[Kept("file_read"), HostTools], |case| {
        case.file(
            "home/.work",
            "[user]\nemail = work@example.com\n[http]\nextraHeader = Authorization: dummy-secret\n",
        );
        case.host("git config --global 'includeIf.gitdir:~/project/.path' .work").ok();
        assert!(case.host("git config --list").ok().contains("dummy-secret"));
        assert_eq!(case.run(&[], "git config user.email").ok(), "work@example.com");
        assert!(!case.run(&[], "git config --list").ok().contains("dummy-secret"));
    });
}

#[test]
fn a_pointer_is_followed_only_if_its_target_points_back() {
    in_repository(&[Mounts], |case| {
        case.host("git worktree add -q ../linked; mkdir ../forged ../forged2; cp ../linked/.git ../forged; echo \"gitdir: $PWD/.git\" > ../forged2/.git").ok();
        let probe = format!("cat {}", case.text("home/project/.git/HEAD"));
        case.run_in("home/forged", &[], &probe).fails();
        case.run_in("home/forged2", &[], &probe).fails();
        case.run_in("home/linked", &[], &probe).ok();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_hidden_tracked_file_stops_no_git_command_and_is_never_committed() {
    holding(&[Guards, HostTools], |case| {
        case.host("echo old > .env; git add .env; git commit -qm env; echo dummy-secret > .env")
            .ok();
        let script =
            format!("set -e; git diff; git status --short; {COMMIT}; git show --stat HEAD");
        for version in [2, 4] {
            case.host(&format!("git update-index --index-version {version}")).ok();
            let shown = case.run(&["--hide", ".env"], &script).ok();
            assert!(shown.starts_with(COMMITTED) && !shown.contains(".env"), "{shown}");
            assert_eq!(case.host("git status --short").ok(), " M .env");
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_hidden_file_is_tracked_again_although_the_users_git_has_the_index() {
    holding(&[Guards, HostTools, Need::Distinct], |case| {
        case.host("echo dummy-secret > README").ok();
        let running = case.start(
            case.line(&["--hide", "README"]),
            &format!("touch started; {AWAIT_GO}; rm go started"),
        );
        let lock = case.file("home/project/.git/index.lock", "");
        // However slow the machine, the lock must not pass for a stale one.
        case.host("touch -d tomorrow .git/index.lock; touch go").ok();
        sbx_testkit::wait_until("the command ends", || !case.project().join("started").exists());
        std::fs::remove_file(lock).unwrap();
        assert_eq!(running.finish().exits(0).stderr, "");
        assert_eq!(case.host("git status --short").ok(), " M README");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn nor_does_one_in_a_submodule_or_in_a_run_that_writes_nothing_to_the_project() {
    holding(&[Mounts, crate::case::Need::OneShot], |case| {
        add_submodule(case);
        case.host("echo dummy-secret | tee README libs/one/README").ok();
        let look = "git diff && git -C libs/one diff";
        let commit = format!("{look} && {COMMIT}");
        for (flag, script) in [("--read-only", look), ("--cow", &commit)] {
            let flags = [flag, "--hide", "README", "--hide", "libs/one/README"];
            assert!(!case.run(&flags, script).ok().contains("README"));
        }
        let status =
            case.host("$SBX_TEST_BIN apply; git status --short; git -C libs/one status --short");
        assert_eq!(status.ok(), " M README\n m libs/one\n M README");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn git_runs_on_a_host_with_system_settings() {
    use sbx_testkit::Run;

    if !has_programs(&["git", "unshare", "setpriv"]) {
        return;
    }
    conform(&[Kept("file_read"), HostTools, Need::Distinct], |case| {
        case.init_git();
        case.file("etc/gitconfig", "[alias]\nsystem = status -s\n");
        case.file("etc/gitattributes", "*.none text\n");
        let script = format!(
            "mount --bind {} /etc && exec setpriv --inh-caps=-all --ambient-caps=-all \"$@\" -c 'touch README; git system'",
            case.text("etc")
        );
        let mut unshare = case.command("unshare");
        unshare.args(["-cm", "--keep-caps", "sh", "-c", &script, "sh"]).arg(case.sbx_path());
        if case.command("unshare").args(["-cm", "true"]).run().code != 0 {
            return sbx_testkit::skip_privileged("a mount namespace");
        }
        assert_eq!(unshare.args(case.line(&[]).get_args()).run().exits(0).stderr, "");
    });
}
