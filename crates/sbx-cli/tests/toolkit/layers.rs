//! A workspace's root, on each engine.

use sbx_testkit::{Background, Run, has_programs, marker, processes_with, wait_until};

use crate::world::World;

fn start(world: &World, script: &str) -> Background {
    Background::start(world.line("run -w w -c").arg(script))
}

fn wait_for_file(world: &World, name: &str) {
    wait_until(name, || world.data("workspaces/w/files").join(name).exists());
}

#[test]
fn a_root_persists_apart_from_others_until_reset() {
    for world in World::all().filter(World::has_workspace) {
        world.sbx("workspace create other --image base").ok();
        assert_eq!(
            world.within("w", "echo $PWD $HOME $PYTHONUSERBASE $PATH").ok(),
            "/workspace /workspace /workspace/.packages \
             /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/workspace/.packages/bin"
        );
        let quiet = world.within("w", "touch /bin/new /var/tmp/new file && rm /sbin/apk").exits(0);
        assert_eq!(quiet.stderr, "");
        world.within("w", "[ -e /bin/new -a -e /tmp/new -a ! -e /sbin/apk ]").ok();
        let pristine = "[ ! -e /bin/new -a ! -e /tmp/new -a -e /sbin/apk ]";
        world.within("other", pristine).ok();
        assert!(!world.data("workspaces/w/root").exists(), "nothing was copied");
        world.sbx("workspace reset w").ok();
        world.within("w", &format!("{pristine} && [ -e file ]")).ok();
    }
}

#[test]
fn the_callers_umask_does_not_close_mount_points() {
    for world in World::all().filter(World::has_workspace) {
        let script =
            "umask 077; $SBX_TEST_BIN run -w w --bind /usr/share:/opt/a/b -c 'ls -ld /opt/a'";
        let listed = world.command("sh").args(["-c", script]).run().ok();
        assert!(listed.starts_with("drwxr-xr-x"), "{listed}");
    }
}

#[test]
fn a_program_that_an_image_lacks_is_not_sought_on_the_host() {
    let world = World::new();
    if world.has_workspace() {
        world.sbx("run -w w ldd").exits(127).says("the image does not; install it there");
    }
}

#[test]
fn runs_at_once_see_each_others_files() {
    for world in World::all().filter(World::has_workspace) {
        // Each looks for the others' files before they exist, which a second mount would remember.
        let script = |n| {
            format!(
                "ls /etc/run.1 /etc/run.2 /etc/run.3 /etc/run.4 >/dev/null 2>&1; touch /etc/run.{n}
                 until [ -e /etc/run.1 -a -e /etc/run.2 -a -e /etc/run.3 -a -e /etc/run.4 ]; do sleep 0.01; done
                 for i in $(seq 25); do echo {n} >>/etc/alpine-release; done"
            )
        };
        for run in Vec::from_iter((1..=4).map(|n| start(&world, &script(n)))) {
            run.finish().ok();
        }
        assert_eq!(world.within("w", "wc -l </etc/alpine-release").ok(), "101");
    }
}

#[test]
fn a_killed_run_harms_neither_its_neighbour_nor_the_next() {
    for world in World::all().filter(World::has_workspace) {
        let mark = marker();
        let mut first = start(&world, &format!("echo kept >/etc/first; touch one; sleep {mark}"));
        wait_for_file(&world, "one");
        let second = start(&world, "touch two; until [ -e /etc/third ]; do sleep 0.01; done");
        wait_for_file(&world, "two");
        world.sbx("workspace reset w").refuses(&["in use"]);
        world.sbx("workspace rm w --yes").refuses(&["in use"]);
        first.signal("SIGKILL");
        assert_eq!(world.within("w", "cat /etc/first; touch /etc/third").ok(), "kept");
        second.finish().ok();

        let mut alone = start(&world, &format!("echo too >>/etc/first; touch three; sleep {mark}"));
        wait_for_file(&world, "three");
        alone.signal("SIGKILL");
        assert_eq!(world.within("w", "cat /etc/first").ok(), "kept\ntoo");
        wait_until("nothing survives", || processes_with(&mark).is_empty());
    }
}

#[test]
fn links_that_a_run_plants_lead_the_next_nowhere() {
    for world in World::all().filter(World::has_workspace) {
        let (target, data) = (world.dir("outside/target"), world.file("outside/data", "data"));
        for prefix in ["", "/oldroot"] {
            world.sbx("workspace reset w").ok();
            let to = format!("{prefix}{}", target.display());
            world.within("w", &format!("ln -s {to} /mnt && ln -s {to} /tmp/planted")).ok();
            for guest in ["/mnt/new/file", "/tmp/planted/file", "/mnt"] {
                let line = format!("run -w w --bind {}:{guest} cat {guest}", data.display());
                world.sbx(&line).refuses(&["symbolic link"]);
            }
            // The parent of /etc/hosts, on which sbx itself mounts.
            world.sbx("workspace reset w").ok();
            world.within("w", "true").ok();
            let upper = world.data("workspaces/w/layers/root/upper");
            let plant = format!("rm -rf {0}/etc && ln -s {to} {0}/etc", upper.display());
            world.host(&plant).ok();
            world.within("w", "true").refuses(&["symbolic link", "etc"]);
            assert_eq!(target.read_dir().unwrap().count(), 0);
        }
    }
}

#[test]
fn a_run_cannot_have_the_next_ones_init_load_a_library() {
    for world in World::all().filter(World::has_workspace) {
        world.within("w", "rm -f /etc/ld.so.preload; echo /a.so >/etc/ld.so.preload").fails();
        assert_eq!(world.within("w", "cat /etc/ld.so.preload").ok(), "");
    }
}

#[test]
fn a_workspace_outlives_its_image() {
    let world = World::new();
    if !world.has_workspace() {
        return;
    }
    world.within("w", "touch /bin/mine").ok();
    world.sbx("image build base --tier 0 --package jq").ok();
    world.within("w", "[ -e /bin/mine -a ! -e /usr/bin/jq ]").ok();
    world.sbx("workspace reset w").ok();
    world.sbx("image rm base").ok();
    world.sbx("workspace set w --env A=1").ok();
    assert_eq!(world.within("w", "jq").ok(), "jq 9.8.7");

    world.sbx("image build next --from ../../outside/root").ok();
    world.sbx("run -w w --image next true").refuses(&["sbx workspace set w --image next"]);
    world.sbx("workspace set w --image next").ok();
    world.within("w", "[ -e /sbin/apk -a ! -e /usr/bin/jq ]").ok();
    world.sbx("workspace set w --unset image").ok();
    world.within("w", "[ ! -e /etc/apk ]").ok();
}

#[test]
fn a_copy_stands_in_where_overlays_are_missing() {
    // The kernel stacks overlays two deep at most, and takes none as an upper layer.
    const STACKED: &str = r#"
        cd ../../outside; mkdir stack; mount -t tmpfs none stack; cd stack; mkdir 0 1 2 u1 u2 w1 w2
        mount -t overlay none 1 -o lowerdir=0,upperdir=u1,workdir=w1,userxattr
        mount -t overlay none 2 -o lowerdir=1,upperdir=u2,workdir=w2,userxattr
        export SBX_HOME=$PWD/2/sbx; cd ~/project
        sbx() { unshare -U --map-user 1000 --map-group 1000 "$SBX_TEST_BIN" "$@"; }
        sbx image build base --tier 0; sbx workspace create w --image base
        sbx run -w w touch /bin/mine; sbx run -w w ls /bin/mine
        sbx run --image base touch /bin/gone; sbx run --image base -c '[ ! -e /bin/gone -a ! -e /bin/mine ]'
        ls "$SBX_HOME/scratch"; sbx workspace reset w; sbx run -w w -c '[ ! -e /bin/mine ]'"#;
    for world in World::all().filter(|world| has_programs(&["unshare"]) && world.serves_alpine(3)) {
        let ran = world.command("unshare").args(["-Urm", "sh", "-ec", STACKED]).run();
        assert_eq!(ran.stderr.matches("its own copy").count(), 2, "{ran:#?}");
        assert_eq!(ran.says("copied for each run").ok(), "/bin/mine");
    }
}

#[test]
fn without_an_image_tmp_and_caches_stay_warm() {
    for world in World::all() {
        world.file("outside/cache/old", "old");
        let cache = world.text("outside/cache");
        world.sbx(&format!("workspace create w --cache {cache}")).ok();
        let first = format!("echo new >{cache}/new; touch /tmp/t; echo $PWD $HOME; ! touch /usr/x");
        assert_eq!(world.within("w", &first).ok(), "/workspace /workspace");
        assert_eq!(world.within("w", &format!("cat /tmp/t {cache}/*")).ok(), "new\nold");
        assert!(!world.path("outside/cache/new").exists());
        world.sbx("workspace reset w").ok();
        assert_eq!(world.within("w", &format!("ls -A /tmp; cat {cache}/*")).ok(), "old");
    }
}
