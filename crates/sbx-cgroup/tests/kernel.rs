//! Limits on real processes, with whichever cgroup version this host has.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use sbx_cgroup::{Cgroup, Limits, Resource, Status, offers};
use sbx_testkit::{skip_privileged, wait_until};

fn create(limits: Limits) -> Option<Cgroup> {
    let offered = offers().iter().all(|offer| offer.mechanism.is_some());
    let group = offered.then(|| Cgroup::create(&limits));
    if group.is_none() {
        skip_privileged("writable cgroups");
    }
    group
}

fn all() -> Limits {
    Limits::new().memory(64 << 20).cpus(1.0).pids(32)
}

fn dirs(group: &Cgroup) -> Vec<PathBuf> {
    use std::os::fd::AsRawFd;
    let path = |fd: i32| fs::read_link(format!("/proc/self/fd/{fd}")).unwrap();
    group.descriptors().iter().map(|fd| path(fd.as_raw_fd()).parent().unwrap().into()).collect()
}

/// Starts `script` as a member, added from outside.
fn start(group: &Cgroup, script: &str) -> Child {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("read go; {script}")]).stderr(Stdio::null());
    let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    group.add(child.id()).unwrap();
    drop(child.stdin.take());
    child
}

fn first_line(child: &mut Child) -> String {
    BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
}

#[test]
fn run_joins_by_descriptor_from_inside_namespaces() {
    let Some(group) = create(all()) else { return };
    if group.needs_add() {
        return skip_privileged("a group that can be joined without systemd's help");
    }
    for (descriptor, dir) in group.descriptors().iter().zip(dirs(&group)) {
        let output = Command::new("unshare")
            .args(["-UrpfmC", "setpriv", "--bounding-set=-all", "--inh-caps=-all", "sh", "-c"])
            .arg("printf 0 >&0 && cat /proc/self/cgroup /proc/self/status")
            .stdin(descriptor.try_clone_to_owned().unwrap())
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(text.contains(dir.file_name().unwrap().to_str().unwrap()), "{output:?}");
        assert!(text.contains("CapEff:\t0000000000000000"), "{text}");
    }
}

#[test]
fn run_over_its_memory_is_killed() {
    let Some(group) = create(Limits::new().memory(16 << 20)) else { return };
    assert_eq!(group.status(Resource::Memory), Some(&Status::Enforced));
    let fill =
        |size| start(&group, &format!("exec dd if=/dev/zero of=/dev/null count=1 bs={size}"));
    assert!(fill("4M").wait().unwrap().success());
    assert_eq!(group.memory_kills(), 0);
    assert_eq!(fill("64M").wait().unwrap().signal(), Some(9));
    assert!(group.memory_kills() > 0);
    assert!((8 << 20..20 << 20).contains(&group.usage().peak_memory.unwrap()));
}

#[test]
fn run_cannot_fork_past_its_limit() {
    let Some(group) = create(Limits::new().pids(4)) else { return };
    let mut child = start(&group, "for n in 1 2 3 4 5 6; do sleep 60 >&- & echo $n; done");
    child.wait().unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"1\n2\n3\n");
}

#[test]
fn run_gets_only_its_share_of_the_processor() {
    let Some(group) = create(Limits::new().cpus(0.05)) else { return };
    let began = Instant::now();
    let mut child = start(&group, "while :; do :; done");
    wait_until("it has run", || group.usage().cpu_time.unwrap() > Duration::from_millis(40));
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(9));
    let used = group.usage().cpu_time.unwrap();
    assert!(used < began.elapsed() / 6, "{used:?}");
}

#[test]
fn run_with_extreme_limits_is_still_limited() {
    for cores in [0.0001, 1e12] {
        let limits = Limits::new().memory(u64::MAX).cpus(cores).pids(u64::MAX);
        let Some(group) = create(limits) else { return };
        for resource in [Resource::Memory, Resource::Cpus, Resource::Pids] {
            assert_eq!(group.status(resource), Some(&Status::Enforced));
        }
    }
}

#[test]
fn run_leaves_nothing_when_dropped() {
    let before = fs::read("/proc/self/cgroup").unwrap();
    let Some(group) = create(all()) else { return };
    let mut child = start(&group, "setsid sleep 60 & echo up; wait");
    assert_eq!(first_line(&mut child), "up");
    let dirs = dirs(&group);
    dirs.iter().for_each(|dir| fs::create_dir(dir.join("nested")).unwrap());
    drop(group);
    assert_eq!(child.wait().unwrap().signal(), Some(9));
    assert!(dirs.iter().all(|dir| !dir.exists()));
    assert_eq!(fs::read("/proc/self/cgroup").unwrap(), before);
}

#[test]
fn run_beside_many_others_keeps_its_group() {
    let Some(first) = create(all()) else { return };
    let churn = || (0..10).all(|_| dirs(&Cgroup::create(&all())).len() == dirs(&first).len());
    std::thread::scope(|scope| {
        assert!([(); 4].map(|()| scope.spawn(churn)).into_iter().all(|t| t.join().unwrap()));
    });
    assert!(dirs(&first).iter().all(|dir| dir.exists()));
}

#[test]
fn run_killed_with_sigkill_is_collected_later() {
    let Some(live) = create(all()) else { return };
    if env::var_os("BE_THE_OWNER").is_some() {
        let mut member = start(&live, "exec sleep 60");
        dirs(&live).iter().for_each(|dir| eprint!("{} ", dir.display()));
        eprintln!();
        member.wait().unwrap();
        return;
    }
    let mut owner = Command::new(env::current_exe().unwrap());
    owner.args(["--nocapture", "run_killed_with_sigkill"]).env("BE_THE_OWNER", "1");
    let mut owner = owner.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(owner.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let theirs: Vec<_> = line.split_whitespace().map(Path::new).collect();
    drop(Cgroup::create(&all()));
    assert!(!theirs.is_empty() && theirs.iter().all(|dir| dir.exists()), "{line}");
    owner.kill().unwrap();
    owner.wait().unwrap();
    let collected = |_| {
        drop(Cgroup::create(&all()));
        theirs.iter().all(|dir| !dir.exists())
    };
    assert!((0..50).any(collected));
    assert!(dirs(&live).iter().all(|dir| dir.exists()));
}

#[test]
fn an_ordinary_user_needs_a_subtree_from_root() {
    if env::var_os("EXPECT_NONE").is_some() {
        let group = Cgroup::create(&all());
        assert!(matches!(group.status(Resource::Memory), Some(Status::Unavailable(_))));
        assert!(offers().iter().all(|offer| offer.mechanism.is_none()));
        return;
    }
    if !rustix::process::geteuid().is_root() {
        return skip_privileged("root");
    }
    // The outer CPU limit is below what some of the tests ask for.
    let Some(subtree) = create(Limits::new().memory(1 << 30).cpus(0.9).pids(500)) else { return };
    let scratch = tempfile::tempdir().unwrap();
    fs::set_permissions(scratch.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let copy = scratch.path().join("tests");
    assert!(
        Command::new("cp").arg(env::current_exe().unwrap()).arg(&copy).status().unwrap().success()
    );
    let as_nobody = |variables: &str, filter: &str| {
        let user = "setpriv --reuid=65534 --regid=65534 --clear-groups";
        let run = format!("{user} {} --test-threads=1 {filter} 2>&1", copy.display());
        let output =
            start(&subtree, &format!("{variables} exec {run}")).wait_with_output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && !printed.contains("SKIPPED"), "{printed}");
    };
    as_nobody("EXPECT_NONE=1", "an_ordinary_user");
    let mut chown = Command::new("chown");
    assert!(chown.args(["-R", "65534:65534"]).args(dirs(&subtree)).status().unwrap().success());
    as_nobody("", "run_");
}
