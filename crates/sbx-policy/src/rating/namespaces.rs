//! The engines that build a file system in namespaces: native, bwrap, and either inside WSL.

use super::facts::{Facts, Options, SOCKETS_BY_PATH};
use crate::Guarantee::{
    Cleanup, Cpus, Environment, FileRead, FileWrite, HostSockets, MaxFileSize, MaxOutput, Memory,
    Network, Pids, Processes, ProtectedPaths, Syscalls, Timeout, TmpSize,
};
use crate::{Features, Guarantee, Rating};

pub(super) fn rate(guarantee: Guarantee, options: Options<'_>, facts: &Facts<'_>) -> Rating {
    let Options {
        shares_network,
        allows_nested,
        // The proxy is the only way out of the network namespace.
        has_egress_rules: _,
        opens_network: _,
        // For other engines.
        is_lenient: _,
        container_source: _,
    } = options;
    let abi = facts.landlock_abi;
    match guarantee {
        FileRead | FileWrite | ProtectedPaths | Network | Environment | Processes | Cleanup
        | Timeout | MaxOutput | MaxFileSize => Rating::ENFORCED,
        HostSockets => {
            // A process under Landlock's file rules cannot mount, so nesting does without them.
            let by_path = match (allows_nested, abi < Features::LANDLOCK_UNIX_PATHS) {
                (true, _) => Rating::partial(SOCKETS_BY_PATH),
                (_, true) => Rating::partial(format!("{SOCKETS_BY_PATH} before Landlock ABI 9")),
                (false, false) => Rating::ENFORCED,
            };
            by_path.and_if(
                shares_network && abi < Features::LANDLOCK_SCOPES,
                Rating::partial("abstract sockets can be connected to before Landlock ABI 6"),
            )
        }
        Syscalls if allows_nested => Rating::partial("user namespaces and mounts are allowed"),
        Syscalls => Rating::ENFORCED,
        Memory | Cpus | Pids => facts.tree_limit(guarantee, facts.way_out_by_nesting()),
        TmpSize if facts.has_sized_tmpfs => Rating::ENFORCED,
        TmpSize => Rating::none("this bubblewrap has no --size"),
    }
}

pub(super) fn rate_wsl(guarantee: Guarantee, options: Options<'_>, facts: &Facts<'_>) -> Rating {
    rate(guarantee, options, facts).and_if(
        guarantee == Cleanup,
        Rating::partial("if the Windows sbx is killed, the command may go on in WSL"),
    )
}
