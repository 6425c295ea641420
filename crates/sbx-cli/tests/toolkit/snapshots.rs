//! Snapshots, forks and restores.

use std::os::unix::fs::MetadataExt;

use sbx_testkit::{Background, Run, has_programs, wait_until};

use crate::world::World;

const PLACES: &str = "/etc/state /tmp/state state";

fn write(world: &World, workspace: &str, text: &str) {
    world.within(workspace, &format!("for f in {PLACES}; do echo {text} >$f; done")).ok();
}

/// The one text that all the places hold.
#[track_caller]
fn state(world: &World, workspace: &str) -> String {
    let all = world.within(workspace, &format!("cat {PLACES}")).ok();
    assert_eq!(all, [all.lines().next().unwrap(); 3].join("\n"));
    all.lines().next().unwrap().into()
}

fn frozen(world: &World) -> usize {
    world.data("workspaces/.layers").read_dir().unwrap().count()
}

#[test]
fn forks_are_independent_of_each_other_and_of_a_removed_parent() {
    for world in World::all().filter(World::has_workspace) {
        world.sbx("workspace set w -e KEPT=yes").ok();
        write(&world, "w", "one");
        world.sbx("workspace snapshot w first").ok();
        write(&world, "w", "two");
        world.sbx("workspace fork w now").ok();
        world.sbx("workspace fork w@first then").ok();
        write(&world, "w", "three");
        assert_eq!(["w", "now", "then"].map(|it| state(&world, it)), ["three", "two", "one"]);
        for _ in 0..2 {
            world.within("w", "touch /etc/later later /tmp/later; rm /sbin/apk").ok();
            world.sbx("workspace restore w first").ok();
            assert_eq!(state(&world, "w"), "one");
            world.within("w", "[ ! -e /etc/later -a ! -e later -a ! -e /tmp/later ]").ok();
        }
        world.sbx("workspace rm w --yes").ok();
        world.sbx("image rm base").ok();
        write(&world, "then", "four");
        assert_eq!(["now", "then"].map(|it| state(&world, it)), ["two", "four"]);
        assert_eq!(world.within("now", "echo $KEPT").ok(), "yes");
        world.sbx("workspace rm now --yes").ok();
        world.sbx("workspace rm then --yes").ok();
        assert_eq!(
            (frozen(&world), world.data("images/generations").read_dir().unwrap().count()),
            (0, 0)
        );
    }
}

#[test]
fn files_are_copied_with_all_that_they_have_and_never_linked() {
    const MAKE: &str = "mkdir -p d/closed; echo a >d/a; ln d/a d/twin; ln -s /etc/passwd d/link; mkfifo d/pipe; echo s >d/closed/s
        truncate -s 1T d/sparse; echo end >>d/sparse; touch -d @5 d/a; chmod 4751 d/a; chmod 0 d/closed/s d/closed; touch -d @7 d";
    const LIST: &str = "stat -c '%N %F %a %h %s %Y' d d/*; chmod 700 d/closed d/closed/s; cat d/closed/s; tail -c4 d/sparse; [ d/a -ef d/twin ]";
    let world = World::new();
    world.file("outside/cache/old", "");
    let cache = world.text("outside/cache");
    world.sbx(&format!("workspace create w --cache {cache}")).ok();
    world.within("w", &format!("{MAKE}; echo new >{cache}/new; rm {cache}/old")).ok();
    world.sbx("workspace fork w fork").ok();
    assert_eq!(world.within("fork", LIST).ok(), world.within("w", LIST).ok());
    assert_eq!(world.within("fork", &format!("ls {cache}")).ok(), "new");
    let [own, copy] = ["w", "fork"]
        .map(|it| world.data("workspaces").join(it).join("files/d/a").metadata().unwrap().ino());
    assert_ne!(own, copy);
}

#[test]
fn hundreds_of_snapshots_stay_correct_and_shallow() {
    // Each kind of change meets each other across the merges of layers.
    const STEP: &str = "mkdir -p $t/d$((n % 5))/sub $t/own; cd $t; echo $n >d$((n % 5))/sub/f$((n % 7)); touch own/$n; rm -f own/$((n - 1))
        case $((n % 11)) in 2) rm -rf d$((n % 3)) ;; 5) rm -rf d1; mkdir -m 750 d1 ;; 7) rm -rf x; echo >x ;; 9) rm -rf x; mkdir -p x/$n ;; esac";
    const LIST: &str = "cd $t; find . | sort | while read -r path; do stat -c '%n %F %a' $path; [ -d $path ] || cat $path; done";
    let world = World::new();
    if !world.has_workspace() {
        return;
    }
    // The same in the files, which are plainly copied, is what the root must look like.
    let assert_same = |workspace: &str| {
        let [root, files] = ["/t", "/workspace/t"]
            .map(|it| world.within(workspace, &format!("t={it}; {LIST}")).exits(0));
        assert_eq!((&root.stdout, &*root.stderr), (&files.stdout, ""));
    };
    for n in 0..200 {
        world.within("w", &format!("n={n}; for t in /t /workspace/t; do {STEP}; done")).ok();
        world.sbx(&format!("workspace snapshot w s{n}")).ok();
    }
    assert_same("w");
    let stack = world.data("workspaces/w/layers/root/stack").read_link().unwrap();
    assert!(stack.to_str().unwrap().split(' ').count() < 20, "{stack:?}");
    for n in [0, 12, 13, 24, 100, 144, 145, 199] {
        world.sbx(&format!("workspace restore w s{n}")).ok();
        assert_same("w");
        assert_eq!(world.within("w", "ls /t/own").ok(), n.to_string());
    }
    let before = frozen(&world);
    world.sbx("workspace rm w@s5 --yes").ok();
    world.sbx("workspace rm w@s11 --yes").ok();
    assert_eq!(frozen(&world), before - 1);
}

#[test]
fn a_kill_at_any_call_leaves_the_old_state_or_the_new() {
    let world = World::new();
    if !(world.has_workspace() && has_programs(&["strace"])) {
        return;
    }
    write(&world, "w", "old");
    world.sbx("workspace snapshot w old").ok();
    let mut rounds = 0;
    for (line, call) in ["snapshot w new", "fork w new", "restore w old"]
        .iter()
        .flat_map(|it| ["rename", "symlink", "mkdir"].map(|call| (it, call)))
    {
        for nth in 1.. {
            rounds += 1;
            let now = format!("r{rounds}");
            write(&world, "w", &now);
            let mut strace = world.command("strace");
            strace.args([
                "-o",
                "/dev/null",
                "-e",
                &format!("inject=/^{call}:signal=KILL:when={nth}"),
            ]);
            let ran = strace.arg(world.sbx_path()).arg("workspace").args(line.split(' ')).run();
            let after = state(&world, "w");
            assert!(
                after == now || after == "old" && line.starts_with("restore"),
                "{line} {call} {nth}"
            );
            world.sbx("workspace fork w@new new");
            if world.data("workspaces/new").exists() {
                assert_eq!(state(&world, "new"), now, "{line} {call} {nth}");
            }
            world.sbx("workspace rm new --yes");
            world.sbx("workspace rm w@new --yes");
            if ran.code == 0 {
                assert!(nth > 1, "{line} was never killed at {call}");
                break;
            }
        }
    }
    world.sbx("workspace restore w old").ok();
    assert_eq!((state(&world, "w"), frozen(&world)), ("old".into(), 1));
}

#[test]
fn a_live_workspace_says_why_not_and_its_snapshots_can_be_forked() {
    let world = World::new();
    world.sbx("workspace create w").ok();
    world.sbx("workspace snapshot w s").ok();
    let running = Background::start(
        world.line("run -w w -c").arg("touch up; while [ -e up ]; do sleep 0.01; done"),
    );
    wait_until("it is up", || world.data("workspaces/w/files/up").exists());
    for line in ["snapshot w t", "fork w new", "restore w s"] {
        world.sbx(&format!("workspace {line}")).refuses(&["in use", "one moment"]);
    }
    world.sbx("workspace fork w@s new").ok();
    std::fs::remove_file(world.data("workspaces/w/files/up")).unwrap();
    running.finish().ok();
    let forks = Vec::from_iter(
        (0..8).map(|n| Background::start(&mut world.line(&format!("workspace fork w f{n}")))),
    );
    forks.into_iter().for_each(|fork| _ = fork.finish().ok());
}

#[test]
fn a_snapshot_keeps_its_image_and_each_mistake_has_a_remedy() {
    let world = World::new();
    if !world.has_workspace() {
        return;
    }
    write(&world, "w", "one");
    world.sbx("workspace snapshot w s").ok();
    world.sbx("image build base --tier 0 --package jq").ok();
    world.sbx("workspace reset w").ok();
    world.sbx("workspace restore w s").ok();
    world.within("w", "[ -e /etc/state -a ! -e /usr/bin/jq ]").ok();
    assert!(world.sbx("workspace show w").ok().contains("snapshot    s ("));

    world.sbx("workspace snapshot w s").refuses(&["sbx workspace rm w@s"]);
    world.sbx("workspace snapshot w ../s").refuses(&["not valid"]);
    world.sbx("workspace restore w t").refuses(&["no snapshot", "sbx workspace show w"]);
    world.sbx("workspace fork w w").refuses(&["already exists"]);
    world.sbx("workspace fork v u").refuses(&["no workspace"]);
    world.sbx("workspace rm w@s").refuses(&["--yes"]);
    world.sbx("workspace set w --unset image").ok();
    world.sbx("workspace restore w s").refuses(&["another image", "fork w@s"]);

    world.file("home/project/mine", "mine");
    world.sbx("workspace create own --path .").ok();
    world.sbx("workspace snapshot own s").ok();
    world.sbx("workspace restore own s").refuses(&["a folder of yours", "fork own@s"]);
    world.sbx("workspace fork own@s copy").ok();
    assert_eq!(world.within("copy", "cat mine; rm mine").ok(), world.read("home/project/mine"));
}

#[test]
fn what_is_held_is_named_and_goes_with_a_restore() {
    let world = World::new();
    if has_programs(&["git"]) {
        world.sbx("workspace create w").ok();
        world.within("w", "git init -q").ok();
        world.sbx("apply -w w --allow-protected").ok();
        world.within("w", "git config core.pager evil").ok();
        world.sbx("workspace snapshot w s").exits(0).says("sbx apply -w w");
        world.sbx("workspace restore w s").ok();
        world.within("w", "git config core.pager").exits(1);
    }
}

#[test]
fn a_copy_hides_and_protects_its_own_files() {
    let world = World::new();
    for name in ["private/key", "deep/a.pem", "locked", "open"] {
        world.file(format!("home/project/{name}"), "dummy");
    }
    let project = world.text("home/project");
    let rules = format!(
        "--hide {project}/private --protect ~/project/locked --hide-glob {project}/deep/*.pem"
    );
    world.sbx(&format!("workspace create w --path . {rules}")).ok();
    world.sbx("workspace snapshot w s").ok();
    world.sbx("workspace fork w@s one").ok();
    world.sbx("workspace fork w two").ok();
    for workspace in ["w", "one", "two"] {
        assert_eq!(
            world.within(workspace, "cat private/key deep/a.pem open; echo >locked").fails().stdout,
            "dummy"
        );
    }
}

#[test]
fn layers_merge_after_more_deletions_than_an_inode_has_links_for() {
    let world = World::new();
    if !world.has_workspace() {
        return;
    }
    for n in 0..13 {
        let script = match n {
            0 => "mkdir /opt; cd /opt; seq 33000 | busybox xargs touch",
            1 => "cd /opt; seq 33000 | busybox xargs rm",
            _ => "touch /etc/state",
        };
        world.within("w", script).ok();
        world.sbx(&format!("workspace snapshot w s{n}")).ok();
    }
    let stack = world.data("workspaces/w/layers/root/stack").read_link().unwrap();
    assert_eq!(
        (stack.to_str().unwrap().split(' ').count(), &*world.within("w", "ls /opt").ok()),
        (2, "")
    );
}
