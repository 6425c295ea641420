//! The engines that build a file system in namespaces: native, bwrap, and either inside WSL.

use super::facts::{Facts, Options, SOCKETS_BY_PATH, open_service, uncounted_buffers};
use crate::Guarantee::{
    Cleanup, Cpus, Disk, Environment, FileRead, FileWrite, HostSockets, MaxFileSize, MaxOutput,
    Memory, Network, Pids, Processes, ProtectedPaths, Secrets, Syscalls, Timeout, TmpSize,
};
use crate::{Features, Guarantee, Rating};

pub(super) fn rate(guarantee: Guarantee, options: Options<'_>, facts: &Facts<'_>) -> Rating {
    let Options {
        shares_network,
        allows_nested,
        maps_users,
        // The proxy is the only way out of the network namespace.
        allows_hosts: _,
        opens_network: _,
        // For other engines.
        is_lenient: _,
        container_source: _,
    } = options;
    let abi = facts.landlock_abi;
    // A process under Landlock's file rules cannot mount, so nesting does without them.
    let is_by_landlock = abi >= Features::LANDLOCK_UNIX_PATHS;
    let is_brokered = facts.has_broker && facts.wants_broker;
    let has_abstract_sockets = shares_network && abi < Features::LANDLOCK_SCOPES;
    let checks_sockets = !allows_nested && (is_by_landlock || is_brokered);
    let rating = match guarantee {
        FileRead | FileWrite | ProtectedPaths | Network | Environment | Processes | Cleanup
        | Timeout | MaxOutput | MaxFileSize | Secrets => Rating::ENFORCED,
        HostSockets if checks_sockets => Rating::ENFORCED,
        HostSockets => {
            let when = match (allows_nested, facts.has_broker) {
                (true, _) => "",
                (false, true) => " before Landlock ABI 9, except under --strict",
                (false, false) => " with neither a seccomp listener nor Landlock ABI 9",
            };
            Rating::partial(format!("{SOCKETS_BY_PATH}{when}")).and_if(
                has_abstract_sockets,
                Rating::partial("abstract sockets can be connected to before Landlock ABI 6"),
            )
        }
        Syscalls => Rating::ENFORCED
            .and_if(allows_nested, Rating::partial("user namespaces and mounts are allowed"))
            .and_if(
                maps_users,
                Rating::partial("the command can act as any of your subordinate ids"),
            ),
        Disk => facts.disk_limit(),
        Memory | Cpus | Pids => facts.tree_limit(guarantee, facts.way_out_by_nesting()),
        TmpSize if facts.has_sized_tmpfs => Rating::ENFORCED,
        TmpSize => Rating::none("this bubblewrap has no --size"),
    };
    rating
        .and_if(!checks_sockets && is_defeated_by_a_service(guarantee), open_service())
        .and_if(is_brokered && guarantee == Memory, uncounted_buffers())
}

/// Whether a service that runs programs on request, as systemd and tmux do, is a way around it.
pub(super) fn is_defeated_by_a_service(guarantee: Guarantee) -> bool {
    match guarantee {
        FileRead | FileWrite | ProtectedPaths | Network | Environment | Processes | Cleanup
        | Syscalls | Timeout | Memory | Cpus | Pids | MaxFileSize | Secrets | Disk => true,
        HostSockets | TmpSize | MaxOutput => false,
    }
}

pub(super) fn rate_wsl(guarantee: Guarantee, options: Options<'_>, facts: &Facts<'_>) -> Rating {
    rate(guarantee, options, facts).and_if(
        guarantee == Cleanup,
        Rating::partial("if the Windows sbx is killed, the command may go on in WSL"),
    )
}
