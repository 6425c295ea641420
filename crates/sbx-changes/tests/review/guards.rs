//! An untrusted layer.

use rustix::fs::{CWD, RenameFlags, renameat_with};
use sbx_changes::{Apply, Guard, Output};

use crate::world::world;

#[test]
fn what_the_host_would_run_needs_an_option() {
    let world = world!("git init -q; git init -q --bare bare; mkdir ci; echo 1 >ci/run");
    let pending = world.pending.clone().protect([world.at("project/ci/run")]);
    let before = world.snapshot();
    for script in [
        "echo x >.git/hooks/pre-commit",
        "echo x >>.git/config",
        "echo x >.git/commondir",
        "mkdir -p .git/modules/m/hooks; echo x >.git/modules/m/hooks/h",
        "ln -s ../elsewhere .git/modules",
        "git init -q a/b",
        "git init -q --bare plain",
        "mkdir sub; echo gitdir: x >sub/.git",
        "mkdir sub; echo x >sub/.envrc",
        "echo x >SBX.toml",
        "echo x >>bare/config",
        "echo x >bare/objects/info/alternates",
        "ln -s ../elsewhere bare/modules",
        "rm -r .git",
        "echo 2 >ci/run",
        "rm -r ci; ln -s elsewhere ci",
        "echo x >tool; chmod u+s tool",
    ] {
        world.cow(&format!("{script}; echo 1 >plain.txt"));
        let error = pending.apply(&Apply::all()).expect_err(script);
        assert!(error.hint().contains("--allow-protected"), "{error}");
        assert_eq!(world.snapshot(), before, "{script}");
        pending.discard().unwrap();
    }
}

#[test]
fn a_repository_cannot_be_landed_in_two_halves() {
    let world = world!("echo stray >HEAD");
    world.cow("git init -q --bare d; rm d/HEAD");
    world.pending.apply(&Apply::all()).unwrap();
    world.cow("echo 'ref: refs/heads/main' >d/HEAD; mkdir e; echo 1 >e/HEAD");
    assert_eq!(world.listed(), ["added d/HEAD (protected)", "added e/HEAD"]);
}

#[test]
fn each_option_lands_only_its_own_kind() {
    let world = world!("mkdir old; echo 1 >old/.envrc; echo 1 >old/f");
    world.cow("rm -r old; echo 1 >old; echo 1 >plain; echo 1 >tool; chmod 4755 tool");
    let skipping = Apply::all().skip_guarded(true);
    let applied = world.pending.apply(&skipping).unwrap();
    let skipped: Vec<_> = applied.skipped.iter().map(|change| change.guard().unwrap()).collect();
    assert_eq!(skipped, [Guard::Protected, Guard::Special]);
    assert_eq!(world.host("find . -type f | sort"), "./old/.envrc\n./plain\n");
    world.pending.apply(&skipping.allow_protected(true)).unwrap();
    assert_eq!(world.listed(), ["added tool (device or setuid)"]);
    world.pending.apply(&Apply::all().allow_special(true)).unwrap();
    assert_eq!(world.host("cat old; stat -c %a tool"), "1\n4755\n");
}

#[test]
fn no_link_is_followed_out_of_the_project() {
    let world = world!("mkdir ../out d; echo 1 >../out/f; ln -s ../out dir; ln -s ../out/f file");
    world.cow(
        "rm dir file; mkdir dir; echo 2 >dir/f; echo 2 >file; echo 2 >d/f; ln -s ../out/f new",
    );
    world.host("rmdir d; ln -s ../out d");
    assert!(!String::from_utf8(world.diff(Output::Exact)).unwrap().contains("1\n-"));
    world.pending.apply(&Apply::all().force(true)).unwrap();
    assert_eq!(world.host("cat ../out/* dir/f file d/f"), "1\n2\n2\n2\n");
}

#[test]
fn awkward_files_are_listed_and_landed_promptly() {
    let world = world!("");
    world.cow(
        "mkfifo pipe; truncate -s 1T huge; echo 1 >>huge; mkdir d; echo 1 >d/f; chmod 0 d/f d",
    );
    let diff = String::from_utf8(world.diff(Output::Exact)).unwrap();
    assert!(
        diff.contains("+1\n# added huge: too large to show\n# added pipe: not a regular file"),
        "{diff}"
    );
    world.pending.apply(&Apply::paths(["huge"])).unwrap();
    world.pending.apply(&Apply::all()).unwrap();
    let seen =
        world.host("stat -c '%a %F' pipe d d/f; tail -c2 huge; test $(stat -c %b huge) -lt 999");
    assert_eq!(seen, "644 fifo\n0 directory\n0 regular file\n1\n");
}

#[test]
fn a_very_deep_tree_is_named_and_can_be_discarded() {
    let world = world!("");
    let review = world.cow("mkdir -p $(seq 3000 | sed 's/.*/dd/' | tr '\\n' /); echo 1 >f");
    assert_eq!(review.changes()[0].guard(), Some(Guard::TooDeep));
    assert!(world.pending.apply(&Apply::all().allow_protected(true).allow_special(true)).is_err());
    world.pending.apply(&Apply::paths(["f"])).unwrap();
    world.pending.discard().unwrap();
    assert_eq!(world.host("ls; find ../store -name dd"), "f\n");
}

#[test]
fn long_names_cannot_make_every_path_huge() {
    let world = world!("");
    let review = world.cow("mkdir -p $(printf '%0250d/' $(seq 100))");
    let [change] = review.changes() else { panic!("one folder is named") };
    assert_eq!((change.guard(), change.path().iter().count()), (Some(Guard::TooDeep), 17));
}

#[test]
fn a_live_run_cannot_make_a_review_fail() {
    let world = world!("");
    let _run = world.pending.begin().unwrap();
    let [folder, file] = ["upper/a", "upper/b"].map(|name| world.pending.layer().join(name));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(&file, "").unwrap();
    std::thread::scope(|scope| {
        let reviews = scope.spawn(|| (0..500).try_for_each(|_| world.pending.review().map(drop)));
        while !reviews.is_finished() {
            renameat_with(CWD, &folder, CWD, &file, RenameFlags::EXCHANGE).unwrap();
        }
        reviews.join().unwrap().unwrap();
    });
}

#[test]
fn nothing_for_people_carries_an_escape() {
    let world = world!("");
    world.cow(r#"printf '\033[2J\r\n' >"$(printf 'a\033[2J\n\377\342\200\256')""#);
    assert_eq!(world.listed(), [r"added a\u{1b}[2J\n\xff\u{202e}"]);
    assert!(!world.diff(Output::Terminal).iter().any(|byte| matches!(byte, 0x1b | b'\r')));
    assert!(world.diff(Output::Exact).ends_with(b"+\x1b[2J\r\n"));
}
