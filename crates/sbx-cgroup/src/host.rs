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
