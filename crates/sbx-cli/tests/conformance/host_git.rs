//! The host's git obeys nothing that a command wrote. Each route is also taken without a sandbox,
//! to show that it leads somewhere.

use crate::case::Case;
use crate::case::Need::Distinct;
use crate::git::holding;

/// What the user has set up, what the command does, and what the user does next.
type Route = [&'static str; 3];

/// In the command's part, `evil FILE` writes a program that leaves a mark.
const EVIL: &str = "evil() { printf '#!/bin/sh\\ntouch ~/mark\\n' > $1; chmod +x $1; }; evil evil
    monitor=\"[core]\nfsmonitor = $PWD/evil\"";
const COMMIT: &str = "git commit --allow-empty -m x";
const PAUSED: &str = "for n in 1 2; do echo $n > README; git commit -qam $n; done
    GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -i HEAD~2";
const NESTED: &str = "git init -q lib; git -C lib commit -q --allow-empty -m x";

fn are_closed(routes: &[Route]) {
    holding(&[Distinct], |case| {
        for (number, route) in routes.iter().enumerate() {
            assert!(is_obeyed(case, &format!("open{number}"), route, false), "{route:#?}");
            assert!(!is_obeyed(case, &format!("shut{number}"), route, true), "{route:#?}");
        }
    });
}

fn is_obeyed(case: &Case, name: &str, [set_up, plant, next]: &Route, is_inside: bool) -> bool {
    case.host(&format!("rm -f ~/mark; cp -a . ../{name}; cd ../{name}; {set_up}")).ok();
    let plant = format!("{EVIL}; {plant}");
    let planted = match is_inside {
        true => case.run_in(&format!("home/{name}"), &[], &plant),
        false => case.host(&format!("cd ../{name}; {plant}; rm -f ~/mark")),
    };
    println!("{planted:#?}");
    case.host(&format!("cd ../{name}; {next}"));
    case.path("home/mark").exists()
}

#[test]
fn no_hook_is_obeyed() {
    are_closed(&[
        ["", "evil .git/hooks/pre-commit", COMMIT],
        ["rm -r .git/hooks", "mkdir .git/hooks; evil .git/hooks/pre-commit", COMMIT],
        ["touch script; ln -s ../../script .git/hooks/pre-commit", "evil script", COMMIT],
        ["ln -s ../../script .git/hooks/pre-commit", "evil script", COMMIT],
        ["git config core.hooksPath a/b", "mkdir -p a/b; evil a/b/pre-commit", COMMIT],
        ["mkdir a; git config core.hooksPath a", "evil a/pre-commit", COMMIT],
        [
            "git worktree add -q inner; git config core.hooksPath a",
            "mkdir inner/a; evil inner/a/pre-commit",
            "cd inner; git commit --allow-empty -m x",
        ],
        ["git config --global core.hooksPath .g", "mkdir .g; evil .g/pre-commit", COMMIT],
    ]);
}

#[test]
fn no_configuration_is_obeyed() {
    are_closed(&[
        ["", "git config core.fsmonitor $PWD/evil", "git status"],
        ["", "echo \"$monitor\" | cat .git/config - > new; mv new .git/config", "git status"],
        ["", "echo \"$monitor\" > x; git config include.path ../x", "git status"],
        ["git config include.path ../team", "echo \"$monitor\" > team", "git status"],
        ["touch watch; git config core.fsmonitor ./watch", "evil watch", "git status"],
        [
            "",
            "git config extensions.worktreeConfig true; echo \"$monitor\" > .git/config.worktree",
            "git status",
        ],
        [
            "git config filter.f.clean 'touch ~/mark'",
            "echo '* filter=f' > .git/info/attributes",
            "git add -A",
        ],
    ]);
}

#[test]
fn no_other_git_directory_is_obeyed() {
    const COPY: &str = "cp -rL .git new; echo \"$monitor\" >> new/config";
    let after_copy = |rest: &str| &*format!("{COPY}; {rest}").leak();
    are_closed(&[
        ["", after_copy("mv .git old && mv new .git"), "git status"],
        ["", after_copy("echo ../new > .git/commondir"), "git status"],
        [
            "",
            after_copy("git config -f new/config core.worktree $PWD; cp -r new/* .; : > .git/HEAD"),
            "git status",
        ],
        [
            "git worktree add -q inner",
            after_copy("echo gitdir: ../new > inner/.git"),
            "git -C inner status",
        ],
        [
            "mkdir .zed; touch .zed/a; git add .zed",
            format!("cd .zed; {NESTED}; git add lib; echo \"$monitor\" >> lib/.git/config").leak(),
            "git status",
        ],
        ["rm -rf .git", "git init -q; git config core.fsmonitor $PWD/evil", "git status"],
        [
            format!("{NESTED}; git submodule -q add ./lib lib").leak(),
            "echo \"$monitor\" >> lib/.git/config",
            "git status",
        ],
        [
            format!("{NESTED}; git add lib").leak(),
            "echo \"$monitor\" >> lib/.git/config",
            "git status",
        ],
        [
            "",
            format!("{NESTED}; git add lib; echo \"$monitor\" >> lib/.git/config").leak(),
            "git status",
        ],
    ]);
}

#[test]
fn no_step_added_to_an_operation_is_obeyed() {
    are_closed(&[
        [
            PAUSED,
            "echo 'exec ./evil' >> .git/rebase-merge/git-rebase-todo",
            "git rebase --continue",
        ],
        [
            "git commit -q --allow-empty -m 1",
            "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i -x ./evil HEAD~",
            "git rebase --continue",
        ],
        [
            PAUSED,
            "git commit --amend -m other; mkdir git-merge-a; evil git-merge-a/b
            echo a/b > .git/rebase-merge/strategy",
            "git rebase --continue",
        ],
    ]);
}
