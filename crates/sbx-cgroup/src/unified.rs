//! Where a v2 group can go, given that a group with controllers cannot hold processes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rustix::process::getpid;

use crate::host::{Hierarchy, Host, writable};
use crate::limits::Resource;
use crate::scope::Systemd;
use crate::{control, group};

/// The leaf that holds the processes which would otherwise sit in the parent of a run.
pub(crate) const LEAF: &str = "sbx-supervisor";

#[derive(Debug, Clone, Copy)]
pub(crate) enum Place<'a> {
    /// Below the caller's group as it is.
    Below,
    /// In this parent of the caller's group.
    Beside(&'a Path),
    /// Below the caller's group, once the caller has moved to a leaf.
    Vacated,
    Scope(&'a Systemd),
}

pub(crate) fn lists(dir: &Path, file: &str, resource: Resource) -> bool {
    control::read(dir, file).split_whitespace().any(|name| name == resource.controller())
}

/// The first place that has all of `wanted`, else the first that has some.
pub(crate) fn choose<'a>(
    host: &'a Host,
    wanted: &[Resource],
) -> Result<(&'a Hierarchy, Place<'a>), String> {
    let hierarchy = host.unified.as_ref().ok_or("no cgroup file system with it is mounted")?;
    let own = &*hierarchy.own;
    let count = |dir| wanted.iter().filter(|&&r| lists(dir, "cgroup.controllers", r)).count();
    if count(&hierarchy.mount) == 0 {
        return Err(format!("the controller is not enabled in {}", hierarchy.mount.display()));
    }
    let ours = |dir: &Path| writable(dir) && writable(&dir.join("cgroup.procs"));
    // systemd rewrites the controllers of its slices, and of its units unless they are delegated.
    let managed = |dir: &Path| {
        let marked = |name| rustix::fs::getxattr(dir, name, &mut [0u8; 8]).is_ok();
        match dir.extension().and_then(|kind| kind.to_str()) {
            Some("slice") => true,
            Some("scope" | "service") if rustix::process::geteuid().is_root() => {
                !marked("trusted.delegate") && !marked("user.delegate")
            }
            _ => false,
        }
    };
    let mut places = Vec::new();
    // Only the true root, which has no type, is exempt from the rule.
    if ours(own) && !own.join("cgroup.type").exists() {
        places.push((count(own), Place::Below));
    }
    if let Some(parent) = hierarchy.lineage().nth(1).filter(|dir| ours(dir) && !managed(dir)) {
        // Threaded controllers would make a parent with processes unfit for whole processes.
        if !parent.join("cgroup.type").exists() || group::members(parent).is_empty() {
            places.push((count(parent), Place::Beside(parent)));
        }
    }
    if ours(own) && !managed(own) && group::members(own) == [getpid()] {
        places.push((count(own), Place::Vacated));
    }
    if let Some(systemd) = &host.systemd {
        let given = wanted.iter().filter(|&&r| systemd.check_delegates(hierarchy, r).is_ok());
        places.push((given.count().max(1), Place::Scope(systemd)));
    }
    let best = places.into_iter().rev().filter(|(count, _)| *count > 0).max_by_key(|(n, _)| *n);
    best.map(|(_, place)| (hierarchy, place)).ok_or_else(|| {
        let own = own.display();
        format!(
            "the cgroup {own} is not delegated to this process, and no systemd manager is there"
        )
    })
}

/// Lets the children of `parent` use a controller.
pub(crate) fn enable(parent: &Path, resource: Resource) -> Result<(), String> {
    let name = resource.controller();
    if lists(parent, "cgroup.subtree_control", resource) {
        Ok(())
    } else if lists(parent, "cgroup.controllers", resource) {
        control::write(parent, "cgroup.subtree_control", format_args!("+{name}"))
    } else {
        Err(format!("the {name} controller is not delegated to {}", parent.display()))
    }
}

/// Moves `pid` from `parent` to a leaf below it.
pub(crate) fn vacate(parent: &Path, pid: u32) -> Result<(), String> {
    let leaf = parent.join(LEAF);
    fs::create_dir_all(&leaf).map_err(|error| control::failure("make", &leaf, error))?;
    control::write(&leaf, "cgroup.procs", pid)
}

/// The caller's stay in a leaf. The last run to end moves it back.
#[derive(Debug)]
pub(crate) struct Stay(pub(crate) PathBuf);

impl Drop for Stay {
    fn drop(&mut self) {
        let _turn = crate::cgroup::take_turn();
        let (parent, leaf) = (&self.0, self.0.join(LEAF));
        if group::children(parent).any(|child| child != leaf) || group::members(&leaf) != [getpid()]
        {
            return;
        }
        for name in control::read(parent, "cgroup.subtree_control").split_whitespace() {
            let _ = control::write(parent, "cgroup.subtree_control", format_args!("-{name}"));
        }
        if control::write(parent, "cgroup.procs", 0).is_ok() {
            let _ = fs::remove_dir(leaf);
        }
    }
}

/// Whether this process may move one of its children into `dir`.
pub(crate) fn can_migrate(hierarchy: &Hierarchy, dir: &Path) -> bool {
    let common = hierarchy.lineage().find(|above| dir.starts_with(above));
    common.is_some_and(|above| File::options().write(true).open(above.join("cgroup.procs")).is_ok())
}
