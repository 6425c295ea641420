//! The groups of one run, across hierarchies.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sbx_policy::{Error, ErrorKind};

use crate::control::{self, keyed, number};
use crate::group::Group;
use crate::hierarchy::Hierarchy;
use crate::host::Host;
use crate::leaf::{self, LeafGuard};
use crate::limits::{Limits, Resource, Status};
use crate::placement::{self, Place};
use crate::scope::Scope;

/// What the members of a group have used. A figure is absent if no controller counted it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// User and system time together.
    pub cpu_time: Option<Duration>,
    /// The most bytes held at once, page cache included.
    pub peak_memory: Option<u64>,
}

#[derive(Debug)]
struct Member {
    join_file: File,
    group: Group,
    unified: bool,
}

/// The control group of one run. Dropping it kills its members and removes it.
#[derive(Debug, Default)]
pub struct Cgroup {
    statuses: Vec<(Resource, Status)>,
    needs_add: bool,
    systemd_moves: bool,
    // In the order in which they must be dropped.
    members: Vec<Member>,
    scope: Option<Scope>,
    leaf: Option<LeafGuard>,
}

impl Cgroup {
    /// Makes a group that enforces as much of `limits` as this host allows; see [`Self::status`].
    /// With no limits it touches nothing.
    pub fn create(limits: &Limits) -> Self {
        if *limits == Limits::new() {
            return Self::default();
        }
        let _lock = leaf::lock_process();
        Self::create_on(&Host::current(), limits)
    }

    pub(crate) fn create_on(host: &Host, limits: &Limits) -> Self {
        let mut this = Self::default();
        let mut rest = Vec::new();
        for resource in Resource::ALL {
            let Some(value) = limits.get(resource) else { continue };
            let Some(hierarchy) = host.legacy(resource.controller()) else {
                rest.push(resource);
                continue;
            };
            let status = (this.group_in(&hierarchy.own, false))
                .and_then(|dir| control::set_v1(hierarchy, &dir, resource, value, host.has_swap));
            this.statuses.push((resource, status.unwrap_or_else(Status::Unavailable)));
        }
        if !rest.is_empty()
            && let Err(why) = this.limit_unified(host, limits, &rest)
        {
            this.statuses.extend(rest.iter().map(|&r| (r, Status::Unavailable(why.clone()))));
        }
        if let Some(hierarchy) = host.legacy("cpuacct").filter(|_| !this.members.is_empty()) {
            // Only for `usage`, so failure costs a figure and no limit.
            let _ = this.group_in(&hierarchy.own, false);
        }
        this
    }

    /// This run's group below `parent`. Controllers that are mounted together share one.
    fn group_in(&mut self, parent: &Path, unified: bool) -> Result<PathBuf, String> {
        if let Some(dir) = self.dirs().find(|dir| dir.parent() == Some(parent)) {
            return Ok(dir.to_owned());
        }
        let group = Group::create(parent)?;
        let dir = group.dir.clone();
        // Moving one's own thread through `tasks` skips a lock that can cost an RCU grace period.
        let path = dir.join(if unified { "cgroup.procs" } else { "tasks" });
        let join_file = File::create(&path).map_err(|e| control::failure("open", &path, e))?;
        self.members.push(Member { join_file, group, unified });
        Ok(dir)
    }

    fn parent_at(&mut self, hierarchy: &Hierarchy, place: Place) -> Result<PathBuf, String> {
        Ok(match place {
            Place::Below => hierarchy.own.clone(),
            Place::Beside(parent) => {
                if hierarchy.own.ends_with(leaf::LEAF) {
                    self.leaf = Some(LeafGuard(parent.to_owned()));
                }
                parent.to_owned()
            }
            Place::BesideLeaf => {
                self.leaf = Some(LeafGuard(hierarchy.own.clone()));
                leaf::move_to_leaf(&hierarchy.own, 0)?;
                hierarchy.own.clone()
            }
            Place::Scope(systemd) => {
                self.scope.insert(Scope::start(systemd, hierarchy)?).dir.clone()
            }
        })
    }

    fn limit_unified(
        &mut self,
        host: &Host,
        limits: &Limits,
        wanted: &[Resource],
    ) -> Result<(), String> {
        let (hierarchy, place) = placement::choose(host, wanted)?;
        let parent = self.parent_at(hierarchy, place)?;
        let dir = self.group_in(&parent, true)?;
        let nested = matches!(place, Place::Below);
        self.systemd_moves = self.scope.is_some() && !placement::can_migrate(hierarchy, &dir);
        self.needs_add = self.systemd_moves || (host.namespace_confines && !nested);
        for resource in Resource::ALL {
            let asked = limits.get(resource).filter(|_| wanted.contains(&resource));
            // A group outside the caller's must not be a way around the caller's limits.
            let outer = if nested { None } else { control::outer_v2(hierarchy, resource) };
            let Some(value) = asked.into_iter().chain(outer).min() else { continue };
            let status = control::enable(&parent, resource)
                .and_then(|()| control::set_v2(&dir, resource, value, host.has_swap));
            if asked.is_some() {
                self.statuses.push((resource, status.unwrap_or_else(Status::Unavailable)));
            }
        }
        Ok(())
    }

    pub(crate) fn dirs(&self) -> impl Iterator<Item = &Path> {
        self.members.iter().map(|member| &*member.group.dir)
    }

    /// How far the limit on `resource` holds, or `None` if none was asked for.
    pub fn status(&self, resource: Resource) -> Option<&Status> {
        self.statuses.iter().find(|(limited, _)| *limited == resource).map(|(_, status)| status)
    }

    /// A single-threaded process joins by writing `0` to each of these. They close on `exec`.
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.members.iter().map(|member| member.join_file.as_fd()).collect()
    }

    /// Whether the descriptors may be refused here, so that [`Self::add`] must be used.
    pub fn needs_add(&self) -> bool {
        self.needs_add
    }

    /// Moves a process into the group from outside. Children that it already has stay out.
    pub fn add(&self, pid: u32) -> Result<(), Error> {
        let hint = "check that the process is alive and belongs to this user";
        let fail = |why| Error::new(ErrorKind::Setup, why, hint);
        if pid == 0 {
            return Err(fail("0 is not a process id".to_owned()));
        }
        self.members.iter().try_for_each(|Member { group, unified, .. }| {
            match self.scope.as_ref().filter(|_| *unified && self.systemd_moves) {
                Some(scope) => scope.attach(&group.dir, pid).map_err(fail),
                None => control::write(&group.dir, "cgroup.procs", pid).map_err(fail),
            }
        })
    }

    /// How many members the kernel has killed for lack of memory.
    pub fn memory_kills(&self) -> u64 {
        let count = |dir, file| keyed(dir, file, "oom_kill");
        self.dirs()
            .filter_map(|dir| {
                count(dir, "memory.events").or_else(|| count(dir, "memory.oom_control"))
            })
            .sum()
    }

    /// What the members, living and dead, have used so far.
    pub fn usage(&self) -> Usage {
        let cpu_time = self.dirs().find_map(|dir| {
            let unified = keyed(dir, "cpu.stat", "usage_usec").map(Duration::from_micros);
            unified.or_else(|| number(dir, "cpuacct.usage").map(Duration::from_nanos))
        });
        let peak_memory = self.dirs().find_map(|dir| {
            number(dir, "memory.peak").or_else(|| number(dir, "memory.max_usage_in_bytes"))
        });
        Usage { cpu_time, peak_memory }
    }
}
