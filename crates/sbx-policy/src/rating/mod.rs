//! Rating each guarantee of a plan, and deciding whether that is good enough.

mod accept;
mod engines;

pub(crate) use accept::accept;

use crate::resolve::Layout;
use crate::{Access, Enforcement, Engine, Features, Guarantee, Mount, Network, Policy, Rating};

/// What a rating may depend on.
struct Subject<'a> {
    policy: &'a Policy,
    features: &'a Features,
    layout: &'a Layout,
    enforcement: Enforcement,
}

pub(crate) fn rate(
    policy: &Policy,
    engine: Engine,
    features: &Features,
    layout: &Layout,
) -> Enforcement {
    let limits = policy.limits;
    let is_rated = |guarantee: &Guarantee| match guarantee {
        Guarantee::Timeout => limits.timeout.is_some(),
        Guarantee::Memory => limits.memory.is_some(),
        Guarantee::Cpus => limits.cpus.is_some(),
        Guarantee::Pids => limits.pids.is_some(),
        Guarantee::TmpSize => limits.tmp_size.is_some(),
        Guarantee::MaxOutput => limits.max_output.is_some(),
        Guarantee::MaxFileSize => limits.max_file_size.is_some(),
        _ => true,
    };
    let rated = Guarantee::ALL.iter().copied().filter(is_rated);
    let enforcement = rated.map(|guarantee| (guarantee, Rating::ENFORCED)).collect();
    let mut subject = Subject { policy, features, layout, enforcement };
    subject.rate_engine(engine);
    subject.rate_common();
    subject.enforcement
}

/// The ratings of one command, given those of its sandbox.
pub(crate) fn rate_command(
    sandbox: &Enforcement,
    engine: Engine,
    has_timeout: bool,
    in_instance: bool,
) -> Enforcement {
    let mut enforcement = sandbox.clone();
    // A timeout is kept as well as the tree is ended.
    if has_timeout
        && sandbox.get(Guarantee::Timeout).is_none()
        && let Some(cleanup) = sandbox.get(Guarantee::Cleanup)
    {
        enforcement.rate(Guarantee::Timeout, cleanup.clone());
    }
    for guarantee in [Guarantee::Cleanup, Guarantee::Timeout] {
        if in_instance && engine.is_oci() && enforcement.get(guarantee).is_some() {
            let gap = "a process that hides from its command lives until the instance ends";
            enforcement.rate(guarantee, Rating::partial(gap));
        }
    }
    enforcement
}

impl Subject<'_> {
    /// Records a gap. A limit that was not set stays out of the report.
    fn lower(&mut self, guarantee: Guarantee, rating: Rating) {
        if self.enforcement.get(guarantee).is_some() {
            self.enforcement.rate(guarantee, rating);
        }
    }

    fn partial(&mut self, guarantee: Guarantee, gap: impl Into<String>) {
        self.lower(guarantee, Rating::partial(gap));
    }

    fn none(&mut self, guarantee: Guarantee, gap: impl Into<String>) {
        self.lower(guarantee, Rating::none(gap));
    }

    fn shares_network(&self) -> bool {
        self.policy.network() == Network::Host
    }

    fn guards(&self) -> impl Iterator<Item = &Mount> {
        self.layout.mounts.iter().filter(|mount| mount.guard)
    }

    fn hidden_guard(&self) -> Option<&Mount> {
        self.guards().find(|mount| matches!(mount.kind.host_access(), Some((_, Access::None))))
    }

    /// The gaps that every engine has.
    fn rate_common(&mut self) {
        if self.shares_network() {
            self.none(Guarantee::Network, "the host's network was asked for");
        }
        if let Some(path) = self.layout.unguarded.first() {
            let gap = format!("{path:?} does not exist, so it is only checked after the run");
            self.partial(Guarantee::ProtectedPaths, gap);
        }
        if self.policy.is_workspace() {
            self.partial(Guarantee::TmpSize, "a workspace's /tmp is on disk and has no limit");
        }
        for (guarantee, rating) in &self.features.weak_limits {
            self.lower(*guarantee, rating.clone());
        }
    }
}
