//! `sbx explain` shows what a run does.

use sbx_testkit::{Run, Who, scene};

#[test]
fn every_format_works_and_none_shows_a_value() {
    let scene = scene!(Who::User);
    scene.file("home/project/.env", "");
    for format in ["text", "json", "native", "bwrap", "sbpl"] {
        let text = scene
            .sbx(&["explain", "--format", format, "--hide", ".env", "-e", "TOKEN=dummy-secret"])
            .run()
            .ok();
        assert!(
            text.contains(".env") && text.contains("file_read") && !text.contains("dummy-secret"),
            "{text}"
        );
    }
}

#[test]
fn the_landlock_format_shows_the_rules_and_then_what_a_run_would_refuse() {
    let scene = scene!(Who::User);
    scene.file("home/project/.env", "");
    let project = format!("{:?} all but", scene.path("home/project"));
    assert!(scene.sbx(&["explain", "--format", "landlock"]).run().ok().contains(&project));
    let refused = scene.sbx(&["explain", "--format", "landlock", "--hide", ".env"]).run();
    assert!(refused.exits(125).says("--waive protected_paths").stdout.contains(&project));
}

#[test]
fn every_mount_inside_is_in_the_plan() {
    let scene = scene!(Who::User);
    scene.file("home/project/.git/config", "");
    scene.dir("home/.npm");
    let plan = scene.sbx(&["explain", "--json"]).run().json();
    let mounts = plan["mounts"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|mount| mount["kind"] != "link" && mount["kind"] != "file");
    let mut planned: Vec<_> = mounts.map(|mount| mount["path"].as_str().unwrap()).collect();
    planned.push("/");

    let table = scene.sbx(&["run", "--", "cut", "-d", " ", "-f2", "/proc/self/mounts"]).run().ok();
    // Folders such as /usr bring along what the host has mounted in them.
    let is_nested = |point: &&str| {
        ["/dev/", "/usr/", "/opt/", "/nix/"].iter().any(|folder| point.starts_with(folder))
            && *point != "/dev/shm"
            && !point.starts_with("/dev/.sbx/")
    };
    let mut mounted: Vec<_> = table.lines().filter(|point| !is_nested(point)).collect();
    // The kernel lists mounts in the order of their making, which need not be the plan's.
    mounted.sort_unstable();
    planned.sort_unstable();
    assert_eq!(mounted, planned);
}
