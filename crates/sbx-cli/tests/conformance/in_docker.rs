//! This suite again, for the landlock engine, inside a container with Docker's default profile.

use std::path::Path;

use sbx_testkit::{Docker, Run, Who, scene};

/// This test, and those that need namespaces whichever engine is named.
const NOT_THERE: [&str; 5] =
    ["in_docker::", "early_start::", "views::", "tools::cargo", "git::git_runs_on"];

#[test]
fn landlock_keeps_its_claims_in_a_stock_container() {
    let Some(docker) = Docker::get() else { return };
    let scene = scene!(Who::User);
    let suite = scene.install(&std::env::current_exe().unwrap());
    let user = scene.host("echo $(id -u):$(id -g)").ok();
    let mut run = docker.client(&["run", "--rm", "--init", "--network=none", "--user", &user]);
    let system = ["/usr", "/lib", "/lib64", "/etc/alternatives", "/etc/ssl"].map(Into::into);
    let java = Path::new("/etc").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let java = java.filter(|path| path.to_string_lossy().starts_with("/etc/java"));
    for folder in system.into_iter().chain(java).filter(|folder| folder.exists()) {
        run.arg(format!("--volume={0}:{0}:ro", folder.display()));
    }
    run.arg(format!("--volume={}:{}:ro", scene.sbx_path().display(), env!("CARGO_BIN_EXE_sbx")));
    run.arg(format!("--volume={}:/conformance:ro", suite.display()));
    run.arg(format!("--volume={}:/var/tmp", scene.text("tmp")));
    // A device to grant, where that test looks for one.
    run.args(["--tmpfs=/tmp", "--device=/dev/zero:/dev/fuse", "--env=SBX_TEST_RESTRICTED_HOST=1"]);
    run.args(["--env=SBX_TEST_ENGINES=landlock,landlock-instance", Docker::IMAGE]);
    // The first command shows that the profile is in force.
    run.args(["sh", "-c", "! /usr/bin/unshare --user true && /conformance \"$@\"", "sh"]);
    if !crate::case::is_thorough() {
        run.args(["--skip", "git_day::"]);
    }
    let ran = run.args(NOT_THERE.iter().flat_map(|name| ["--skip", name])).run();
    assert!(ran.code == 0, "{}\n{}", ran.stdout, ran.stderr);
    let skipped = ran.stderr.lines().filter(|line| line.starts_with("SKIPPED"));
    skipped.for_each(|line| sbx_testkit::skip(&format!("more in the container: {line}")));
}
