use sbx_testkit::{Background, Run, has_programs};

use crate::alpine::tarball;
use crate::terminal::Terminal;
use crate::world::World;

#[test]
fn both_versions_of_apk_install_in_a_build_and_in_a_workspace() {
    for world in World::all() {
        for apk in [2, 3] {
            if !world.serves_alpine(apk) {
                return;
            }
            let built = world.sbx(&format!("image build v{apk} --tier 1 --package make")).exits(0);
            assert_eq!(built.stderr.lines().count(), 1, "no progress without a terminal");
            world.sbx(&format!("workspace create v{apk} --image v{apk} --net host")).ok();
            let installed =
                world.within(&format!("v{apk}"), "apk add jq && cat /etc/apk/world").ok();
            assert_eq!(
                installed.replace('\n', " "),
                "bash python3 py3-pip coreutils grep sed make jq"
            );
        }
    }
}

#[test]
fn eight_first_runs_build_alpine_once_at_the_pinned_version() {
    let world = World::new();
    if !world.serves_alpine(3) {
        return;
    }
    let start = |_| {
        Background::start(world.line("run --image alpine npm").env("SBX_ALPINE_VERSION", "3.24"))
    };
    for run in Vec::from_iter((0..8).map(start)) {
        assert_eq!(run.finish().ok(), "npm 9.8.7");
    }
    assert_eq!(world.mirror.requests(".tar.gz"), 1);
    assert_eq!(world.mirror.requests("latest-stable"), 0);
    assert_eq!(world.sbx("run --image alpine npm").exits(0).stderr, "");
    let listed = world.sbx("image list --json").json();
    let image = &listed["images"][0];
    assert_eq!((&listed["version"], &image["tier"]), (&1.into(), &2.into()));
    assert_eq!(image["alpine_version"], "3.24.2");
    assert!(world.sbx("image list").ok().contains("\nalpine  2"));
}

#[test]
fn explaining_builds_nothing() {
    let world = World::new();
    assert!(world.sbx("explain --image alpine").says("first run").ok().contains("/workspace"));
    assert_eq!(world.mirror.requests("/"), 0);
    assert_eq!(world.sbx("image list --json").json()["images"], serde_json::json!([]));
    world.sbx("run --image other true").refuses(&["no image \"other\"", "sbx image build"]);
}

#[test]
fn a_failed_build_says_why_and_keeps_the_old_image() {
    let world = World::new();
    world.sbx("image build").refuses(&["404"]);
    if !world.serves_alpine(2) {
        return;
    }
    let mut altered = std::fs::read(world.path("outside/root.tar.gz")).unwrap();
    altered[100] ^= 1;
    world.mirror.put(&tarball("latest-stable"), altered);
    world.sbx("image build").refuses(&["SHA-256"]);
    let pinned =
        format!("image build --tier 0 --alpine-version 3.24 --mirror {}", world.mirror.url);
    world.line(&pinned).env("SBX_ALPINE_MIRROR", format!("{}/wrong", world.mirror.url)).run().ok();
    let before = world.sbx("image list --json").json();
    world.sbx(&format!("{pinned} --package missing")).refuses(&["unable to select packages"]);
    world.sbx("image build --from ../../outside/root.tar.gz --max-size 10k").refuses(&["limit"]);
    world.sbx("image build --from nowhere").refuses(&["nowhere"]);
    world.sbx("image build ../up").refuses(&["not an image name"]);
    assert_eq!(world.sbx("image list --json").json(), before);
    world.sbx("image rm alpine").ok();
    world.sbx("image rm alpine").refuses(&["no image"]);
}

#[test]
fn a_terminal_is_shown_progress() {
    let world = World::new();
    if has_programs(&["script"]) && world.serves_alpine(3) {
        let screen = Terminal::start(&world, "image build --tier 1").exits(0);
        assert!(screen.contains("downloading [") && screen.contains("installing"), "{screen}");
    }
}

#[test]
fn an_image_alone_forgets_all_but_the_project() {
    for world in World::all().filter(World::has_workspace) {
        let run = |script| world.line("run --image base -c").arg(script).run().ok();
        let first = "touch /bin/new /tmp/new kept && rm /sbin/apk && echo $PWD $(id -u)";
        assert_eq!(run(first), "/workspace 0");
        run("[ ! -e /bin/new -a ! -e /tmp/new -a -e /sbin/apk -a -e kept ]");
        assert!(world.project().join("kept").exists());
    }
}
