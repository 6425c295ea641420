//! Limits on memory, CPU and processes: by cgroup where the host allows, else by rlimit.

use sbx_launch::unix::Link;
use sbx_launch::unix::spec::Rlimits;
use sbx_policy::{Engine, Error, Guarantee, Policy, Rating};

use crate::Usage;
use crate::host::Caller;
use crate::variables::Variables;

/// The limits of one sandbox. Dropping them removes its cgroup.
#[derive(Default)]
pub(super) struct Limits {
    pub(super) rlimits: Rlimits,
    /// The limits that are kept less than fully.
    pub(super) weak: Vec<(Guarantee, Rating)>,
    pub(super) by_cgroup: Vec<Guarantee>,
    #[cfg(target_os = "linux")]
    cgroup: Option<sbx_cgroup::Cgroup>,
}

/// The limits that a cgroup would keep, and that were set.
pub(super) fn cgroup_limits(policy: &Policy) -> impl Iterator<Item = Guarantee> {
    let limits = policy.limits();
    let all = [
        (Guarantee::Memory, limits.memory.is_some()),
        (Guarantee::Cpus, limits.cpus.is_some()),
        (Guarantee::Pids, limits.pids.is_some()),
    ];
    all.into_iter().filter_map(|(guarantee, is_set)| is_set.then_some(guarantee))
}

/// A container engine keeps its own.
fn wanted(policy: &Policy, engine: Engine) -> impl Iterator<Item = Guarantee> {
    cgroup_limits(policy).filter(move |_| !engine.capabilities().oci)
}

impl Limits {
    pub(super) fn need_cgroup(policy: &Policy, engine: Engine) -> bool {
        wanted(policy, engine).next().is_some()
    }

    pub(super) fn create(policy: &Policy, engine: Engine, caller: &Caller) -> Self {
        let mut limits = Self::default();
        limits.rlimits.file_size =
            policy.limits().max_file_size.filter(|_| !engine.capabilities().oci);
        #[cfg(target_os = "linux")]
        if Self::need_cgroup(policy, engine) {
            limits.cgroup = Some(cgroup::create(policy));
        }
        for guarantee in wanted(policy, engine) {
            #[cfg(target_os = "linux")]
            let rated = cgroup::rating(
                limits.cgroup.as_ref().and_then(|group| group.status(cgroup::resource(guarantee))),
            );
            #[cfg(not(target_os = "linux"))]
            let rated = Err("this system has no cgroups".to_owned());
            limits.settle(guarantee, rated, policy, engine, caller);
        }
        limits
    }

    /// What [`create`](Self::create) would find, without making anything.
    pub(super) fn forecast(policy: &Policy, engine: Engine, caller: &Caller) -> Self {
        let mut limits = Self::default();
        for guarantee in wanted(policy, engine) {
            #[cfg(target_os = "linux")]
            let rated = cgroup::offered(guarantee);
            #[cfg(not(target_os = "linux"))]
            let rated = Err("this system has no cgroups".to_owned());
            limits.settle(guarantee, rated, policy, engine, caller);
        }
        limits
    }

    /// Java's first heap is a 64th of the host's memory, which `RLIMIT_DATA` counts even untouched.
    pub(super) fn tell_runtimes(&self, variables: &mut Variables) {
        if let Some(bytes) = self.rlimits.data {
            let options = variables.entry("JAVA_TOOL_OPTIONS".into()).or_default();
            let own = std::mem::replace(options, format!("-XX:MaxRAM={bytes} ").into());
            options.push(own);
        }
    }

    /// Records the cgroup's rating or, given the reason why there is none, falls back.
    fn settle(
        &mut self,
        guarantee: Guarantee,
        by_cgroup: Result<Rating, String>,
        policy: &Policy,
        engine: Engine,
        caller: &Caller,
    ) {
        let limits = policy.limits();
        let has_own_users = engine.capabilities().user_namespace;
        let rating = match (by_cgroup, guarantee) {
            (Ok(rating), _) => {
                self.by_cgroup.push(guarantee);
                rating
            }
            // A limit on address space would crash Node and Java, which reserve far more than they use.
            (Err(why), Guarantee::Memory) if cfg!(target_os = "linux") => {
                self.rlimits.data = limits.memory;
                Rating::partial(format!("{why}, so the limit is on each process's private memory"))
            }
            (Err(why), Guarantee::Pids) if has_own_users && caller.user.uid != 0 => {
                // Init counts too.
                self.rlimits.processes = limits.pids.map(|count| u64::from(count) + 1);
                Rating::partial(format!(
                    "{why}, so RLIMIT_NPROC is used, which before Linux 5.14 counts your other processes too"
                ))
            }
            (Err(why), Guarantee::Cpus) if cfg!(target_os = "linux") => {
                self.rlimits.cores = limits.cpus.map(|cpus| cpus.ceil() as usize);
                Rating::partial(format!(
                    "{why}, so the command is pinned to whole cores, which it can undo"
                ))
            }
            (Err(why), _) => Rating::none(why),
        };
        self.weak.extend((rating != Rating::ENFORCED).then_some((guarantee, rating)));
    }
}

#[cfg(not(target_os = "linux"))]
impl Limits {
    pub(super) fn join(&self, _: &Link) -> Result<(), Error> {
        Ok(())
    }

    pub(super) fn memory_kills(&self) -> u64 {
        0
    }

    pub(super) fn refine(&self, usage: Usage) -> Usage {
        usage
    }
}

#[cfg(target_os = "linux")]
mod cgroup {
    use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
    use sbx_cgroup::{Cgroup, Resource, Status};
    use sbx_launch::unix::{Event, Request};

    use super::{Error, Guarantee, Limits, Link, Policy, Rating, Usage};
    use crate::os_error;

    pub(super) fn create(policy: &Policy) -> Cgroup {
        let (set, mut limits) = (policy.limits(), sbx_cgroup::Limits::new());
        limits = set.memory.into_iter().fold(limits, sbx_cgroup::Limits::memory);
        limits = set.cpus.into_iter().fold(limits, sbx_cgroup::Limits::cpus);
        Cgroup::create(&set.pids.map(u64::from).into_iter().fold(limits, sbx_cgroup::Limits::pids))
    }

    pub(super) fn resource(guarantee: Guarantee) -> Resource {
        match guarantee {
            Guarantee::Memory => Resource::Memory,
            Guarantee::Cpus => Resource::Cpus,
            _ => Resource::Pids,
        }
    }

    pub(super) fn rating(status: Option<&Status>) -> Result<Rating, String> {
        match status {
            Some(Status::Enforced) => Ok(Rating::ENFORCED),
            Some(Status::Partial(gap)) => Ok(Rating::partial(gap)),
            Some(Status::Unavailable(why)) => Err(why.clone()),
            _ => Err("no cgroup can be made".into()),
        }
    }

    pub(super) fn offered(guarantee: Guarantee) -> Result<Rating, String> {
        let offers = sbx_cgroup::offers();
        rating(
            offers
                .iter()
                .find(|offer| offer.resource == resource(guarantee))
                .map(|offer| &offer.status),
        )
    }

    impl Limits {
        /// Has every command of the sandbox start in the cgroup.
        pub(in crate::unix) fn join(&self, link: &Link) -> Result<(), Error> {
            let Some(group) = &self.cgroup else { return Ok(()) };
            let failed = |cause| os_error("put the sandbox in its cgroup", cause);
            if !group.needs_add() {
                return link.send(&Request::JoinCgroups, &group.descriptors()).map_err(failed);
            }
            link.send(&Request::Identify, &[]).map_err(failed)?;
            loop {
                if let (Event::Identity, Some(socket)) = link
                    .receive()
                    .map_err(|failure| failed(std::io::Error::other(failure.to_string())))?
                {
                    let init = getsockopt(&socket, PeerCredentials)
                        .map_err(|errno| failed(errno.into()))?;
                    return group.add(init.pid() as u32);
                }
            }
        }

        pub(in crate::unix) fn memory_kills(&self) -> u64 {
            self.cgroup.as_ref().map_or(0, Cgroup::memory_kills)
        }

        /// Prefers the cgroup's figures, which cover the whole tree at once.
        pub(in crate::unix) fn refine(&self, usage: Usage) -> Usage {
            let Some(counted) = self.cgroup.as_ref().map(Cgroup::usage) else { return usage };
            Usage {
                cpu_time: counted.cpu_time.unwrap_or(usage.cpu_time),
                peak_memory: counted.peak_memory.unwrap_or(usage.peak_memory),
            }
        }
    }
}
