//! Layers with more names than are loaded at once, and the news of a live run.

use std::path::PathBuf;

use sbx_changes::{Apply, Doubt, Feed};

use crate::world::{SNAPSHOT, World, world};

const START: &str = "mkdir old gone; cd old; seq 400 | xargs touch; cp * ../gone";
const SCRIPT: &str =
    "rm -r gone; mkdir new; for n in $(seq 400); do echo 2 >old/$n; echo 2 >new/$n; done";

fn run_unlisted(world: &World, script: &str) -> String {
    let run = world.pending.begin().unwrap();
    let printed = world.inside(&run, script);
    run.finish_unlisted().unwrap();
    printed
}

fn conflicts(world: &World) -> Vec<String> {
    world.listed().into_iter().filter(|line| line.contains("conflict")).collect()
}

#[test]
fn single_paths_land_and_go_and_conflicts_are_kept() {
    let world = world!(START);
    run_unlisted(&world, SCRIPT);
    world.host("echo mine >old/7; echo mine >gone/mine");
    world.pending.apply(&Apply::paths(["new/5", "old/5", "gone/5"])).unwrap();
    world.pending.discard_paths(&["new/6", "old/6", "gone/6"].map(PathBuf::from)).unwrap();
    assert_eq!(world.host("ls new; cat old/5 old/6; test ! -e gone/5"), "5\n2\n");
    assert_eq!(run_unlisted(&world, "ls gone; ls new | wc -l; rm new/8"), "6\n399\n");
    world.host("echo mine >new/8; echo mine >new/9");
    run_unlisted(&world, "echo 3 >>new/8");
    let expected = ["deleted gone/mine", "modified new/9", "modified old/7"];
    assert_eq!(conflicts(&world), expected.map(|line| format!("{line} (conflict)")));
    assert_eq!(world.pending.review_at(&["old/7".into()]).unwrap().changes().len(), 1);

    let seen = run_unlisted(&world, SNAPSHOT);
    world.pending.apply(&Apply::paths(["old", "gone"]).force(true)).unwrap();
    assert!(world.pending.has_changes().unwrap());
    world.pending.apply(&Apply::paths(["new"]).force(true)).unwrap();
    assert_eq!(world.snapshot(), seen);
    assert!(!world.pending.layer().join("upper").exists());
}

#[test]
fn a_file_is_moved_into_the_project_unless_a_copy_would_differ() {
    if !sbx_testkit::has_programs(&["python3"]) {
        return;
    }
    let world = world!("echo 1 >edited");
    let tag = r#"python3 -c 'import os; os.setxattr("tagged", "user.tag", b"x")'"#;
    run_unlisted(&world, &format!("echo 2 >>edited; touch new tagged one; ln one two; {tag}"));
    let inodes = |dir| world.host(&format!("cd {dir}; stat -c %i edited new tagged one two"));
    let held = inodes("../store/*/layer/upper");
    world.pending.apply(&Apply::all()).unwrap();
    let landed = inodes(".");
    let is_moved: Vec<_> = held.lines().zip(landed.lines()).map(|(a, b)| a == b).collect();
    assert_eq!(is_moved, [true, true, false, false, false]);
    let names = "python3 -c 'import os; print([a for f in os.listdir() for a in os.listxattr(f)])'";
    assert_eq!(world.host(names), "[]\n");

    // A default ACL with entries for the owner, the group, a mask and others.
    let acl =
        "struct.pack('<I' + 'HHi' * 4, 2, *[n for tag in (1, 4, 16, 32) for n in (tag, 7, -1)])";
    run_unlisted(&world, "touch shared");
    world.host(&format!(
        "python3 -c \"import os, struct; os.setxattr('.', 'system.posix_acl_default', {acl})\""
    ));
    world.pending.apply(&Apply::all()).unwrap();
    assert_eq!(world.host(names), "['system.posix_acl_access']\n");
}

#[test]
fn a_damaged_record_of_many_makes_every_change_a_conflict() {
    for damage in ["rm", "truncate -s 0", "truncate -s -3000", "fallocate -p -o 8192 -l 4096"] {
        let world = world!(START);
        run_unlisted(&world, SCRIPT);
        world.host(&format!("{damage} ../store/*/baseline.sorted; echo mine >old/7"));
        run_unlisted(&world, "echo 3 >old/7");
        assert_eq!(world.pending.review().unwrap().doubt(), Some(Doubt::Damaged), "{damage}");
        world.pending.apply(&Apply::paths(["new/1"]).force(true)).unwrap();
        assert_eq!(conflicts(&world).len(), 1200, "{damage}");
    }
}

#[test]
fn a_folder_that_was_partly_scanned_becomes_no_change() {
    let world = world!("mkdir d; touch d/g");
    run_unlisted(&world, ": >>d/g; touch d/new keep");
    world.host("rm -r d");
    world.pending.discard_paths(&["d/new".into()]).unwrap();
    assert_eq!(world.listed(), ["added keep"]);
}

#[test]
fn a_write_through_a_mapping_is_held_even_after_a_review() {
    if !sbx_testkit::has_programs(&["python3"]) {
        return;
    }
    let world = world!("printf AAAA >db; mkfifo ../mapped ../reviewed");
    let script = "import mmap, os; m = mmap.mmap(os.open('db', os.O_RDWR), 0); m[0] = 66; m[0] = 65
open('../mapped', 'w').close(); open('../reviewed').close(); m[:] = b'BBBB'";
    std::thread::scope(|scope| {
        scope.spawn(|| run_unlisted(&world, &format!("python3 -c \"{script}\"")));
        world.host("cat ../mapped");
        let listed = world.listed();
        world.host(": >../reviewed");
        assert_eq!(listed, [""; 0]);
    });
    assert_eq!(world.listed(), ["modified db"]);
}

#[test]
fn a_file_beside_a_named_path_still_guards_it() {
    let world = world!("true");
    run_unlisted(&world, "mkdir bare; touch bare/HEAD bare/config; chmod 0 bare");
    let refusal = world.pending.apply(&Apply::paths(["bare/config"])).unwrap_err();
    assert!(refusal.message().contains("bare/config (protected)"), "{refusal}");
}

#[test]
fn a_feed_gives_each_change_once_whoever_looks_first() {
    for is_reviewed_first in [false, true] {
        let world = world!(START);
        run_unlisted(&world, SCRIPT);
        let run = world.pending.begin().unwrap();
        let mut feed = world.pending.feed().unwrap();
        let news = |feed: &mut Feed, script| {
            world.inside(&run, script);
            is_reviewed_first.then(|| world.listed());
            feed.take_changes()
                .unwrap()
                .changes()
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
        };
        assert_eq!(news(&mut feed, "cat old/* new/*"), [""; 0]);
        assert_eq!(news(&mut feed, "echo 3 >>new/1"), ["added new/1"]);
        assert_eq!(news(&mut feed, "rm old/2 new/2"), ["deleted old/2"]);
        assert_eq!(
            news(&mut feed, "rm old/3; mkdir -p a/b; touch a/b/f"),
            ["added a/b/f", "deleted old/3"]
        );
        assert_eq!(news(&mut feed, "echo 3 >>a/b/f"), ["added a/b/f"]);
        assert_eq!(news(&mut feed, "mv a z"), ["added z/b/f"]);
        assert_eq!(news(&mut feed, "mkdir gone; echo 3 >gone/1"), ["modified gone/1"]);
        assert_eq!(news(&mut feed, "rm gone/1"), ["deleted gone/1"]);
        assert_eq!(news(&mut feed, "true"), [""; 0]);
    }
}
