//! Limits on memory, CPU and processes: by cgroup where the host allows, else by rlimit.

use sbx_launch::unix::Link;
use sbx_policy::{Engine, Error, Features, Guarantee, Rating};

use crate::Usage;
use crate::context::Context;

/// The cgroup of one sandbox, if it has one. Dropping this removes it.
pub(super) struct Limits {
    #[cfg(target_os = "linux")]
    cgroup: Option<sbx_cgroup::Cgroup>,
}

/// Notes in `features` how each limit is kept. `by_cgroup` rates it, or says why no cgroup can.
fn rate(
    context: &Context,
    engine: Engine,
    features: &mut Features,
    mut by_cgroup: impl FnMut(Guarantee) -> Result<Rating, String>,
) {
    // A container engine keeps its own.
    if engine.capabilities().oci {
        return;
    }
    let is_counted_apart = engine.capabilities().user_namespace && context.caller.user.uid != 0;
    for limit in context.cgroup_limits() {
        let rating = by_cgroup(limit).unwrap_or_else(|why| {
            features.cgroup_limits.retain(|kept| *kept != limit);
            let stand_in = match limit {
                Guarantee::Memory if cfg!(target_os = "linux") => {
                    "the limit is on each process's private memory"
                }
                Guarantee::Pids if is_counted_apart && crate::host::kernel_is_before([5, 14]) => {
                    "RLIMIT_NPROC is used, which before Linux 5.14 counts your other processes too"
                }
                Guarantee::Pids if is_counted_apart => {
                    "RLIMIT_NPROC is used, which counts sbx's own processes inside too"
                }
                Guarantee::Cpus if cfg!(target_os = "linux") => {
                    "the command is pinned to whole cores, which it can undo"
                }
                _ => return Rating::none(why),
            };
            Rating::partial(format!("{why}, so {stand_in}"))
        });
        features.gaps.extend((rating != Rating::ENFORCED).then_some((limit, rating)));
    }
}

/// Notes in `features` what [`Limits::create`] would, without making anything.
pub(crate) fn forecast(context: &Context, engine: Engine, features: &mut Features) {
    #[cfg(target_os = "linux")]
    rate(context, engine, features, cgroup::offered);
    #[cfg(not(target_os = "linux"))]
    rate(context, engine, features, |_| Err("this system has no cgroups".into()));
}

#[cfg(not(target_os = "linux"))]
impl Limits {
    pub(super) fn create(context: &Context, engine: Engine, features: &mut Features) -> Self {
        forecast(context, engine, features);
        Self {}
    }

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
    use sbx_launch::unix::{Event, Failure, Request};
    use sbx_policy::Policy;

    use super::{Context, Engine, Error, Features, Guarantee, Limits, Link, Rating, Usage, rate};
    use crate::os_error;

    fn create(policy: &Policy) -> Cgroup {
        let (set, mut limits) = (policy.limits(), sbx_cgroup::Limits::new());
        limits = set.memory.into_iter().fold(limits, sbx_cgroup::Limits::memory);
        limits = set.cpus.into_iter().fold(limits, sbx_cgroup::Limits::cpus);
        Cgroup::create(&set.pids.map(u64::from).into_iter().fold(limits, sbx_cgroup::Limits::pids))
    }

    fn resource(guarantee: Guarantee) -> Resource {
        match guarantee {
            Guarantee::Memory => Resource::Memory,
            Guarantee::Cpus => Resource::Cpus,
            _ => Resource::Pids,
        }
    }

    fn rating(status: Option<&Status>) -> Result<Rating, String> {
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
        /// Makes the cgroup if a limit needs one, and notes in `features` how each is kept.
        pub(in crate::unix) fn create(
            context: &Context,
            engine: Engine,
            features: &mut Features,
        ) -> Self {
            let mut cgroup = None;
            rate(context, engine, features, |limit| {
                let group = cgroup.get_or_insert_with(|| create(&context.policy));
                rating(group.status(resource(limit)))
            });
            Self { cgroup }
        }

        /// Has every command of the sandbox start in the cgroup.
        pub(in crate::unix) fn join(&self, link: &Link) -> Result<(), Error> {
            let Some(group) = &self.cgroup else { return Ok(()) };
            let failed = |cause| os_error("put the sandbox in its cgroup", cause);
            if !group.needs_add() {
                return link.send(&Request::JoinCgroups, &group.descriptors()).map_err(failed);
            }
            link.send(&Request::Identify, &[]).map_err(failed)?;
            let socket = link.reply().and_then(|reply| match reply {
                (Event::Identity, Some(socket)) => Ok(socket),
                _ => Err(Failure::unexpected_message()),
            });
            let socket =
                socket.map_err(|failure| failed(std::io::Error::other(failure.to_string())))?;
            let init =
                getsockopt(&socket, PeerCredentials).map_err(|errno| failed(errno.into()))?;
            group.add(init.pid() as u32)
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
