//! Never weaker in silence: which gaps are mentioned and which are refused.

use super::facts::open_service;
use crate::resolve::Layout;
use crate::rule::{Grant, Restriction, Rule};
use crate::{Enforcement, Engine, Error, ErrorKind, Guarantee, Level, MountKind, Network, Policy};

/// Whether the user wrote a restriction that rests on `guarantee`.
fn is_written(guarantee: Guarantee, policy: &Policy, layout: &Layout, level: Level) -> bool {
    // The gaps of a partial rating for files are elsewhere, so they do not touch these rules.
    let has_unkept = |is_kind: fn(&Rule) -> bool| {
        level < Level::Partial
            && policy.rules.iter().any(|(rule, origin)| origin.is_explicit() && is_kind(rule))
    };
    match guarantee {
        Guarantee::ProtectedPaths => layout.mounts.iter().any(|mount| {
            let is_hidden = matches!(mount.kind, MountKind::Hidden { .. });
            mount.guard && (is_hidden || mount.origin.is_explicit())
        }),
        Guarantee::FileRead => has_unkept(hides),
        Guarantee::FileWrite => policy.read_only.is_some() || has_unkept(keeps_unchanged),
        Guarantee::Network => policy.network == Some(Network::Off) || !policy.egress.is_empty(),
        Guarantee::HostSockets
        | Guarantee::Environment
        | Guarantee::Processes
        | Guarantee::Cleanup
        | Guarantee::Syscalls => false,
        // These are only rated when they were set.
        Guarantee::Secrets
        | Guarantee::Timeout
        | Guarantee::Memory
        | Guarantee::Cpus
        | Guarantee::Pids
        | Guarantee::TmpSize
        | Guarantee::MaxOutput
        | Guarantee::Disk
        | Guarantee::MaxFileSize => true,
    }
}

fn hides(rule: &Rule) -> bool {
    matches!(rule, Rule::HideGlob(_) | Rule::Restrict { restriction: Restriction::Hide, .. })
}

fn keeps_unchanged(rule: &Rule) -> bool {
    matches!(rule, Rule::Restrict { .. } | Rule::Grant { grant: Grant::Cache, .. })
}

pub(crate) fn accept(
    policy: &Policy,
    engine: Engine,
    layout: &Layout,
    enforcement: &Enforcement,
) -> Result<Vec<String>, Error> {
    let mut notices = Vec::new();
    let mut refused = Vec::new();
    for (guarantee, rating) in enforcement.iter() {
        let is_granted = guarantee == Guarantee::Network && policy.network() == Network::Host;
        // That gap is refused or waived at its cause, `host_sockets`.
        let is_waived = policy.waived.contains(&guarantee) || *rating == open_service();
        if rating.level() == Level::Enforced || is_granted || is_waived {
            continue;
        }
        let is_written = is_written(guarantee, policy, layout, rating.level());
        if policy.strict || is_written && rating.level() < Level::Partial {
            refused.push((guarantee, rating));
        } else if is_written && let Some(notice) = rating.notice() {
            notices.push(format!("{guarantee} is {} ({notice})", rating.level()));
        }
    }
    if refused.is_empty() {
        return Ok(notices);
    }
    let gaps: Vec<_> = refused.iter().map(|(name, rating)| format!("{name} is {rating}")).collect();
    let waivers: Vec<_> = refused.iter().map(|(name, _)| format!("--waive {name}")).collect();
    Err(Error::new(
        ErrorKind::Unenforceable,
        format!("on the {engine} engine, {}", gaps.join(", ")),
        format!("use a stronger engine, or accept that with {}", waivers.join(" ")),
    ))
}
