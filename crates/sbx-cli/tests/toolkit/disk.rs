//! `--disk`. Every load ends by itself.

use sbx_testkit::Run;

use crate::world::World;

fn fill(path: &str, mebibytes: u32) -> String {
    format!("dd if=/dev/zero of={path} bs=1048576 count={mebibytes} 2>/dev/null")
}

#[test]
fn a_workspace_that_outgrows_its_limit_ends_the_run_and_can_be_cleaned() {
    for world in World::all().filter(World::has_workspace) {
        world.sbx("workspace set w --disk 4m").ok();
        let result = world.line("run -w w --json -c").arg(fill("small", 2)).run().exits(0).json();
        assert_eq!(result["enforcement"]["disk"]["level"], "partial");
        for path in ["large", "/tmp/large", "/etc/large"] {
            let ran = world
                .line("run -w w --json -c")
                .arg(format!("{}; sleep 60; echo survived", fill(path, 3)))
                .run();
            let result = ran.exits(122).json();
            assert_eq!([&result["status"], &result["stdout"]], ["out_of_disk", ""], "{path}");
            world.within("w", "rm -rf /lib/apk").ok();
            world.within("w", &fill("more", 1)).exits(122).says("--disk");
            world.within("w", &format!("rm more {path}")).ok();
        }
    }
}

#[test]
fn a_held_layer_counts_and_the_project_beneath_does_not() {
    let world = World::new();
    world.host(&fill("own", 8)).ok();
    world.line("run --cow --disk 4m -c").arg(fill("new", 2)).run().ok();
    world.line("run --cow --disk 4m -c").arg("echo >>own").run().exits(122);
    world.sbx("discard own").ok();
    world.sbx("apply").ok();
}

#[test]
fn an_instance_loses_its_commands_and_stays_up() {
    let world = World::new();
    world.sbx("workspace create w --disk 4m").ok();
    world.sbx("start box -w w --idle-timeout 2m").ok();
    let filler = format!("({}; sleep 60) & sleep 60", fill("large", 5));
    assert_eq!(
        world.line("exec box --json -c").arg(filler).run().exits(122).json()["status"],
        "out_of_disk"
    );
    sbx_testkit::wait_until("nothing is left", || world.sbx("exec box pgrep sleep").code == 1);
    world.sbx("exec box rm large").ok();
    world.sbx("stop box").ok();
}

#[test]
fn a_folder_that_cannot_be_measured_is_named() {
    let world = World::new();
    world.sbx("workspace create w --disk 4m").ok();
    assert_eq!(world.within("w", "mkdir closed").exits(0).stderr, "");
    world.within("w", "chmod 0 closed").exits(0).says("--disk does not count").says("closed");
}
