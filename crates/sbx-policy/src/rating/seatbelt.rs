//! The seatbelt engine, with its strict and its lenient profile.

use super::facts::{Facts, Options, TMP_ON_DISK};
use crate::Guarantee::{
    Cleanup, Cpus, Disk, Environment, FileRead, FileWrite, HostSockets, MaxFileSize, MaxOutput,
    Memory, Network, Pids, Processes, ProtectedPaths, Secrets, Syscalls, Timeout, TmpSize,
};
use crate::{Guarantee, Rating};

pub(super) fn rate(guarantee: Guarantee, options: Options<'_>, facts: &Facts<'_>) -> Rating {
    let Options {
        is_lenient,
        shares_network,
        allows_hosts,
        opens_network,
        // For other engines.
        allows_nested: _,
        maps_users: _,
        container_source: _,
    } = options;
    match guarantee {
        FileRead if is_lenient => {
            Rating::partial("the lenient profile lets everything be read that is not hidden")
        }
        FileWrite if is_lenient => {
            Rating::partial("the lenient profile only keeps system folders unwritable")
        }
        HostSockets if is_lenient => Rating::none("the lenient profile allows every service"),
        Environment if is_lenient => {
            Rating::partial("the lenient profile lets other processes' variables be read")
        }
        Network | ProtectedPaths if is_lenient => {
            Rating::partial("system services can act for the command")
        }
        Network if allows_hosts => Rating::partial(
            "clients must use the proxy variables, and the system's certificate service can fetch URLs",
        ),
        Network if opens_network => Rating::partial_without_notice(
            "a forwarded port is opened by its number, on the host's own loopback",
        ),
        HostSockets if shares_network || allows_hosts => Rating::partial(
            "TLS needs the system's security services, which also serve the Keychain",
        ),
        ProtectedPaths | Network | HostSockets | Environment | MaxOutput | MaxFileSize => {
            Rating::ENFORCED
        }
        FileRead => Rating::partial("the service for file watchers may name files that change"),
        FileWrite => Rating::partial("POSIX shared memory and semaphores are shared with the host"),
        Secrets => Rating::partial_without_notice(
            "one that is kept in the Keychain can be asked for there",
        ),
        Processes => Rating::partial("host processes can be listed"),
        Cleanup | Timeout => Rating::partial("a process that calls setsid survives"),
        Syscalls => Rating::none("macOS has no system call filter for this"),
        Memory | Cpus | Pids => Rating::none("this system has no cgroups"),
        Disk => facts.disk_limit(),
        TmpSize => Rating::none(TMP_ON_DISK),
    }
}
