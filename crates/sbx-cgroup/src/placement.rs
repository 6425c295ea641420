//! Where a v2 group can go, given that a group with controllers cannot hold processes.

use std::fs::File;
use std::path::Path;

use rustix::process::getpid;

use crate::control::{lists, writable};
use crate::group;
use crate::hierarchy::Hierarchy;
use crate::host::Host;
use crate::limits::Resource;
use crate::scope::Systemd;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Place<'a> {
    /// Below the caller's group as it is.
    Below,
    /// In this parent of the caller's group.
    Beside(&'a Path),
    /// Below the caller's group, once the caller has moved to a leaf.
    BesideLeaf,
    Scope(&'a Systemd),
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
    if let Some(parent) = hierarchy.ancestors().nth(1).filter(|dir| ours(dir) && !managed(dir)) {
        // Threaded controllers would make a parent with processes unfit for whole processes.
        if !parent.join("cgroup.type").exists() || group::members(parent).is_empty() {
            places.push((count(parent), Place::Beside(parent)));
        }
    }
    if ours(own) && !managed(own) && group::members(own) == [getpid()] {
        places.push((count(own), Place::BesideLeaf));
    }
    if let Some(systemd) = &host.systemd {
        if let Err(why) = systemd.check_can_move(hierarchy) {
            return best(places).map(|place| (hierarchy, place)).ok_or(why);
        }
        let given = wanted.iter().filter(|&&r| systemd.check_delegates(hierarchy, r).is_ok());
        places.push((given.count().max(1), Place::Scope(systemd)));
    }
    best(places).map(|place| (hierarchy, place)).ok_or_else(|| {
        let own = own.display();
        format!(
            "the cgroup {own} is not delegated to this process, and no systemd manager is there"
        )
    })
}

fn best(places: Vec<(usize, Place<'_>)>) -> Option<Place<'_>> {
    let useful = places.into_iter().rev().filter(|(count, _)| *count > 0);
    useful.max_by_key(|(count, _)| *count).map(|(_, place)| place)
}

/// Whether this process may move one of its children into `dir`.
pub(crate) fn can_migrate(hierarchy: &Hierarchy, dir: &Path) -> bool {
    let common = hierarchy.ancestors().find(|above| dir.starts_with(above));
    common.is_some_and(|above| File::options().write(true).open(above.join("cgroup.procs")).is_ok())
}
