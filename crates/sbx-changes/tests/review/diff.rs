//! What the reader is shown.

use sbx_changes::{Apply, Output};

use crate::world::world;

#[test]
fn the_diff_is_gits_with_notes_for_what_git_cannot_carry() {
    let world = world!("seq 9 >a; echo 1 >gone; echo 1 >key; echo 1 >same");
    let review = world.cow(
        r"sed -i s/5/five/ a; printf '\0' >bin; mkdir empty; rm gone; chmod 600 key; echo 1 >same
        printf x >'new file'; chmod +x 'new file'",
    );
    let expected = r#"diff --git a/a b/a
--- a/a
+++ b/a
@@ -2,7 +2,7 @@
 2
 3
 4
-5
+five
 6
 7
 8
# added bin: binary
# added empty/: mode none to 755
diff --git a/gone b/gone
deleted file mode 100644
--- a/gone
+++ /dev/null
@@ -1,1 +0,0 @@
-1
# modified key: mode 644 to 600
diff --git "a/new file" "b/new file"
new file mode 100755
--- /dev/null
+++ "b/new file"
@@ -0,0 +1,1 @@
+x
\ No newline at end of file
"#;
    assert_eq!(String::from_utf8(world.diff(Output::Exact)).unwrap(), expected);
    let counts =
        |index: usize| review.line_counts(&review.changes()[index]).map(|n| (n.added, n.removed));
    assert_eq!([0, 1, 3].map(counts), [Some((1, 1)), None, Some((0, 1))]);
    std::fs::write(world.at("patch"), expected).unwrap();
    world.host("git apply --check ../patch");
}

#[test]
fn an_edit_does_not_hide_a_change_of_mode() {
    let world = world!("echo 1 >bin; echo 1 >key; echo 1 >tool; chmod 600 bin key");
    world.cow(
        r"printf '\0' >bin; for f in key new open tool; do echo 2 >$f; done
        chmod 666 bin key open; chmod +x tool",
    );
    let diff = String::from_utf8(world.diff(Output::Exact)).unwrap();
    let expected = [
        "# modified bin: binary, mode 600 to 666",
        "# modified key: mode 600 to 666",
        "# added open: mode none to 666",
    ];
    assert_eq!(diff.lines().filter(|line| line.starts_with('#')).collect::<Vec<_>>(), expected);
}

#[test]
fn only_gits_own_data_is_left_out() {
    let world = world!("git init -q; echo 1 >f");
    world.cow("git add f; git commit -qm first; echo 2 >.git/run.sh; echo x >.git/info/exclude");
    let review = world.pending.review().unwrap();
    let shown = review.shown();
    let shown: Vec<_> = shown.map(ToString::to_string).collect();
    assert_eq!(shown, ["modified .git/info/exclude", "added .git/run.sh"]);
}

#[test]
fn lost_history_does_not_pass_for_a_commit() {
    let world = world!("git init -q; git commit -q --allow-empty -m first; git branch work");
    let review = world
        .cow("git branch -qD work; cd .git/objects; set -- ??/*; rm $1; chmod +w $2; echo 1 >$2");
    let shown = review.shown();
    let shown: Vec<_> = shown.map(ToString::to_string).collect();
    for start in ["deleted .git/refs/heads/work", "deleted .git/objects", "modified .git/objects"] {
        assert!(shown.iter().any(|line| line.starts_with(start)), "{start}: {shown:?}");
    }
}

#[test]
fn a_commit_stays_out_of_the_patch_but_lands() {
    let world = world!("git init -q; echo 1 >f; git add f; git commit -qm first");
    world.cow("echo 2 >f; git commit -qam second; git branch config; echo 'echo hi' >.git/hooks/h");
    let diff = String::from_utf8(world.diff(Output::Exact)).unwrap();
    assert!(diff.lines().last().unwrap().starts_with("# not shown: git's own data"), "{diff}");
    assert!(diff.contains("# added .git/hooks/h (protected)\n") && diff.contains("# +echo hi\n"));
    std::fs::write(world.at("patch"), diff).unwrap();
    assert_eq!(world.host("git apply --check --numstat ../patch"), "1\t1\tf\n");
    assert_eq!(world.pending.apply(&Apply::all().skip_guarded(true)).unwrap().skipped.len(), 1);
    assert_eq!(
        world.host("git fsck; git status -s; git log --format=%s config"),
        "second\nfirst\n"
    );
}

#[test]
fn a_status_on_the_host_does_not_block_a_commit() {
    for (format, version) in [("sha1", 2), ("sha1", 4), ("sha256", 2), ("sha256", 4)] {
        let world = world!("echo 1 >f; echo 1 >g");
        world.host(&format!("git init -q --object-format={format}; git config index.version {version}; git add .; git commit -qm first"));
        world.cow("echo 2 >f; git commit -qam second");
        world.host("touch -d '1 hour ago' g; git status");
        let review = world.pending.review().unwrap();
        let conflicts: Vec<_> =
            review.changes().iter().filter(|change| change.conflicts()).collect();
        assert!(conflicts.is_empty(), "{conflicts:?}");
        world.host("echo 3 >g; git add g");
        assert!(world.pending.apply(&Apply::all()).unwrap_err().message().contains(".git/index"));
    }
}

fn shown(review: &sbx_changes::Review) -> Vec<String> {
    review.shown().map(ToString::to_string).collect()
}

#[test]
fn a_file_among_gits_data_is_named() {
    let id = "a".repeat(38);
    let world = world!("git init -q; git commit -q --allow-empty -m first");
    for path in [
        "src/.git/A/lib.sh",
        "src/.git/COMMIT_EDITMSG",
        ".git/A/lib.sh",
        ".git/LIB",
        ".git/refs/heads/lib",
        ".git/logs/lib",
        ".git/objects/pack/pack-1.pack",
        &format!(".git/objects/aa/{id}"),
    ] {
        let review = world.cow(&format!("mkdir -p $(dirname {path}); echo 'echo hi' >{path}"));
        assert_eq!(shown(&review), [format!("added {path}")]);
        world.pending.discard().unwrap();
    }
}

#[test]
fn a_packed_branch_that_goes_and_a_branch_that_loses_commits_are_named() {
    let commit = "git commit -q --allow-empty -m";
    let world = world!(&format!(
        "git init -qb main; {commit} 1; {commit} 2; git branch work; git pack-refs --all"
    ));
    for (script, named) in [
        ("git branch -qD work", ".git/packed-refs"),
        ("git reset -q --hard HEAD~", ".git/logs/refs/heads/main"),
        ("git reflog expire --expire=now main; git reset -q HEAD~", ".git/logs/refs/heads/main"),
        (&format!("{commit} 3 --amend"), ".git/logs/refs/heads/main"),
    ] {
        assert!(shown(&world.cow(script)).contains(&format!("modified {named}")), "{script}");
        world.pending.discard().unwrap();
    }
    let adds =
        format!("git switch -qc new; {commit} 3; git switch -q main; git merge -q new; git tag v1");
    assert_eq!(shown(&world.cow(&adds)), [""; 0]);
}

#[test]
fn only_untracked_files_that_the_host_ignores_are_folded() {
    let world = world!(
        r"git init -q; mkdir build src; printf 'build/\n*.o\n.env\n' >.gitignore; echo '!kept.o' >src/.gitignore
        echo 1 >build/tracked; git add -f build/tracked; echo '*.log' >.git/info/exclude"
    );
    let review = world.cow(
        "echo main.c >>.gitignore; mkdir build/x; echo 2 >build/tracked
        touch .env build/a build/x/b build/.envrc build/staged src/a.o src/a.log src/kept.o src/main.c
        git add -f build/staged",
    );
    let settings = sbx_git::Global::read(|_| Some("1".as_ref()), &world.at("home"));
    let source = [
        "added .env",
        "modified .gitignore",
        "added build/.envrc (protected)",
        "added build/staged",
        "modified build/tracked",
        "added src/kept.o",
        "added src/main.c",
    ];
    let folded = review.clone().ignoring(&settings, false);
    assert_eq!(shown(&folded), source);
    let lines = ["build", "src"].map(|top| format!("ignored files in {top}/ (changed paths: 2)"));
    assert_eq!(folded.summaries()[..2], lines);
    let listed = shown(&review.ignoring(&settings, true));
    assert_eq!(listed[..7], source);
    assert_eq!(
        listed[7..],
        ["added build/a", "added build/x/b", "added src/a.log", "added src/a.o"]
    );
}

#[test]
fn a_submodule_in_an_ignored_folder_is_not_folded() {
    let world = world!(
        "git init -q; echo vendor/ >.gitignore; git init -q vendor/lib; echo 1 >vendor/lib/x
        git -C vendor/lib add x; git -C vendor/lib commit -qm 1; git add -f vendor/lib"
    );
    let settings = sbx_git::Global::read(|_| Some("1".as_ref()), &world.at("home"));
    let review = world.cow("echo 2 >vendor/lib/x").ignoring(&settings, false);
    assert_eq!(shown(&review), ["modified vendor/lib/x"]);
}

#[test]
fn the_review_of_a_path_has_the_file_that_it_would_replace() {
    let review = world!("echo 1 >a").cow("rm a; mkdir a; touch a/x a/y b");
    assert_eq!(shown(&review.only(&["a/x".into()])), ["modified a/", "added a/x"]);
}
