//! Everything that a rating may depend on, and the gaps that several engines share.

use crate::resolve::Layout;
use crate::{
    ContainerSource, Features, Guarantee, Limits, Mount, MountKind, Network, Origin, Policy, Rating,
};

pub(super) const SOCKETS_BY_PATH: &str =
    "a Unix socket inside the project or a granted folder can be connected to";
pub(super) const KILLED_SUPERVISOR: &str = "a command that kills its supervisor survives";
pub(super) const NO_PROXY: &str = "this engine has no proxy to add them";
pub(super) const TMP_ON_DISK: &str = "temporary folders are on the host's disk";

/// Follows from an open `host_sockets`. No look at the host could rule it out, since a service may
/// start during the run.
pub(super) fn open_service() -> Rating {
    Rating::partial_without_notice(
        "a service behind a Unix socket of the host's can act for the command",
    )
}

/// The broker makes the sockets, outside the command's cgroup.
pub(super) fn uncounted_buffers() -> Rating {
    Rating::partial_without_notice("TCP buffers are not counted")
}

/// The gap of the protected paths that can only be checked afterwards and put back.
fn exposure(layout: &Layout) -> Option<Rating> {
    let (first, others) = layout.exposed.split_first()?;
    let first = first.strip_prefix(&layout.project).unwrap_or(first);
    let more =
        if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    Some(Rating::partial_without_notice(format!(
        "a change to {first:?}{more} is on the host until the command ends"
    )))
}

/// The options that can weaken a guarantee. Each engine that confines takes this apart in full.
#[derive(Clone, Copy)]
pub(super) struct Options<'a> {
    pub(super) shares_network: bool,
    /// Whether any host is allowed, and whether that or a forwarded port lets something through.
    pub(super) allows_hosts: bool,
    pub(super) opens_network: bool,
    pub(super) allows_nested: bool,
    pub(super) maps_users: bool,
    pub(super) is_lenient: bool,
    pub(super) container_source: Option<&'a ContainerSource>,
}

pub(super) struct Facts<'a> {
    pub(super) options: Options<'a>,
    pub(super) landlock_abi: u32,
    pub(super) has_broker: bool,
    pub(super) wants_broker: bool,
    pub(super) has_sized_tmpfs: bool,
    pub(super) policy: &'a Policy,
    limits: Limits,
    is_workspace: bool,
    cgroup_limits: &'a [Guarantee],
    host_gaps: &'a [(Guarantee, Rating)],
    layout: &'a Layout,
}

impl<'a> Facts<'a> {
    pub(super) fn of(policy: &'a Policy, features: &'a Features, layout: &'a Layout) -> Self {
        let Policy {
            network,
            egress,
            allow_nested,
            lenient,
            container_source,
            limits,
            workspace,
            map_users,
            // These only shape the layout, which says what is granted.
            project: _,
            workdir: _,
            read_only: _,
            rules: _,
            toolchains: _,
            ssh_agent: _,
            image: _,
            cache_volumes: _,
            root: _,
            image_settings: _,
            user: _,
            frozen_layers: _,
            cow: _,
            protected_store: _,
            cache_stores: _,
            home: _,
            state_folders: _,
            // These say which variables are allowed.
            env: _,
            pass_env: _,
            default_env: _,
            // These change nothing in the sandbox.
            name: _,
            engines: _,
            // These are asked about for each guarantee.
            strict: _,
            waived: _,
        } = policy;
        let Features {
            landlock_abi,
            broker,
            sized_tmpfs,
            cgroup_limits,
            gaps,
            // A cache without its overlay still cannot be changed on the host.
            overlays: _,
            unlayerable: _,
            copyable: _,
            // The layout says how each protected path is guarded.
            uncopyable: _,
            // Those of one user give nothing more.
            capabilities: _,
        } = features;
        Self {
            options: Options {
                shares_network: match network {
                    Some(Network::Host) => true,
                    Some(Network::Off) | None => false,
                },
                allows_hosts: egress.allows_hosts(),
                opens_network: egress.allows_connections(),
                allows_nested: *allow_nested,
                maps_users: *map_users,
                is_lenient: *lenient,
                container_source: container_source.as_ref(),
            },
            landlock_abi: *landlock_abi,
            has_broker: *broker,
            wants_broker: policy.wants_broker(features),
            has_sized_tmpfs: *sized_tmpfs,
            policy,
            limits: *limits,
            is_workspace: workspace.is_some(),
            cgroup_limits,
            host_gaps: gaps,
            layout,
        }
    }

    /// A limit that was not set stays out of the report.
    pub(super) fn is_asked_for(&self, guarantee: Guarantee) -> bool {
        let Limits { timeout, memory, cpus, pids, tmp_size, max_output, max_file_size, disk } =
            self.limits;
        match guarantee {
            Guarantee::Timeout => timeout.is_some(),
            Guarantee::Memory => memory.is_some(),
            Guarantee::Cpus => cpus.is_some(),
            Guarantee::Pids => pids.is_some(),
            Guarantee::TmpSize => tmp_size.is_some(),
            Guarantee::MaxOutput => max_output.is_some(),
            Guarantee::MaxFileSize => max_file_size.is_some(),
            Guarantee::Disk => disk.is_some(),
            Guarantee::Secrets => !self.policy.egress.secret_hosts().is_empty(),
            Guarantee::FileRead
            | Guarantee::FileWrite
            | Guarantee::ProtectedPaths
            | Guarantee::Network
            | Guarantee::HostSockets
            | Guarantee::Environment
            | Guarantee::Processes
            | Guarantee::Cleanup
            | Guarantee::Syscalls => true,
        }
    }

    pub(super) fn guards(&self) -> impl Iterator<Item = &Mount> {
        self.layout.mounts.iter().filter(|mount| mount.guard)
    }

    pub(super) fn hidden_guard(&self) -> Option<&Mount> {
        self.guards().find(|mount| matches!(mount.kind, MountKind::Hidden { .. }))
    }

    pub(super) fn holds_paths(&self) -> bool {
        !self.layout.held.is_empty()
    }

    /// A limit on the whole tree. A cgroup's files belong to the user, so only the engine keeps the
    /// command from them; `way_out` is how it does not.
    pub(super) fn tree_limit(&self, limit: Guarantee, way_out: Option<&str>) -> Rating {
        let has_cgroup = self.cgroup_limits.contains(&limit);
        let has_stand_in = self.host_gaps.iter().any(|(guarantee, _)| *guarantee == limit);
        match way_out {
            Some(way_out) if has_cgroup => Rating::partial(way_out),
            _ if has_cgroup || has_stand_in => Rating::ENFORCED,
            _ => Rating::none("this host has no cgroup for it"),
        }
    }

    /// No ordinary user can set a quota, so the owner measures.
    pub(super) fn disk_limit(&self) -> Rating {
        match self.policy.layer_store() {
            Some(_) => Rating::partial_without_notice(
                "it is measured at intervals, so a run can overshoot; deleted files that are still open, and folders that you cannot read, are not counted",
            ),
            None => Rating::none("only a workspace and --cow have a size to limit"),
        }
    }

    pub(super) fn way_out_by_nesting(&self) -> Option<&'static str> {
        let way_out = "with --allow-nested the command can mount its cgroup and raise the limit";
        self.options.allows_nested.then_some(way_out)
    }

    pub(super) fn gaps_on_any_engine(&self, guarantee: Guarantee) -> impl Iterator<Item = Rating> {
        let unguarded = self.layout.unguarded.first().map(|path| {
            let gap = format!("{path:?} does not exist, so it is only checked after the run");
            (Guarantee::ProtectedPaths, Rating::partial(gap))
        });
        let network = (self.options.shares_network)
            .then(|| (Guarantee::Network, Rating::none("the host's network was asked for")));
        let tmp = self.is_workspace.then(|| {
            (Guarantee::TmpSize, Rating::partial("a workspace's /tmp is on disk and has no limit"))
        });
        let exposed = exposure(self.layout).map(|rating| (Guarantee::ProtectedPaths, rating));
        let secret = self.guards().find(|guard| guard.origin == Origin::SECRET).map(|guard| {
            let gap = format!("a new version of {:?} can be read; keep it outside the project and the granted folders", guard.guest);
            (Guarantee::Secrets, Rating::partial(gap))
        });
        let gaps = [unguarded, exposed, network, tmp, secret]
            .into_iter()
            .flatten()
            .chain(self.host_gaps.to_vec());
        gaps.filter(move |(lowered, _)| *lowered == guarantee).map(|(_, rating)| rating)
    }
}
