//! Grants that would undo the sandbox, and options that an engine does not have.

use std::path::{Path, PathBuf};

use super::Resolver;
use crate::rule::{Grant, Rule};
use crate::{Engine, Error, ErrorKind, Features, Host};

/// Below `/run` and `/var/run`. Each of these hands out root on the host to whoever connects.
const RUNTIME_SOCKETS: &[&str] = &[
    "docker.sock",
    "containerd/containerd.sock",
    "crio/crio.sock",
    "podman/podman.sock",
    "buildkit/buildkitd.sock",
    "libvirt/libvirt-sock",
];
const OTHER_SOCKETS: &[&str] = &[
    "/var/lib/lxd/unix.socket",
    "/var/snap/lxd/common/lxd/unix.socket",
    "/var/lib/incus/unix.socket",
];

/// The sockets whose real paths are worth looking up at every run.
pub(super) fn engine_sockets(host: &Host<'_>) -> Vec<PathBuf> {
    let mut sockets = host.engine_sockets.clone();
    // Desktop engines link this one to a socket in the user's home.
    sockets.push("/var/run/docker.sock".into());
    sockets
}

fn forbidden(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::Forbidden, message, hint)
}

impl Resolver<'_> {
    /// A container engine's socket at or below `path`.
    fn engine_socket_within(&self, path: &Path) -> Option<PathBuf> {
        let detected = self.engine_sockets.iter().find(|socket| socket.starts_with(path)).cloned();
        if detected.is_some() || !(path.starts_with("/run") || path.starts_with("/var")) {
            return detected;
        }
        let runtime = ["/run", "/var/run"].into_iter().flat_map(|folder| {
            RUNTIME_SOCKETS.iter().map(move |name| Path::new(folder).join(name))
        });
        runtime.chain(OTHER_SOCKETS.iter().map(PathBuf::from)).find(|known| known.starts_with(path))
    }

    /// Refuses to let the real path `path` in, if that would undo the sandbox.
    pub(super) fn check_grant(&self, what: &str, grant: Grant, path: &Path) -> Result<(), Error> {
        const NARROWER: &str = "grant only the folder that the command needs";
        let refuse = |why: &str, hint| Err(forbidden(format!("{what} {path:?} {why}"), hint));
        if path.parent().is_none() {
            return refuse("would expose the whole host", NARROWER);
        }
        if let Some(socket) = self.engine_socket_within(path) {
            let why = format!("exposes the container engine's socket {socket:?}, and so the host");
            return refuse(&why, "grant a folder without it, and run containers outside");
        }
        for state in &self.state_dirs {
            if path.starts_with(state) {
                return refuse("is part of sbx's own state", "keep the files in another folder");
            }
            // A readable folder above the state is fine, because the state is hidden in it.
            if grant == Grant::Write && state.starts_with(path) {
                return refuse(
                    &format!("would let the command write sbx's state {state:?}"),
                    NARROWER,
                );
            }
        }
        if path.starts_with("/proc") {
            return refuse("would expose the host's processes", "use the sandbox's own /proc");
        }
        if path.starts_with("/sys") && grant != Grant::Read {
            return refuse("would let the command reconfigure the kernel", "use --read");
        }
        if path == Path::new("/dev") {
            return refuse("would expose every device", "name one device with --device");
        }
        Ok(())
    }

    pub(super) fn check_project(&self) -> Result<(), Error> {
        let project = &self.out.project;
        if self.out.home.starts_with(project) {
            return Err(forbidden(
                format!("{project:?} cannot be the project: it is or holds your home directory"),
                "change to a project folder, or name one with -C",
            ));
        }
        // A workspace's files and an image under construction are the state meant for the command.
        let is_managed = self.policy.is_workspace()
            || self.policy.root.as_ref().is_some_and(|root| root.in_place);
        if is_managed
            && self.state_dirs.iter().any(|state| project.starts_with(state) && project != state)
        {
            return Ok(());
        }
        self.check_grant("the project", Grant::Write, project)
    }

    pub(super) fn refuse_unsupported(&self) -> Result<(), Error> {
        let (policy, engine) = (self.policy, self.engine);
        let lacks = |what: &str, hint: &str| {
            let message = format!("the {engine} engine cannot {what}");
            Err(Error::new(ErrorKind::Unenforceable, message, hint))
        };
        let can = engine.capabilities();
        const USE_NAMESPACES: &str = "use the native or bwrap engine";
        if policy.cow.is_some() && !can.overlays {
            return lacks("hold writes for review, since it has no overlays", USE_NAMESPACES);
        }
        if policy.home.is_some() && (policy.root.is_some() || policy.is_workspace()) {
            return Err(Error::invalid(
                "a kept home does not go with a golden image or a workspace",
                "use a workspace alone, which keeps its home",
            ));
        }
        if policy.home.is_some() && !can.egress {
            return lacks("keep a home", USE_NAMESPACES);
        }
        if policy.root.is_some() && !can.overlays {
            return lacks("run on a golden image", USE_NAMESPACES);
        }
        if policy.user.is_some() && policy.image_settings.user.is_none()
            || policy.map_users && policy.root.is_none()
        {
            return Err(Error::invalid(
                "--user and --map-users are for an image, on neither docker nor podman",
                "add --image, or leave them out",
            ));
        }
        if policy.map_users && engine != Engine::Native {
            return lacks("map users", "use the native engine, or leave --map-users out");
        }
        if policy.map_users && !policy.is_overlaid() {
            return lacks("map users where overlays do not work", "leave --map-users out");
        }
        // The value would have to be handed to the sbx in WSL, where the sandbox is.
        if !policy.egress.secret_hosts().is_empty() && (!can.egress || engine == Engine::Wsl) {
            let hint =
                "use the native, bwrap, landlock or seatbelt engine, or leave --secret-host out";
            return lacks("keep a secret outside", hint);
        }
        if !policy.egress.is_empty() && (!can.egress || can.profile && policy.lenient) {
            return lacks("filter the network or forward ports", USE_NAMESPACES);
        }
        // Landlock forbids mounts, and writing the id maps in /proc.
        if engine == Engine::Landlock && policy.allow_nested {
            return lacks(
                "allow nested sandboxes",
                "use the native or bwrap engine, or leave --allow-nested out",
            );
        }
        let checks_sockets =
            self.features.broker || self.features.landlock_abi >= Features::LANDLOCK_UNIX_PATHS;
        let is_socket = |rule: &Rule| matches!(rule, Rule::Grant { grant: Grant::Socket, .. });
        let grants_sockets =
            policy.ssh_agent || policy.rules.iter().any(|(rule, _)| is_socket(rule));
        if engine == Engine::Landlock && grants_sockets && !checks_sockets {
            return lacks(
                "grant one Unix socket and not all, with neither a seccomp listener nor Landlock ABI 9",
                USE_NAMESPACES,
            );
        }
        if policy.image.is_some() && policy.root.is_none() && !can.oci {
            return lacks(
                "run an OCI image",
                "use docker or podman, or give the image's root folder",
            );
        }
        if can.oci && policy.image.is_none() && policy.container_source.is_none() {
            return lacks("run without an image", "add --image, a Dockerfile or a compose service");
        }
        Ok(())
    }
}
