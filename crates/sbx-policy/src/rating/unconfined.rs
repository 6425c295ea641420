//! The engines that confine neither files nor the network, so that no option can weaken them.

use super::facts::{Facts, KILLED_SUPERVISOR, NO_PROXY, TMP_ON_DISK};
use crate::Guarantee::{
    Cleanup, Cpus, Disk, Environment, FileRead, FileWrite, HostSockets, MaxFileSize, MaxOutput,
    Memory, Network, Pids, Processes, ProtectedPaths, Secrets, Syscalls, Timeout, TmpSize,
};
use crate::{Guarantee, Rating};

const UNCONFINED: &str = "this engine does not confine it";
const VISIBLE_PROCESSES: &str = "host processes can be seen and signalled";
const READABLE_VARIABLES: &str = "the variables of your other processes can be read";
const LEAVES_CGROUP: Option<&str> = Some("the command can move itself out of its cgroup");

pub(super) fn rate_container(guarantee: Guarantee, facts: &Facts<'_>) -> Rating {
    match guarantee {
        FileRead | FileWrite | ProtectedPaths | Network | HostSockets | Syscalls | Processes => {
            Rating::delegated("left to the surrounding container")
        }
        Environment => Rating::partial(READABLE_VARIABLES),
        Cleanup | Timeout => Rating::partial(KILLED_SUPERVISOR),
        Memory | Cpus | Pids => facts.tree_limit(guarantee, LEAVES_CGROUP),
        TmpSize => Rating::none(TMP_ON_DISK),
        Disk => Rating::none(UNCONFINED),
        Secrets => Rating::none(NO_PROXY),
        MaxOutput | MaxFileSize => Rating::ENFORCED,
    }
}

pub(super) fn rate_userns(guarantee: Guarantee, facts: &Facts<'_>) -> Rating {
    match guarantee {
        FileRead | FileWrite | ProtectedPaths | Network | HostSockets | Syscalls => {
            Rating::none(UNCONFINED)
        }
        Memory | Cpus | Pids => facts.tree_limit(guarantee, LEAVES_CGROUP),
        TmpSize => Rating::none(TMP_ON_DISK),
        Disk => Rating::none(UNCONFINED),
        Secrets => Rating::none(NO_PROXY),
        Environment | Processes | Cleanup | Timeout | MaxOutput | MaxFileSize => Rating::ENFORCED,
    }
}

pub(super) fn rate_job_object(guarantee: Guarantee) -> Rating {
    match guarantee {
        FileRead | FileWrite | ProtectedPaths | Network | HostSockets | Syscalls => {
            Rating::none(UNCONFINED)
        }
        Environment => Rating::partial(READABLE_VARIABLES),
        Processes => Rating::none(VISIBLE_PROCESSES),
        Cleanup => Rating::partial("a process started through a system service leaves the job"),
        Timeout => Rating::partial("a process started through a system service is not ended"),
        Pids => Rating::partial("threads are not counted"),
        TmpSize => Rating::none(TMP_ON_DISK),
        Disk => Rating::none(UNCONFINED),
        Secrets => Rating::none(NO_PROXY),
        MaxFileSize => Rating::none("Windows has no such limit"),
        Memory | Cpus | MaxOutput => Rating::ENFORCED,
    }
}

pub(super) fn rate_clean_env(guarantee: Guarantee, facts: &Facts<'_>) -> Rating {
    match guarantee {
        FileRead | FileWrite | ProtectedPaths | Network | HostSockets | Syscalls => {
            Rating::none(UNCONFINED)
        }
        Environment => Rating::partial(READABLE_VARIABLES),
        Processes => Rating::none(VISIBLE_PROCESSES),
        Cleanup | Timeout => Rating::partial(KILLED_SUPERVISOR),
        Memory | Cpus | Pids => facts.tree_limit(guarantee, LEAVES_CGROUP),
        TmpSize => Rating::none(TMP_ON_DISK),
        Disk => Rating::none(UNCONFINED),
        Secrets => Rating::none(NO_PROXY),
        MaxOutput | MaxFileSize => Rating::ENFORCED,
    }
}
