//! Rating each guarantee of a plan, and deciding whether that is good enough.
//!
//! No match here has a catch-all arm and no pattern has `..`, so a new engine, guarantee or option
//! does not compile until it is rated. The conformance suite holds each engine to its claims.
#![deny(clippy::wildcard_enum_match_arm)]

mod accept;
mod facts;
mod landlock;
mod namespaces;
mod oci;
mod seatbelt;
mod unconfined;

pub(crate) use accept::accept;
use facts::Facts;

use crate::resolve::Layout;
use crate::{Enforcement, Engine, Features, Guarantee, Policy, Rating};

pub(crate) fn rate(
    policy: &Policy,
    engine: Engine,
    features: &Features,
    layout: &Layout,
) -> Enforcement {
    let facts = Facts::of(policy, features, layout);
    let rated = Guarantee::ALL.iter().filter(|guarantee| facts.is_asked_for(**guarantee));
    rated.map(|&guarantee| (guarantee, rating(engine, guarantee, &facts))).collect()
}

fn rating(engine: Engine, guarantee: Guarantee, facts: &Facts<'_>) -> Rating {
    let options = facts.options;
    let by_engine = match engine {
        Engine::Native | Engine::Bwrap => namespaces::rate(guarantee, options, facts),
        Engine::Wsl => namespaces::rate_wsl(guarantee, options, facts),
        Engine::Landlock => landlock::rate(guarantee, options, facts),
        Engine::Seatbelt => seatbelt::rate(guarantee, options, facts),
        Engine::Docker | Engine::Podman => oci::rate(guarantee, options, facts)
            .and_if(namespaces::is_defeated_by_a_service(guarantee), facts::open_service()),
        Engine::Container => unconfined::rate_container(guarantee, facts),
        Engine::Userns => unconfined::rate_userns(guarantee, facts),
        Engine::JobObject => unconfined::rate_job_object(guarantee),
        Engine::CleanEnv => unconfined::rate_clean_env(guarantee, facts),
    };
    facts.gaps_on_any_engine(guarantee).fold(by_engine, Rating::and)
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
        if in_instance && engine.capabilities().oci && enforcement.get(guarantee).is_some() {
            let gap = "a process that hides from its command lives until the instance ends";
            enforcement.rate(guarantee, Rating::partial(gap));
        }
    }
    enforcement
}
