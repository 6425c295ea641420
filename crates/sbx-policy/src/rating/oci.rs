//! The docker and podman engines.

use super::facts::{Facts, NO_PROXY, Options, SOCKETS_BY_PATH};
use crate::Guarantee::{
    Cleanup, Cpus, Disk, Environment, FileRead, FileWrite, HostSockets, MaxFileSize, MaxOutput,
    Memory, Network, Pids, Processes, ProtectedPaths, Secrets, Syscalls, Timeout, TmpSize,
};
use crate::{ContainerSource, Guarantee, Mount, MountKind, Rating};

pub(super) fn rate(guarantee: Guarantee, options: Options<'_>, facts: &Facts<'_>) -> Rating {
    let Options {
        shares_network,
        container_source,
        // Refused when planning.
        allows_hosts: _,
        opens_network: _,
        maps_users: _,
        // System calls are left to the container engine in any case.
        allows_nested: _,
        // For another engine.
        is_lenient: _,
    } = options;
    let (is_built, is_compose) = match container_source {
        None => (false, false),
        Some(ContainerSource::Dockerfile(_) | ContainerSource::Inline(_)) => (true, false),
        Some(ContainerSource::Compose { .. }) => (false, true),
    };
    let unless_compose =
        |rating: Rating| rating.and_if(is_compose, Rating::delegated("left to the compose file"));
    let is_pinned_link = |mount: &Mount| matches!(mount.kind, MountKind::Pin { is_dir: false, .. });
    match guarantee {
        Cleanup | Timeout | MaxOutput => Rating::ENFORCED,
        Disk => Rating::none("this engine does not measure it"),
        Secrets => Rating::none(NO_PROXY),
        Syscalls => Rating::delegated("left to the container engine's seccomp profile"),
        FileRead if is_built && facts.hidden_guard().is_some() => Rating::partial(
            "the Dockerfile can copy a hidden path that .dockerignore does not name",
        ),
        ProtectedPaths if facts.guards().next().is_some() => unless_compose(
            Rating::partial("a guard is lost if the host replaces its file during the run").and_if(
                facts.guards().any(is_pinned_link),
                Rating::partial("a link to a guarded path can be replaced"),
            ),
        ),
        HostSockets => unless_compose(
            Rating::partial(SOCKETS_BY_PATH)
                .and_if(shares_network, Rating::partial("so can abstract sockets")),
        ),
        Memory | Cpus | Pids => unless_compose(facts.tree_limit(guarantee, None)),
        FileRead | FileWrite | ProtectedPaths | Network | Environment | Processes | TmpSize
        | MaxFileSize => unless_compose(Rating::ENFORCED),
    }
}
