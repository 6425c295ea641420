//! A day of git, one run for each step, gives the same inside as outside.

use sbx_testkit::{Ran, has_programs, skip};

use crate::case::Need::{Distinct, HostTools, Kept};
use crate::case::{Case, Need, conform};

/// Makes the repository `$1`, in which every branch differs in files that the host runs.
const SET_UP: &str = r#"
    git init -q $FORMAT ../library-$1; git -C ../library-$1 commit -q --allow-empty -m library
    git init -q $FORMAT $1; cd $1
    git config index.version $INDEX_VERSION
    mkdir -p .vscode/snippets .claude/commands .husky
    for name in code .pre-commit-config.yaml .envrc .vscode/{settings,extensions,snippets/a}.json \
        .claude/settings.json .claude/commands/fix.md .husky/pre-commit; do seq 9 > $name; done
    git add -A; git commit -qm base
    change() { for name in "${@:2}"; do sed -i "$1" $name; done; }
    git switch -qc ahead
    change 1s/$/a/ code .pre-commit-config.yaml .vscode/*.json .claude/settings.json .husky/*
    mkdir .zed; echo {} > .zed/tasks.json; echo {} > .mcp.json; git rm -qr .envrc .claude/commands
    git add -A; git commit -qm ahead
    git switch -qc aside main; change 9s/$/b/ code .pre-commit-config.yaml .vscode/settings.json
    git commit -qam aside
    git switch -qc clash main; change 1s/$/c/ code .pre-commit-config.yaml .vscode/settings.json
    git commit -qam clash; change 5s/$/c/ .envrc; git commit -qam more
    git switch -q main
    git worktree add -q -b far ../far-$1
    git init -q --bare $FORMAT .git/remote; git push -q .git/remote main ahead:feature
    git remote add origin .git/remote; git fetch -q origin
    git clone -q --bare ../../library-$1 .git/library"#;

const BRANCHES: &[&str] = &[
    "mkdir .cursor && echo {} > .cursor/mcp.json",
    "git stash -u && git stash drop",
    "git switch ahead",
    "git commit -am nothing",
    "git switch aside",
    "git merge --no-edit ahead",
    "git reset --hard HEAD~",
    "git rebase ahead",
    "git switch clash",
    "git merge ahead",
    "git merge --abort",
    "git rebase ahead",
    "git checkout --theirs . && git add -A && git rebase --continue",
    "git switch main",
    "git cherry-pick ahead clash~ aside",
    "git revert --no-edit HEAD",
    "git reset --hard origin/main",
    "echo x | tee -a .envrc .vscode/settings.json .husky/new && git stash -u",
    "git stash pop",
    "git restore . && git clean -fd",
    "git format-patch -1 --stdout ahead | git am",
    "GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -i -x true HEAD~",
    "git rebase --continue",
    "git bisect start clash origin/main",
    "git bisect reset",
    "git mv .pre-commit-config.yaml old.yaml && git rm -rq .vscode && git commit -m gone",
    "git checkout origin/main -- . && git commit -m back",
];

const SETTINGS: &[&str] = &[
    "git switch feature",
    "git push -u origin aside",
    "git branch -m aside beside",
    "git pull --ff-only",
    "git remote add up https://git.example.test/app.git",
    "git remote rename up upstream",
    "git config user.name Ada && git config alias.st status",
    "git st",
    "git branch -m far farther && git worktree prune && git worktree list | wc -l >&2",
    "git branch -D beside && git tag one && git gc",
    "git sparse-checkout set .husky",
    "git sparse-checkout disable",
];

const WORK_TREES: &[&str] = &[
    "git worktree add inner aside",
    "cd inner && git merge --no-edit ahead",
    "git worktree move inner moved",
    "git worktree remove moved",
    "git -c protocol.file.allow=always submodule add $PWD/.git/library libs/one >/dev/null \
     && git config -f .gitmodules submodule.libs/one.url ./library && git commit -am module",
    "cd libs/one && git config user.name Ada && git commit --allow-empty -m inner",
    "git commit -am bump && git mv libs/one libs/two && git commit -m moved",
    "git submodule deinit libs/two",
    "git submodule update --init",
    "git switch ahead",
    "git switch main && git rm libs/two && git commit -m removed",
];

/// What a command can tell of the repository.
const INSIDE: &str = "git status --porcelain=v2 --branch --show-stash; git diff; git for-each-ref
    ls $(git rev-parse --git-common-dir)/worktrees | wc -l
    git config --local --list | sed \"s|$PWD||; s/inside/outside/\" | sort";
/// And the user, once all is applied. Folders that stay behind empty do not count.
const OUTSIDE: &str = "find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 cksum";
const CLOCK: &str = "export GIT_EDITOR=true GIT_{AUTHOR,COMMITTER}_DATE='1700000000 +0000'";

#[derive(Clone, Copy)]
enum Place {
    Plain,
    LinkedWorktree,
    Workspace,
}

fn observed(ran: Ran) -> (i32, String) {
    (ran.code, ran.stdout.rsplit_once("STATE\n").expect("the step ran").1.into())
}

fn compare(case: &Case, place: Place, variables: &str, steps: &[&[&str]]) {
    case.init_git();
    for name in ["inside", "outside"] {
        case.host(&format!(
            "set -e -- {name}; mkdir -p ../day; cd ../day; {CLOCK}; {variables}; {SET_UP}"
        ))
        .ok();
    }
    let mut flags = Vec::new();
    let suffix = match place {
        Place::Plain => "",
        Place::LinkedWorktree => {
            let add = "for name in inside outside; do git -C ../day/$name switch -q --detach
                git -C ../day/$name remote set-url origin ../$name/.git/remote
                git -C ../day/$name worktree add -q ../$name-linked main; done";
            case.host(add).ok();
            "-linked"
        }
        Place::Workspace => {
            case.sbx(&["workspace", "create", "w", "--path", &case.text("home/day/inside")])
                .output()
                .unwrap();
            flags.extend(["-w", "w"]);
            ""
        }
    };
    let [inside, outside] = ["inside", "outside"].map(|name| format!("day/{name}{suffix}"));
    for step in steps.concat() {
        let script =
            format!("set +e; {CLOCK}; ({step}); code=$?; echo STATE; {INSIDE}; exit $code");
        let ran = case.run_in(&format!("home/{inside}"), &flags, &script);
        let expected = case.host(&format!("cd ../{outside}; {script}"));
        let said = format!("{step}\ninside: {}\noutside: {}", ran.stderr, expected.stderr);
        assert_eq!(observed(ran), observed(expected), "{said}");
    }
    case.host(&format!("cd ../{inside}; $SBX_TEST_BIN apply --allow-protected")).ok();
    let look = |dir| {
        case.host(&format!("cd ../{dir}; {OUTSIDE}; {INSIDE}")).ok().replace("inside", "outside")
    };
    assert_eq!(look(&inside), look(&outside));
}

fn on_engines(needs: &[Need], test: impl Fn(&Case)) {
    if has_programs(&["git"]) {
        conform(&[&[Kept("protected_paths"), HostTools], needs].concat(), |case| {
            if case.who == sbx_testkit::Who::User || crate::case::is_thorough() {
                test(case);
            }
        });
    }
}

const USUAL: &str = "FORMAT= INDEX_VERSION=2";

#[test]
fn a_day_in_a_plain_repository() {
    on_engines(&[Distinct], |case| {
        compare(case, Place::Plain, USUAL, &[BRANCHES, SETTINGS, WORK_TREES]);
    });
}

#[test]
fn a_day_in_a_linked_worktree() {
    on_engines(&[Distinct], |case| {
        if case.subject.engine != "bwrap" {
            compare(case, Place::LinkedWorktree, USUAL, &[BRANCHES, SETTINGS]);
        }
    });
}

#[test]
fn a_day_in_a_workspace() {
    on_engines(&[Distinct], |case| {
        if case.subject.engine == "native" {
            compare(case, Place::Workspace, USUAL, &[BRANCHES, SETTINGS]);
        }
    });
}

#[test]
fn a_day_with_reftable_sha256_and_index_version_4() {
    on_engines(&[Distinct], |case| {
        if case.host("git init -q --ref-format=reftable ../probe").code != 0 {
            skip("git 2.45");
        } else if case.subject.engine == "native" {
            let newest = "FORMAT='--ref-format=reftable --object-format=sha256' INDEX_VERSION=4";
            compare(case, Place::Plain, newest, &[BRANCHES, SETTINGS, WORK_TREES]);
        }
    });
}

#[test]
fn an_untracked_folder_can_be_stashed() {
    on_engines(&[], |case| {
        case.init_git();
        case.host("mkdir -p .vscode .claude/commands; touch .vscode/tasks.json .claude/commands/a")
            .ok();
        let ran = case.run(&[], "echo more >> README; git stash -uq && ls -A && git stash pop -q");
        assert!(!ran.stderr.contains("held"), "{ran:#?}");
        assert_eq!(ran.ok(), ".git\nREADME");
    });
}
