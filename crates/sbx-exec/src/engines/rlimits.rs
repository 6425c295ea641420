//! The limits that each process carries.

use sbx_launch::setup::Rlimits;
use sbx_policy::{Guarantee, Level, Plan};

/// A limit that no cgroup keeps, and that the host still rates as partial, is kept here.
pub(super) fn of(plan: &Plan) -> Rlimits {
    let (limits, features) = (plan.policy().limits(), plan.features());
    let stands_in = |limit: Guarantee| {
        let is_partial = |(name, rating): &(Guarantee, sbx_policy::Rating)| {
            *name == limit && rating.level() == Level::Partial
        };
        !features.cgroup_limits.contains(&limit) && features.gaps.iter().any(is_partial)
    };
    Rlimits {
        file_size: limits.max_file_size,
        // A limit on address space would crash Node and Java, which reserve far more than they use.
        data: limits.memory.filter(|_| stands_in(Guarantee::Memory)),
        // Init counts too.
        processes: limits.pids.filter(|_| stands_in(Guarantee::Pids)).map(|max| u64::from(max) + 1),
        cores: limits.cpus.filter(|_| stands_in(Guarantee::Cpus)).map(|cpus| cpus.ceil() as usize),
    }
}
