//! Renaming a folder of an overlay's lower layer.

use sbx_testkit::{Run, has_programs};

use crate::world::World;

const TREE: &str = "mkdir -p old/sub/deep old/sealed old/empty into; echo a >old/a; echo b >old/sub/deep/b; echo c >old/sealed/c
                    ln -s a old/link; chmod 400 old/a; chmod 555 old/sealed; touch -d @5 old/a old/sub; echo x >into/x";
const LIST: &str = "find . -mindepth 1 -not -path './.git*' -printf '%p %y %m %l\\n' | sort; stat -c %Y into/new/a; cat into/new/sub/deep/b";
const RENAME: &str = "perl -e 'rename $ARGV[0], $ARGV[1] or die \"$!\\n\"'";

#[test]
fn under_cow_a_folder_moves_as_it_does_outside() {
    for world in World::all().filter(|_| has_programs(&["git", "perl"])) {
        world.init_git();
        world.host(&format!("{TREE}; git add -A; git commit -qm tree; cp -a . ../direct")).ok();
        let work = format!("{RENAME} old into 2>&1 || git mv old into/new; git status -s; {LIST}");
        let outside = world.host(&format!("cd ../direct; {work}")).ok();
        assert!(outside.starts_with("Directory not empty\nR "), "{outside}");
        assert_eq!(world.line("run --cow sh -ec").arg(&work).run().ok(), outside);
        assert!(world.project().join("old/a").exists());
        world.sbx("diff --stat").ok();
    }
}

#[test]
fn a_moved_folder_lands() {
    let world = World::new();
    if has_programs(&["perl"]) {
        world.host(&format!("{TREE}; chmod 755 old/sealed; cp -a . ../direct; mv ../direct/old ../direct/into/new")).ok();
        world.line("run --cow -c").arg(format!("{RENAME} old/ into/new/")).run().ok();
        world.sbx("apply").ok();
        world.host("diff -r . ../direct").ok();
    }
}

#[test]
fn a_folder_with_a_guard_in_it_stays_whole() {
    for world in World::all().filter(|_| has_programs(&["perl"])) {
        world.host(&format!("{TREE}; echo dummy >old/sub/deep/.env")).ok();
        let list = "find old -printf '%p %y %m\\n' | sort; ls -A";
        let script = format!(
            "({list}) >/tmp/before; ! {RENAME} old new; ({list}) | diff - /tmp/before; ! cat old/sub/deep/.env"
        );
        world.line("run --cow --hide old/sub/deep/.env sh -ec").arg(script).run().ok();
        assert_eq!(world.sbx("diff --stat").ok(), "");
    }
}

#[test]
fn a_folder_of_the_image_or_of_a_snapshot_is_renamed_and_not_copied() {
    for world in World::all().filter(World::has_workspace) {
        // BusyBox copies when a rename fails, and a pipe that is copied is another.
        let moves = |folder: &str| {
            format!(
                "mkfifo {folder}/pipe; exec 3<>{folder}/pipe; echo same >&3; mv {folder} /moved; busybox timeout 20 busybox head -1 /moved/pipe; [ ! -e {folder} ]"
            )
        };
        assert_eq!(world.line("run --image base sh -ec").arg(moves("/lib")).run().ok(), "same");
        world.within("w", "mkdir -p /opt/many; cd /opt/many; seq 3000 | busybox xargs touch").ok();
        world.sbx("workspace snapshot w s").ok();
        assert_eq!(world.line("run -w w sh -ec").arg(moves("/opt")).run().ok(), "same");
        assert_eq!(
            world.within("w", "ls /moved/many | wc -l; ls -a / | grep -c sbx- || :").ok(),
            "3000\n0"
        );
    }
}

#[test]
fn a_rename_that_cannot_succeed_leaves_the_folder_the_hosts() {
    let world = World::new();
    if has_programs(&["perl"]) {
        world.host(TREE).ok();
        for target in ["into", "into/x", "old/sealed/new", "missing/new", "/tmp/new"] {
            world.line("run --cow -c").arg(format!("{RENAME} old {target}")).run().fails();
        }
        world.file("home/project/old/later", "later");
        assert_eq!(world.sbx("run --cow cat old/later").ok(), "later");
        assert_eq!(world.sbx("diff --stat").ok(), "");
    }
}

#[test]
fn a_writer_beside_a_rename_loses_nothing() {
    let world = World::new();
    if has_programs(&["perl"]) {
        world.host("mkdir old; for n in $(seq 1500); do echo original >old/$n; done").ok();
        // A writer that keeps making names anew can make the rename fail.
        let script = format!(
            "while [ -d old ]; do for n in $(seq 1 50 1500); do echo more >>old/$n; done; done 2>/dev/null &
             {RENAME} old new || kill $!; wait; cd new || cd old; grep -l original $(seq 1500) | wc -l"
        );
        assert_eq!(world.line("run --cow -c").arg(script).run().ok(), "1500");
    }
}
