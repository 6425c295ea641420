//! The kernel's control files: setting limits and reading them back.

use std::path::Path;
use std::{fs, io};

use rustix::fs::{Access, access};

use crate::hierarchy::Hierarchy;
use crate::limits::{Resource, Status};

pub(crate) const V1_SWAP: &str = "memory.memsw.limit_in_bytes";
pub(crate) const V2_SWAP: &str = "memory.swap.max";
/// The kernel refuses a larger `pids.max`, and cannot have more processes anyway.
const MAX_PIDS: u64 = 1 << 22;
/// A hundred thousand cores; the kernel refuses a quota that overflows its arithmetic.
const MAX_CPU: u64 = 100_000_000_000;

pub(crate) fn read(dir: &Path, file: &str) -> String {
    fs::read_to_string(dir.join(file)).unwrap_or_default()
}

pub(crate) fn number(dir: &Path, file: &str) -> Option<u64> {
    read(dir, file).trim().parse().ok()
}

/// One value from a file of `key value` lines.
pub(crate) fn keyed(dir: &Path, file: &str, key: &str) -> Option<u64> {
    read(dir, file).lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

pub(crate) fn write(dir: &Path, file: &str, value: impl ToString) -> Result<(), String> {
    let path = dir.join(file);
    fs::write(&path, value.to_string()).map_err(|error| failure("write", &path, error))
}

pub(crate) fn writable(path: &Path) -> bool {
    access(path, Access::WRITE_OK).is_ok()
}

pub(crate) fn lists(dir: &Path, file: &str, resource: Resource) -> bool {
    read(dir, file).split_whitespace().any(|name| name == resource.controller())
}

/// Lets the children of `parent` use a controller.
pub(crate) fn enable(parent: &Path, resource: Resource) -> Result<(), String> {
    let name = resource.controller();
    if lists(parent, "cgroup.subtree_control", resource) {
        Ok(())
    } else if lists(parent, "cgroup.controllers", resource) {
        write(parent, "cgroup.subtree_control", format_args!("+{name}"))
    } else {
        Err(format!("the {name} controller is not delegated to {}", parent.display()))
    }
}

pub(crate) fn failure(verb: &str, path: &Path, error: io::Error) -> String {
    format!("cannot {verb} {}: {}", path.display(), error.to_string().to_lowercase())
}

pub(crate) fn swap_gap() -> Status {
    Status::Partial("swap is not counted, as the kernel's swap accounting is off".into())
}

/// Quota and period in microseconds. A quota is at least 1 ms, so small shares get a long period.
fn bandwidth(per_second: u64) -> (u64, u64) {
    match per_second.clamp(1000, MAX_CPU) {
        small @ ..10_000 => (small, 1_000_000),
        share => (share / 10, 100_000),
    }
}

fn share(quota: u64, period: u64) -> Option<u64> {
    quota.saturating_mul(1_000_000).checked_div(period)
}

/// The tightest limit on the caller's own v2 group.
pub(crate) fn outer_v2(hierarchy: &Hierarchy, resource: Resource) -> Option<u64> {
    let limit = |dir| match resource {
        Resource::Memory => number(dir, "memory.max"),
        Resource::Pids => number(dir, "pids.max"),
        Resource::Cpus => {
            let text = read(dir, "cpu.max");
            let (quota, period) = text.trim().split_once(' ')?;
            share(quota.parse().ok()?, period.parse().ok()?)
        }
    };
    hierarchy.ancestors().filter_map(limit).min()
}

pub(crate) fn set_v2(
    dir: &Path,
    resource: Resource,
    value: u64,
    has_swap: bool,
) -> Result<Status, String> {
    match resource {
        Resource::Memory => {
            write(dir, "memory.max", value)?;
            if write(dir, V2_SWAP, 0).is_err() && has_swap {
                return Ok(swap_gap());
            }
        }
        Resource::Cpus => {
            let (quota, period) = bandwidth(value);
            write(dir, "cpu.max", format_args!("{quota} {period}"))?;
        }
        Resource::Pids => write(dir, "pids.max", value.min(MAX_PIDS))?,
    }
    Ok(Status::Enforced)
}

pub(crate) fn set_v1(
    hierarchy: &Hierarchy,
    dir: &Path,
    resource: Resource,
    value: u64,
    has_swap: bool,
) -> Result<Status, String> {
    match resource {
        Resource::Memory => {
            // Before Linux 5.11 a child need not count towards its parent.
            let value = value.min(number(&hierarchy.own, "memory.limit_in_bytes").unwrap_or(value));
            write(dir, "memory.limit_in_bytes", value)?;
            // The setting is inherited, and would freeze the command at its limit.
            if keyed(dir, "memory.oom_control", "oom_kill_disable") == Some(1) {
                write(dir, "memory.oom_control", 0)?;
            }
            if write(dir, V1_SWAP, value).is_err() && has_swap {
                let _ = write(dir, "memory.swappiness", 0);
                return Ok(swap_gap());
            }
        }
        Resource::Cpus => {
            // Version 1 refuses a share above an ancestor's.
            let outer = hierarchy.ancestors().filter_map(|above| {
                share(number(above, "cpu.cfs_quota_us")?, number(above, "cpu.cfs_period_us")?)
            });
            let (quota, period) = bandwidth(outer.fold(value, u64::min));
            write(dir, "cpu.cfs_period_us", period)?;
            write(dir, "cpu.cfs_quota_us", quota)?;
        }
        Resource::Pids => write(dir, "pids.max", value.min(MAX_PIDS))?,
    }
    Ok(Status::Enforced)
}
