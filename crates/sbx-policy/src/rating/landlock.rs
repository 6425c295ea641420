//! The landlock engine, whose gaps depend on the kernel's ABI.

use super::facts::{Facts, KILLED_SUPERVISOR, Options, TMP_ON_DISK, uncounted_buffers};
use crate::Guarantee::{
    Cleanup, Cpus, Disk, Environment, FileRead, FileWrite, HostSockets, MaxFileSize, MaxOutput,
    Memory, Network, Pids, Processes, ProtectedPaths, Secrets, Syscalls, Timeout, TmpSize,
};
use crate::{Features, Guarantee, Rating};

pub(super) fn rate(guarantee: Guarantee, options: Options<'_>, facts: &Facts<'_>) -> Rating {
    let Options {
        opens_network,
        // Refused.
        allows_nested: _,
        maps_users: _,
        shares_network,
        // A host is as a port, since the proxy has one.
        allows_hosts: _,
        // For other engines.
        is_lenient: _,
        container_source: _,
    } = options;
    let lacks = |abi: u32| facts.landlock_abi < abi;
    match guarantee {
        Environment | MaxOutput | MaxFileSize | Secrets => Rating::ENFORCED,
        FileRead => {
            let metadata = Rating::partial(
                "the size and owner of any host file can be looked up, and files in /dev/shm read by name",
            );
            let hidden = facts.hidden_guard().map(|it| format!("{:?} stays readable", it.guest));
            hidden.map(Rating::partial).into_iter().fold(metadata, Rating::and)
        }
        FileWrite => Rating::partial(
            "the mode and times of any file that you own can be changed, and /dev/shm is shared",
        ),
        ProtectedPaths if facts.guards().next().is_none() => Rating::ENFORCED.and_if(
            facts.holds_paths() && lacks(Features::LANDLOCK_SCOPES),
            Rating::partial_without_notice(
                "a command that kills sbx keeps them from being put back",
            ),
        ),
        ProtectedPaths => Rating::none("Landlock cannot restrict a path inside a wider grant"),
        // That gap is the same on every engine.
        Network if shares_network => Rating::ENFORCED,
        Network if facts.has_broker => Rating::ENFORCED.and_if(
            !facts.policy.insists_on(Network),
            Rating::partial_without_notice(
                "programs on this machine can connect to a server inside",
            ),
        ),
        Network if !opens_network => Rating::ENFORCED,
        Network if lacks(Features::LANDLOCK_TCP) => Rating::none(
            "TCP cannot be restricted with neither a seccomp listener nor Landlock ABI 4",
        ),
        Network => Rating::partial(
            "clients must use the proxy variables, the proxy's and each --host-port's port number is open on every address, and a server inside can be reached from other machines",
        ),
        // Where neither Landlock nor the broker can check them, none can be made.
        HostSockets => Rating::ENFORCED,
        Processes => Rating::partial("host processes and their command lines can be listed")
            .and_if(
                lacks(Features::LANDLOCK_SCOPES),
                Rating::none("they can be signalled before Landlock ABI 6"),
            ),
        Cleanup | Timeout if lacks(Features::LANDLOCK_SCOPES) => Rating::partial(KILLED_SUPERVISOR),
        Cleanup | Timeout => Rating::ENFORCED,
        Syscalls => Rating::ENFORCED,
        Memory => facts.tree_limit(Memory, None).and_if(facts.has_broker, uncounted_buffers()),
        Cpus | Pids => facts.tree_limit(guarantee, None),
        Disk => facts.disk_limit(),
        TmpSize => Rating::none(TMP_ON_DISK),
    }
}
