//! The hierarchies that this process is in, and what they offer. Reads only.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Access, access};

use crate::control;
use crate::limits::{Resource, Status};
use crate::scope::Systemd;
use crate::unified::{self, Place};

/// How a group is made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mechanism {
    /// In a writable cgroup v2 subtree.
    V2,
    /// In a transient systemd scope.
    SystemdScope,
    /// In a writable cgroup v1 hierarchy.
    V1,
}

impl Mechanism {
    /// The name that `sbx doctor` gives it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V2 => "cgroup_v2",
            Self::SystemdScope => "systemd_scope",
            Self::V1 => "cgroup_v1",
        }
    }
}

/// What this host offers for one resource.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offer {
    /// The resource.
    pub resource: Resource,
    /// How it would be limited, if it can be.
    pub mechanism: Option<Mechanism>,
    /// How far the limit would hold.
    pub status: Status,
}

/// What a run could expect for each resource. Changes nothing and starts no program.
pub fn offers() -> Vec<Offer> {
    Host::current().offers()
}

/// One mounted hierarchy and this process's place in it.
#[derive(Debug, Clone)]
pub(crate) struct Hierarchy {
    pub(crate) mount: PathBuf,
    /// The group that is mounted, as `/proc/PID/cgroup` names it.
    root: PathBuf,
    pub(crate) own: PathBuf,
}

impl Hierarchy {
    /// The directory of a group that `/proc/PID/cgroup` names.
    pub(crate) fn directory(&self, group: &Path) -> Option<PathBuf> {
        let below = group.strip_prefix(&self.root).ok()?;
        let inside = below.components().all(|part| matches!(part, Component::Normal(_)));
        inside.then(|| self.mount.components().chain(below.components()).collect())
    }

    /// The caller's group and the visible ones above it.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Path> {
        self.own.ancestors().take_while(|dir| dir.starts_with(&self.mount))
    }
}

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
        for line in lines(mountinfo) {
            let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
            let [_, _, _, root, mount, .., b"-", kind @ (b"cgroup" | b"cgroup2"), _, options] =
                fields[..]
            else {
                continue;
            };
            let options = String::from_utf8_lossy(options);
            let has = |name: &str| options.split(',').any(|option| option == name);
            for (controllers, group) in groups(membership) {
                let mut found =
                    Hierarchy { mount: unescape(mount), root: unescape(root), own: PathBuf::new() };
                let Some(own) = found.directory(&group) else { continue };
                found.own = own;
                if kind == b"cgroup2" && controllers.is_empty() {
                    host.namespace_confines = has("nsdelegate");
                    host.unified = Some(found);
                } else if kind == b"cgroup" {
                    let mounted = controllers.split(',').filter(|name| has(name));
                    host.legacy.extend(mounted.map(|name| (name.to_owned(), found.clone())));
                }
            }
        }
        host
    }

    pub(crate) fn legacy(&self, controller: &str) -> Option<&Hierarchy> {
        self.legacy.iter().rev().find(|(name, _)| name == controller).map(|(_, found)| found)
    }

    pub(crate) fn offers(&self) -> Vec<Offer> {
        let offer = |resource| match self.mechanism(resource) {
            Ok((mechanism, counts_swap)) => {
                let leaks = resource == Resource::Memory && self.has_swap && !counts_swap;
                let status = if leaks { control::swap_gap() } else { Status::Enforced };
                Offer { resource, mechanism: Some(mechanism), status }
            }
            Err(why) => Offer { resource, mechanism: None, status: Status::Unavailable(why) },
        };
        Resource::ALL.map(offer).into()
    }

    fn mechanism(&self, resource: Resource) -> Result<(Mechanism, bool), String> {
        if let Some(Hierarchy { own, .. }) = self.legacy(resource.controller()) {
            if !writable(own) {
                return Err(format!("the cgroup {} is not writable", own.display()));
            }
            return Ok((Mechanism::V1, own.join(control::V1_SWAP).exists()));
        }
        let (hierarchy, place) = unified::choose(self, &[resource])?;
        let mechanism = match place {
            Place::Scope(systemd) => {
                systemd.check_delegates(hierarchy, resource)?;
                Mechanism::SystemdScope
            }
            _ => Mechanism::V2,
        };
        // The root group has no swap file, so there a child has to tell.
        let children = fs::read_dir(&hierarchy.mount).into_iter().flatten().flatten();
        let mut groups = hierarchy.lineage().map(Path::to_owned).chain(children.map(|c| c.path()));
        Ok((mechanism, groups.any(|dir| dir.join(control::V2_SWAP).exists())))
    }
}

pub(crate) fn writable(path: &Path) -> bool {
    access(path, Access::WRITE_OK).is_ok()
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

/// Undoes the `\040` escapes of mountinfo.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = field {
        let digits = rest.get(..3).filter(|_| *first == b'\\');
        let code =
            digits.and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        bytes.push(code.unwrap_or(*first));
        field = if code.is_some() { &rest[3..] } else { rest };
    }
    OsString::from_vec(bytes).into()
}
