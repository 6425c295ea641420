//! The hierarchies that this process is in. Reads only.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::hierarchy::Hierarchy;
use crate::scope::Systemd;

#[derive(Debug, Default)]
pub(crate) struct Host {
    legacy: Vec<(String, Hierarchy)>,
    pub(crate) unified: Option<Hierarchy>,
    pub(crate) systemd: Option<Systemd>,
    pub(crate) has_swap: bool,
    /// Whether a write from inside a cgroup namespace reaches only the groups below its root.
    pub(crate) namespace_confines: bool,
}

impl Host {
    pub(crate) fn current() -> Self {
        let read = |path| fs::read(path).unwrap_or_default();
        let mut host = Self::parse(&read("/proc/self/mountinfo"), &read("/proc/self/cgroup"));
        host.has_swap = lines(&read("/proc/swaps")).count() > 1;
        host.systemd = Systemd::find();
        if host.namespace_confines {
            let release = read("/proc/sys/kernel/osrelease");
            let release = String::from_utf8_lossy(&release);
            let version = release.split('.').map(|number| number.parse().unwrap_or(0u32));
            host.namespace_confines = version.lt([5, 16]);
        }
        host
    }

    pub(crate) fn parse(mountinfo: &[u8], membership: &[u8]) -> Self {
        let mut host = Self::default();
        // A later mount covers an earlier one, so it is the one kept.
        for mount in sbx_mounts::parse(mountinfo).filter(|it| it.kind.starts_with("cgroup")) {
            for (controllers, group) in groups(membership) {
                let mut found = Hierarchy {
                    mount: mount.point.clone(),
                    root: mount.root.clone(),
                    own: PathBuf::new(),
                };
                let Some(own) = found.directory(&group) else { continue };
                found.own = own;
                if mount.kind == "cgroup2" && controllers.is_empty() {
                    host.namespace_confines = mount.has_option("nsdelegate");
                    host.unified = Some(found);
                } else if mount.kind == "cgroup" {
                    let mounted = controllers.split(',').filter(|name| mount.has_option(name));
                    host.legacy.extend(mounted.map(|name| (name.to_owned(), found.clone())));
                }
            }
        }
        host
    }

    pub(crate) fn legacy(&self, controller: &str) -> Option<&Hierarchy> {
        self.legacy.iter().rev().find(|(name, _)| name == controller).map(|(_, found)| found)
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}

/// The controllers and the group on each line of `/proc/PID/cgroup`.
fn groups(membership: &[u8]) -> impl Iterator<Item = (&str, PathBuf)> {
    lines(membership).filter_map(|line| {
        let mut fields = line.splitn(3, |&byte| byte == b':').skip(1);
        let controllers = str::from_utf8(fields.next()?).ok()?;
        Some((controllers, OsString::from_vec(fields.next()?.to_vec()).into()))
    })
}
