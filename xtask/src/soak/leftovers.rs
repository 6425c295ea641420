//! What must not be there after the last run.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sbx_testkit::{Run, Scene, processes_with};

use super::kinds::SECRET;

pub(super) fn check(scene: &Scene, marker: &str) -> Result<()> {
    let began = Instant::now();
    let survivors = || [processes_with(marker), processes_in(scene)].concat();
    while !survivors().is_empty() && began.elapsed() < Duration::from_secs(20) {
        std::thread::sleep(Duration::from_millis(50));
    }
    ensure!(survivors().is_empty(), "processes are left: {:?}", survivors());

    // The next run takes back what a killed one was shown.
    let hooks = scene.host("$SBX_TEST_BIN run -- true; find .git/hooks -name 'held*'").ok();
    ensure!(hooks.is_empty(), "hooks have reached the host without review:\n{hooks}");

    // A cgroup whose owner was killed is for the next limited run to collect.
    let uses = [
        "run --memory 256m -- true",
        "run -w layered -- sleep 0",
        "run -w plain -- true",
        "workspace list",
        "image list",
        "diff",
        // Plain runs wrote the same files, so there are conflicts.
        "apply --force --allow-protected",
        "apply --changes named --force --allow-protected",
        "cache list",
    ];
    let journals = |flags| scene.host(&format!("$SBX_TEST_BIN run {flags} -c 'cat journal*'")).ok();
    let held = ["--cow", "--changes named"].map(journals);
    for args in uses {
        scene.sbx(&args.split(' ').collect::<Vec<_>>()).run().ok();
    }
    let landed = journals("");
    let landed: BTreeSet<_> = landed.lines().collect();
    ensure!(held.iter().flat_map(|it| it.lines()).all(|it| landed.contains(it)), "apply lost some");
    let list =
        |script: &str| Command::new("sh").args(["-c", script]).arg(scene.path("")).run().stdout;
    let searches = [
        ("mounts", r#"grep -F "$0" /proc/self/mounts"#),
        ("copies of the secret", &format!(r#"grep -rlsF {SECRET} "$0"home "$0"tmp"#)),
        ("sockets", r#"find "$0" -type s"#),
        (
            "temporary files",
            r#"find "$0"tmp -mindepth 1; find "$0" -name '.tmp*' -o -name '.sbx-*'"#,
        ),
    ];
    for (what, script) in searches {
        let found = list(script);
        ensure!(found.is_empty(), "{what} are left:\n{found}");
    }
    Ok(())
}

/// The cgroups of every run on this host.
pub(super) fn cgroups() -> BTreeSet<String> {
    let found = Command::new("find").args(["/sys/fs/cgroup", "-name", "sbx-run-*"]).run();
    found.stdout.lines().map(str::to_owned).collect()
}

/// The processes that run the scene's sbx or stand in its folders, as a stranded bwrap would.
fn processes_in(scene: &Scene) -> Vec<i32> {
    let pids = std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let leads_there = |pid: i32, link| {
        PathBuf::from(format!("/proc/{pid}/{link}"))
            .read_link()
            .is_ok_and(|path| path.starts_with(scene.path("")))
    };
    pids.filter(|&pid| leads_there(pid, "exe") || leads_there(pid, "cwd")).collect()
}
