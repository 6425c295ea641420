//! The landlock engine, whose gaps depend on the kernel's ABI.

use super::facts::{Facts, KILLED_SUPERVISOR, Options, TMP_ON_DISK};
use crate::Guarantee::{
    Cleanup, Cpus, Environment, FileRead, FileWrite, HostSockets, MaxFileSize, MaxOutput, Memory,
    Network, Pids, Processes, ProtectedPaths, Syscalls, Timeout, TmpSize,
};
use crate::{Features, Guarantee, Rating};

pub(super) fn rate(guarantee: Guarantee, options: Options<'_>, facts: &Facts<'_>) -> Rating {
    let Options {
        opens_network,
        allows_nested,
        // Rated alike on every engine.
        shares_network: _,
        // With rules that let nothing through, no Internet socket can be made.
        has_egress_rules: _,
        // For other engines.
        is_lenient: _,
        container_source: _,
    } = options;
    let lacks = |abi: u32| facts.landlock_abi < abi;
    match guarantee {
        Environment | MaxOutput | MaxFileSize => Rating::ENFORCED,
        FileRead => {
            let metadata = Rating::partial(
                "the size and owner of any host file can be looked up, and files in /dev/shm read by name",
            );
            let hidden = facts.hidden_guard().map(|it| format!("{:?} stays readable", it.guest));
            hidden.map(Rating::partial).into_iter().fold(metadata, Rating::and)
        }
        FileWrite => Rating::partial(
            "the mode and times of any file that you own can be changed, and /dev/shm is shared",
        )
        .and_if(
            lacks(Features::LANDLOCK_TRUNCATE),
            Rating::partial("files can be truncated before Landlock ABI 3"),
        ),
        ProtectedPaths if facts.guards().next().is_none() => Rating::ENFORCED,
        ProtectedPaths => Rating::none("Landlock cannot restrict a path inside a wider grant"),
        Network if !opens_network => Rating::ENFORCED,
        Network if lacks(Features::LANDLOCK_TCP) => {
            Rating::none("TCP cannot be restricted before Landlock ABI 4")
        }
        Network => Rating::partial(
            "clients must use the proxy variables, the proxy's and each --host-port's port number is open on every address, and a server inside can be reached from other machines",
        ),
        HostSockets if lacks(Features::LANDLOCK_UNIX_PATHS) => Rating::none(
            "any Unix socket that you may use can be connected to before Landlock ABI 9",
        ),
        HostSockets => Rating::ENFORCED,
        Processes => Rating::partial("host processes and their command lines can be listed")
            .and_if(
                lacks(Features::LANDLOCK_SCOPES),
                Rating::none("they can be signalled before Landlock ABI 6"),
            ),
        Cleanup | Timeout if lacks(Features::LANDLOCK_SCOPES) => Rating::partial(KILLED_SUPERVISOR),
        Cleanup | Timeout => Rating::ENFORCED,
        Syscalls if allows_nested => Rating::partial("user namespaces are allowed"),
        Syscalls => Rating::ENFORCED,
        Memory | Cpus | Pids => {
            let by_systemd = lacks(Features::LANDLOCK_UNIX_PATHS).then_some(
                "before Landlock ABI 9 the command can have systemd start a process outside it",
            );
            facts.tree_limit(guarantee, facts.way_out_by_nesting().or(by_systemd))
        }
        TmpSize => Rating::none(TMP_ON_DISK),
    }
}
