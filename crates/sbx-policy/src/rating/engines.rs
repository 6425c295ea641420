//! The gaps of each engine. A guarantee that is not named here is claimed as enforced, and the
//! conformance suite holds the engine to it.

use super::Subject;
use crate::Guarantee::{
    Cleanup, Cpus, Environment, FileRead, FileWrite, HostSockets, MaxFileSize, Memory, Network,
    Pids, Processes, ProtectedPaths, Syscalls, Timeout, TmpSize,
};
use crate::{ContainerSource, Engine, Features, Guarantee, MountKind, Rating};

/// What an engine without any confinement leaves open.
const CONFINEMENT: [Guarantee; 6] =
    [FileRead, FileWrite, ProtectedPaths, Network, HostSockets, Syscalls];

const SOCKETS_BY_PATH: &str =
    "a Unix socket inside the project or a granted folder can be connected to";

impl Subject<'_> {
    pub(super) fn rate_engine(&mut self, engine: Engine) {
        match engine {
            Engine::Native | Engine::Bwrap | Engine::Wsl => self.rate_namespaces(),
            Engine::Landlock => self.rate_landlock(),
            Engine::Seatbelt => self.rate_seatbelt(),
            Engine::Docker | Engine::Podman => self.rate_oci(),
            Engine::Container => {
                for guarantee in CONFINEMENT.into_iter().chain([Processes]) {
                    self.lower(guarantee, Rating::delegated("left to the surrounding container"));
                }
                self.rate_unsupervised();
            }
            Engine::Userns => self.rate_unconfined(),
            Engine::JobObject => {
                self.rate_unconfined();
                self.rate_visible_processes();
                self.partial(Cleanup, "a process started through a system service leaves the job");
                self.none(MaxFileSize, "Windows has no such limit");
            }
            Engine::CleanEnv => {
                self.rate_unconfined();
                self.none(Processes, "host processes can be seen and signalled");
                self.rate_unsupervised();
                self.rate_survivors("on macOS, so does a process that calls setsid");
            }
        }
        if !engine.has_own_mounts() {
            self.none(TmpSize, "temporary folders are on the host's disk");
        }
    }

    fn rate_namespaces(&mut self) {
        let abi = self.features.landlock_abi;
        if self.policy.allow_nested {
            self.partial(Syscalls, "user namespaces and mounts are allowed");
            // A process under Landlock's file rules cannot mount.
            self.partial(HostSockets, SOCKETS_BY_PATH);
        } else if abi < Features::LANDLOCK_UNIX_PATHS {
            self.partial(HostSockets, format!("{SOCKETS_BY_PATH} before Landlock ABI 9"));
        }
        if self.shares_network() && abi < Features::LANDLOCK_SCOPES {
            self.partial(HostSockets, "abstract sockets can be connected to before Landlock ABI 6");
        }
        if !self.features.sized_tmpfs {
            self.none(TmpSize, "this bubblewrap has no --size");
        }
    }

    fn rate_landlock(&mut self) {
        let abi = self.features.landlock_abi;
        self.partial(FileRead, "the size and owner of any host file can be looked up, and files in /dev/shm read by name");
        self.partial(
            FileWrite,
            "the mode and times of any file that you own can be changed, and /dev/shm is shared",
        );
        if abi < Features::LANDLOCK_TRUNCATE {
            self.partial(FileWrite, "files can be truncated before Landlock ABI 3");
        }
        if self.guards().next().is_some() {
            self.none(ProtectedPaths, "Landlock cannot restrict a path inside a wider grant");
        }
        if let Some(hidden) = self.hidden_guard() {
            self.partial(FileRead, format!("{:?} stays readable", hidden.guest));
        }
        if self.policy.egress.opens_a_way() {
            if abi < Features::LANDLOCK_TCP {
                self.none(Network, "TCP cannot be restricted before Landlock ABI 4");
            } else {
                self.partial(Network, "clients must use the proxy variables, the proxy's and each --host-port's port number is open on every address, and a server inside can be reached from other machines");
            }
        }
        if abi < Features::LANDLOCK_UNIX_PATHS {
            self.none(
                HostSockets,
                "any Unix socket that you may use can be connected to before Landlock ABI 9",
            );
        }
        self.partial(Processes, "host processes and their command lines can be listed");
        if abi < Features::LANDLOCK_SCOPES {
            self.none(Processes, "they can be signalled before Landlock ABI 6");
            self.rate_killable_supervisor();
        }
        if self.policy.allow_nested {
            self.partial(Syscalls, "user namespaces are allowed");
        }
    }

    fn rate_seatbelt(&mut self) {
        if self.policy.lenient {
            self.partial(
                FileRead,
                "the lenient profile lets everything be read that is not hidden",
            );
            self.partial(FileWrite, "the lenient profile only keeps system folders unwritable");
            self.none(HostSockets, "the lenient profile allows every service");
            self.partial(
                Environment,
                "the lenient profile lets other processes' variables be read",
            );
            for guarantee in [Network, ProtectedPaths] {
                self.partial(guarantee, "system services can act for the command");
            }
        } else {
            self.partial(FileWrite, "POSIX shared memory and semaphores are shared with the host");
            if !self.policy.egress.is_empty() {
                self.partial(Network, "clients must use the proxy variables, and the system's certificate service can fetch URLs");
            }
            if self.shares_network() || !self.policy.egress.is_empty() {
                self.partial(
                    HostSockets,
                    "TLS needs the system's security services, which also serve the Keychain",
                );
            }
        }
        self.partial(Processes, "host processes can be listed");
        self.rate_survivors("a process that calls setsid survives");
        self.none(Syscalls, "macOS has no system call filter for this");
    }

    fn rate_oci(&mut self) {
        self.partial(HostSockets, SOCKETS_BY_PATH);
        if self.shares_network() {
            self.partial(HostSockets, "so can abstract sockets");
        }
        self.lower(Syscalls, Rating::delegated("left to the container engine's seccomp profile"));
        if self.guards().next().is_some() {
            self.partial(
                ProtectedPaths,
                "a guard is lost if the host replaces its file during the run",
            );
        }
        if self.guards().any(|mount| matches!(mount.kind, MountKind::Pin { is_dir: false, .. })) {
            self.partial(ProtectedPaths, "a link to a guarded path can be replaced");
        }
        let is_built = matches!(
            self.policy.container_source,
            Some(ContainerSource::Dockerfile(_) | ContainerSource::Inline(_))
        );
        if is_built && self.hidden_guard().is_some() {
            self.partial(
                FileRead,
                "the Dockerfile can copy a hidden path that .dockerignore does not name",
            );
        }
        if let Some(ContainerSource::Compose { .. }) = self.policy.container_source {
            let all = CONFINEMENT.into_iter().chain([
                Environment,
                Processes,
                Memory,
                Cpus,
                Pids,
                TmpSize,
                MaxFileSize,
            ]);
            for guarantee in all.filter(|guarantee| *guarantee != Syscalls) {
                self.lower(guarantee, Rating::delegated("left to the compose file"));
            }
        }
    }

    fn rate_unconfined(&mut self) {
        for guarantee in CONFINEMENT {
            self.none(guarantee, "this engine does not confine it");
        }
    }

    fn rate_visible_processes(&mut self) {
        self.none(Processes, "host processes can be seen and signalled");
        self.partial(Environment, "the variables of your other processes can be read");
    }

    fn rate_unsupervised(&mut self) {
        self.partial(Environment, "the variables of your other processes can be read");
        self.rate_killable_supervisor();
    }

    fn rate_killable_supervisor(&mut self) {
        self.rate_survivors("a command that kills its supervisor survives");
    }

    fn rate_survivors(&mut self, gap: &str) {
        for guarantee in [Cleanup, Timeout] {
            self.partial(guarantee, gap);
        }
    }
}
