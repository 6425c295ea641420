//! Detection against fixture hosts, and against the real one.

use std::path::{Path, PathBuf};

use sbx_detect::Environment;
use sbx_detect::host::{self, Kernel, Namespace, Wsl};

fn root(name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/hosts").join(name);
    assert!(root.is_dir(), "{root:?}");
    root
}

fn env(setting: &str) -> Environment {
    setting.split_once('=').into_iter().collect()
}

#[test]
fn each_signal_names_its_container() {
    for (name, setting, expected) in [
        ("docker", "CODESPACES=true", "codespaces: CODESPACES=true"),
        ("kubernetes", "GITPOD_WORKSPACE_ID=x", "gitpod: GITPOD_WORKSPACE_ID is set"),
        ("docker", "", "docker: /.dockerenv exists"),
        ("docker-cgroup-v1", "", "docker: /proc/1/cgroup names docker"),
        ("podman", "container=podman", "podman: container=podman"),
        ("kubernetes", "", "kubernetes: /var/run/secrets/kubernetes.io exists"),
        ("kubernetes-cgroup-v1", "", "kubernetes: /proc/1/cgroup names kubepods"),
        ("containerd", "container=containerd", "containerd: container=containerd"),
        ("containerd", "", "containerd: /proc/1/cgroup names containerd"),
    ] {
        let found = host::container(&root(name), &env(setting)).unwrap();
        assert_eq!(format!("{}: {}", found.kind(), found.signal()), expected);
    }
}

#[test]
fn a_plain_host_is_no_container() {
    for setting in ["", "CODESPACES=false", "GITPOD_WORKSPACE_ID=", "container=web"] {
        assert_eq!(host::container(&root("ubuntu-24.04"), &env(setting)), None, "{setting}");
    }
}

#[test]
fn wsl_versions_are_told_apart() {
    for (name, setting, expected) in [
        ("wsl1", "WSL_DISTRO_NAME=Ubuntu", Some(Wsl::V1)),
        ("wsl2", "", Some(Wsl::V2)),
        ("wsl2-early", "", Some(Wsl::V2)),
        ("hardened", "WSL_DISTRO_NAME=Debian", Some(Wsl::V2)),
        ("hardened", "", None),
    ] {
        assert_eq!(host::wsl(&root(name), &env(setting)), expected, "{name}");
    }
    assert_eq!(host::kernel_release(&root("wsl1")).unwrap(), "4.4.0-19041-Microsoft");
}

#[test]
fn the_kernels_state_is_read() {
    let ubuntu = Kernel::read(&root("ubuntu-24.04"));
    assert_eq!(ubuntu.namespaces(), Namespace::ALL);
    assert_eq!(ubuntu.max_namespaces(Namespace::User), Some(62987));
    assert_eq!(ubuntu.apparmor_restricts_userns(), Some(true));
    assert_eq!(ubuntu.apparmor_label(), None);
    assert!(ubuntu.has_overlay() && !ubuntu.has_seccomp_filter());
    assert!(ubuntu.masked_proc_paths().is_empty());

    let docker = Kernel::read(&root("docker"));
    assert_eq!(docker.masked_proc_paths(), ["/proc/kcore", "/proc/sys"].map(Path::new));
    assert_eq!(docker.apparmor_label(), Some("docker-default (enforce)"));
    assert!(docker.has_seccomp_filter() && !docker.has_sys_admin());

    let hardened = Kernel::read(&root("hardened"));
    assert_eq!(hardened.unprivileged_userns_clone(), Some(false));
    assert!(!hardened.has_overlay());
    assert_eq!(Kernel::read(&root("podman")).apparmor_label(), None);
}

#[test]
fn malformed_files_say_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let empty = Kernel::read(dir.path());
    for file in ["self/status", "self/mountinfo", "sys/user/max_user_namespaces", "version"] {
        let path = dir.path().join("proc").join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, b"\xff\0 x\nCapEff:\tzz\nSeccomp:\n").unwrap();
    }
    assert_eq!(Kernel::read(dir.path()), empty);
    assert_eq!(host::kernel_release(dir.path()), None);
}

#[cfg(target_os = "linux")]
#[test]
fn the_real_kernel_is_read() {
    let uname = std::process::Command::new("uname").arg("-r").output().unwrap().stdout;
    let release = host::kernel_release(Path::new("/")).unwrap();
    assert_eq!(release.as_bytes(), uname.trim_ascii());
    assert!(Kernel::read(Path::new("/")).namespaces().contains(&Namespace::Mount));
}
