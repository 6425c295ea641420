//! Version 2 and systemd, against trees of plain files and stand-in programs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::control::read;
use crate::host::Host;
use crate::scope::Systemd;
use crate::{Cgroup, Limits, Mechanism, Resource, Status};

struct Tree(tempfile::TempDir);

impl Tree {
    fn new(groups: &[(&str, &str)]) -> Self {
        let tree = Self(tempfile::Builder::new().prefix("cgroup tree").tempdir().unwrap());
        for (group, procs) in [("", "1\n")].iter().chain(groups) {
            fs::create_dir_all(tree.at(group)).unwrap();
            fs::write(tree.at(group).join("cgroup.controllers"), "cpu memory pids\n").unwrap();
            fs::write(tree.at(group).join("cgroup.procs"), procs).unwrap();
            if !group.is_empty() {
                fs::write(tree.at(group).join("cgroup.type"), "domain\n").unwrap();
            }
        }
        tree
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn host(&self, own: &str) -> Host {
        let mount = self.0.path().to_str().unwrap().replace(' ', "\\040");
        let line = format!("30 1 0:2 / {mount} rw shared:4 - cgroup2 cgroup2 rw\n");
        Host::parse(line.as_bytes(), format!("0::/{own}\n").as_bytes())
    }

    fn systemd(&self, run: &str) -> Option<Systemd> {
        for (name, body) in [("systemd-run", run), ("busctl", "")] {
            let script = format!("#!/bin/sh\ncd \"${{0%/*}}\"\necho \"$@\" >{name}.args\n{body}\n");
            // Written by a child, so that no other test's fork holds the file open for writing.
            let mut write = std::process::Command::new("sh");
            write.args(["-c", "printf %s \"$1\" >\"$0\""]).arg(self.at(name)).arg(script);
            assert!(write.status().unwrap().success());
            fs::set_permissions(self.at(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        fs::write(self.at("bus"), "").unwrap();
        Some(Systemd { programs: self.at(""), runtime: Some(self.at("")) })
    }
}

fn all() -> Limits {
    Limits::new().memory(1 << 29).cpus(1.5).pids(64)
}

fn dir(group: &Cgroup) -> &Path {
    group.dirs().next().unwrap()
}

fn reason(group: &Cgroup, resource: Resource) -> &str {
    match group.status(resource) {
        Some(Status::Unavailable(why)) => why,
        other => panic!("{other:?}"),
    }
}

#[test]
fn limits_and_figures_use_the_v2_files() {
    let tree = Tree::new(&[]);
    let group = Cgroup::create_on(&tree.host(""), &all());
    let values =
        ["memory.max", "memory.swap.max", "cpu.max", "pids.max"].map(|f| read(dir(&group), f));
    assert_eq!(values, ["536870912", "0", "150000 100000", "64"]);
    assert_eq!(group.memory_kills(), 0);
    fs::write(dir(&group).join("memory.events"), "oom 3\noom_kill 1\noom_group_kill 0\n").unwrap();
    fs::write(dir(&group).join("cpu.stat"), "usage_usec 2500\n").unwrap();
    fs::write(dir(&group).join("memory.peak"), "4096\n").unwrap();
    assert!(group.memory_kills() > 0);
    assert_eq!(group.usage().cpu_time.unwrap().as_micros(), 2500);
    assert_eq!(group.usage().peak_memory, Some(4096));
}

#[test]
fn a_sibling_keeps_the_callers_limits() {
    let tree = Tree::new(&[("ci", ""), ("ci/job", "7\n8\n")]);
    fs::write(tree.at("ci/job/memory.max"), "1000\n").unwrap();
    fs::write(tree.at("ci/job/cpu.max"), "25000 50000\n").unwrap();
    let group = Cgroup::create_on(&tree.host("ci/job"), &Limits::new().memory(2000));
    assert_eq!(dir(&group).parent().unwrap(), tree.at("ci"));
    assert_eq!(["memory.max", "cpu.max"].map(|f| read(dir(&group), f)), ["1000", "50000 100000"]);
    assert_eq!(group.status(Resource::Cpus), None);
}

#[test]
fn a_missing_controller_costs_only_its_own_limit() {
    let tree = Tree::new(&[("ci", ""), ("ci/job", "7\n")]);
    fs::write(tree.at("ci/cgroup.controllers"), "cpuset memory pids\n").unwrap();
    let group = Cgroup::create_on(&tree.host("ci/job"), &all());
    assert_eq!(group.status(Resource::Memory), Some(&Status::Enforced));
    assert!(reason(&group, Resource::Cpus).contains("cpu controller is not delegated"));
}

#[test]
fn uncounted_swap_is_a_gap() {
    let tree = Tree::new(&[("ci", ""), ("ci/job", "7\n")]);
    let mut host = tree.host("ci/job");
    host.has_swap = true;
    assert!(matches!(host.offers()[0].status, Status::Partial(_)));
    fs::write(tree.at("ci/memory.swap.max"), "max\n").unwrap();
    assert_eq!(host.offers()[0].status, Status::Enforced);
}

const SESSION: &[(&str, &str)] = &[("a.slice", ""), ("a.slice/login.scope", "7\n8\n")];

#[test]
fn a_login_session_gets_a_scope_and_systemd_moves_the_command() {
    let tree = Tree::new(SESSION);
    let mut host = tree.host("a.slice/login.scope");
    assert!(reason(&Cgroup::create_on(&host, &all()), Resource::Pids).contains("not delegated"));
    host.systemd = tree.systemd(
        r#"for a; do case $a in --unit=*) unit=${a#*=};; esac; done
        mkdir "$unit"; echo memory pids >"$unit/cgroup.controllers"; echo "0::/$unit"; exec cat"#,
    );
    assert_eq!(host.offers()[0].mechanism, Some(Mechanism::SystemdScope));
    fs::remove_file(tree.at("cgroup.procs")).unwrap();
    let group = Cgroup::create_on(&host, &all());
    assert_eq!(read(dir(&group), "pids.max"), "64");
    assert!(reason(&group, Resource::Cpus).contains("cpu controller"));
    assert!(read(&tree.at(""), "systemd-run.args").starts_with("--user --scope"));
    assert!(group.needs_add());
    group.add(4242).unwrap();
    let name = dir(&group).file_name().unwrap().display().to_string();
    assert!(read(&tree.at(""), "busctl.args").ends_with(&format!(".scope /{name} 1 4242\n")));
    let holder = read(dir(&group).parent().unwrap(), "sbx-supervisor/cgroup.procs");
    assert!(Path::new("/proc").join(&holder).exists());
    drop(group);
    assert!(!Path::new("/proc").join(&holder).exists());
}

#[test]
fn a_login_without_a_user_bus_is_offered_no_scope() {
    let tree = Tree::new(SESSION);
    let mut host = tree.host("a.slice/login.scope");
    host.systemd = tree.systemd("exit 1");
    fs::remove_file(tree.at("bus")).unwrap();
    let group = Cgroup::create_on(&host, &all());
    assert!(reason(&group, Resource::Memory).contains("dbus-user-session"));
    assert_eq!(Some(&host.offers()[0].status), group.status(Resource::Memory));
    assert!(!tree.at("systemd-run.args").exists());
}

#[test]
fn a_refusal_by_systemd_is_the_reason() {
    let tree = Tree::new(SESSION);
    let mut host = tree.host("a.slice/login.scope");
    host.systemd = tree.systemd("echo no bus >&2; exit 1");
    let group = Cgroup::create_on(&host, &all());
    assert_eq!(reason(&group, Resource::Memory), "systemd made no scope: no bus");
    assert!(group.descriptors().is_empty());
}

#[test]
fn a_container_sees_its_own_group_at_the_mount_point() {
    let mounts = b"1 0 0:1 /docker/x /cg rw - cgroup cgroup rw,cpu,cpuacct\nnonsense\n";
    let host = Host::parse(mounts, b"3:cpu,cpuacct:/docker/x/a:b\n2:memory:/\n");
    assert_eq!(host.legacy("cpuacct").unwrap().own, Path::new("/cg/a:b"));
    assert!(host.legacy("memory").is_none());
    assert!(Host::parse(mounts, b"3:cpu,cpuacct:/docker/x/../y\n").legacy("cpu").is_none());
}
