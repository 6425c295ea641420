//! The Linux kernel's settings and states that bear on namespaces.

use std::path::{Path, PathBuf};

use super::read;

const CAP_SYS_ADMIN: u32 = 21;

/// Folders that the kernel keeps empty for mounts, which thus mask nothing.
const PROC_MOUNT_POINTS: &[&str] = &["/proc/sys/fs/binfmt_misc", "/proc/fs/nfsd", "/proc/xen"];

/// A kind of namespace that sandboxes use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Namespace {
    /// User ids and capabilities.
    User,
    /// Mounts.
    Mount,
    /// Process ids.
    Pid,
    /// Network interfaces and ports.
    Net,
    /// System V IPC and message queues.
    Ipc,
    /// The host name.
    Uts,
    /// The view of control groups.
    Cgroup,
}

impl Namespace {
    /// Every kind.
    pub const ALL: &'static [Self] =
        &[Self::User, Self::Mount, Self::Pid, Self::Net, Self::Ipc, Self::Uts, Self::Cgroup];

    /// The kernel's name for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Mount => "mnt",
            Self::Pid => "pid",
            Self::Net => "net",
            Self::Ipc => "ipc",
            Self::Uts => "uts",
            Self::Cgroup => "cgroup",
        }
    }
}

/// What `/proc` says about the kernel and about this process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Kernel {
    namespaces: Vec<Namespace>,
    limits: Vec<(Namespace, u64)>,
    apparmor_restricts_userns: Option<bool>,
    apparmor_label: Option<String>,
    unprivileged_userns_clone: Option<bool>,
    has_seccomp_filter: bool,
    has_sys_admin: bool,
    masked_proc_paths: Vec<PathBuf>,
    has_overlay: bool,
}

impl Kernel {
    /// Reads `proc` under `root`.
    pub fn read(root: &Path) -> Self {
        let sysctl = |name: &str| read(root, &format!("proc/sys/{name}"))?.parse::<u64>().ok();
        let switch = |name| sysctl(name).map(|value| value != 0);
        let text = |path| read(root, path).unwrap_or_default();
        let status = text("proc/self/status");
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let capabilities = field("CapEff:").and_then(|hex| u64::from_str_radix(hex, 16).ok());
        let kinds = || Namespace::ALL.iter().copied();
        let exists = |kind: &Namespace| {
            root.join("proc/self/ns").join(kind.as_str()).symlink_metadata().is_ok()
        };
        let limit = |kind: Namespace| {
            Some((kind, sysctl(&format!("user/max_{}_namespaces", kind.as_str()))?))
        };
        Self {
            namespaces: kinds().filter(exists).collect(),
            limits: kinds().filter_map(limit).collect(),
            apparmor_restricts_userns: switch("kernel/apparmor_restrict_unprivileged_userns"),
            apparmor_label: apparmor_label(root),
            unprivileged_userns_clone: switch("kernel/unprivileged_userns_clone"),
            has_seccomp_filter: field("Seccomp:") == Some("2"),
            has_sys_admin: capabilities.is_some_and(|set| set & (1 << CAP_SYS_ADMIN) != 0),
            masked_proc_paths: masked_proc_paths(&text("proc/self/mountinfo")),
            has_overlay: text("proc/filesystems").split_whitespace().any(|name| name == "overlay"),
        }
    }

    /// The kinds of namespace that the kernel was built with.
    pub fn namespaces(&self) -> &[Namespace] {
        &self.namespaces
    }

    /// The sysctl `user.max_*_namespaces` for one kind.
    pub fn max_namespaces(&self, kind: Namespace) -> Option<u64> {
        self.limits.iter().find(|(known, _)| *known == kind).map(|(_, limit)| *limit)
    }

    /// The sysctl `kernel.apparmor_restrict_unprivileged_userns`, where it exists.
    pub fn apparmor_restricts_userns(&self) -> Option<bool> {
        self.apparmor_restricts_userns
    }

    /// This process's AppArmor profile and mode, such as `docker-default (enforce)`, if it has one.
    pub fn apparmor_label(&self) -> Option<&str> {
        self.apparmor_label.as_deref()
    }

    /// The sysctl `kernel.unprivileged_userns_clone`, where it exists.
    pub fn unprivileged_userns_clone(&self) -> Option<bool> {
        self.unprivileged_userns_clone
    }

    /// Whether a seccomp filter applies to this process.
    pub fn has_seccomp_filter(&self) -> bool {
        self.has_seccomp_filter
    }

    /// Whether this process has `CAP_SYS_ADMIN`.
    pub fn has_sys_admin(&self) -> bool {
        self.has_sys_admin
    }

    /// The paths in `/proc` that are mounted over. With any, a fresh `/proc` is refused.
    pub fn masked_proc_paths(&self) -> &[PathBuf] {
        &self.masked_proc_paths
    }

    /// Whether overlayfs is loaded. If it is not, the first mount may still load it.
    pub fn has_overlay(&self) -> bool {
        self.has_overlay
    }
}

/// The Linux kernel's release, such as `6.8.0-45-generic`.
pub fn kernel_release(root: &Path) -> Option<String> {
    read(root, "proc/sys/kernel/osrelease").or_else(|| {
        let version = read(root, "proc/version")?;
        Some(version.strip_prefix("Linux version ")?.split_whitespace().next()?.to_owned())
    })
}

fn apparmor_label(root: &Path) -> Option<String> {
    // The older file is shared with SELinux, whose labels have no mode in brackets.
    read(root, "proc/self/attr/apparmor/current")
        .or_else(|| read(root, "proc/self/attr/current"))
        .filter(|label| label.ends_with(')'))
}

fn masked_proc_paths(mountinfo: &str) -> Vec<PathBuf> {
    let points = mountinfo.lines().filter_map(|line| line.split(' ').nth(4));
    let masks = points.filter(|at| at.starts_with("/proc/") && !PROC_MOUNT_POINTS.contains(at));
    let mut masks: Vec<_> = masks.map(PathBuf::from).collect();
    masks.sort();
    masks.dedup();
    masks
}
