//! What the owner needs from a sandbox with mounts, in order to keep its caches and tell its denials.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use sbx_launch::setup::Lent;
use sbx_policy::{Mount, MountKind, Network, Plan};

/// The tables of the sandbox's TCP sockets.
pub(crate) const TCP_TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];

pub(crate) fn lent(plan: &Plan) -> Vec<Lent> {
    let (policy, mut lent) = (plan.policy(), Vec::new());
    if policy.network() != Network::Host {
        lent.extend(TCP_TABLES.map(|table| Lent::Path(table.into())));
        // With any such rule, the proxy is the resolver.
        let is_offline = !policy.egress().allows_hosts() && policy.egress().pins().is_empty();
        lent.extend(is_offline.then_some(Lent::DatagramSocket));
    }
    for mount in plan.kept_caches().iter().filter_map(|cache| plan.mount_at(&cache.guest)) {
        lent.extend(writes_of(mount).filter(|wanted| !lent.contains(wanted)));
    }
    lent
}

/// Where the writes to `mount` are, if they would go with the sandbox.
pub(crate) fn writes_of(mount: &Mount) -> Option<Lent> {
    match mount.kind {
        MountKind::Stack { .. } => Some(Lent::OverlayWrites),
        MountKind::Scratch { .. } | MountKind::Copy { .. } => {
            Some(Lent::Path(mount.guest.clone().into()))
        }
        _ => None,
    }
}

/// The folders that look like the host's, but are the sandbox's own: the home, and those on the way
/// to the project or to a grant. Tools' dot-folders are not among them, nor is `/tmp` itself.
pub(super) fn thrown_away(plan: &Plan) -> Vec<OsString> {
    let above = plan.mounts().iter().flat_map(|mount| mount.guest.ancestors().skip(1));
    let folders: BTreeSet<&OsStr> = above.chain([plan.home()]).map(Path::as_os_str).collect();
    // `go install` puts its programs in the second.
    let more = [PathBuf::from("/var/tmp"), plan.home().join("go/bin")];
    let more = more.into_iter().filter(|it| {
        plan.mount_at(it).is_some_and(|it| matches!(it.kind, MountKind::Scratch { .. }))
    });
    let is_listed = |folder: &&Path| {
        plan.mount_at(folder).is_some_and(|around| {
            let mut names = folder.strip_prefix(&around.guest).into_iter().flatten();
            let is_tools = names.any(|name| name.as_encoded_bytes().starts_with(b"."));
            matches!(around.kind, MountKind::Scratch { .. })
                && (*folder == plan.home()
                    || *folder != around.guest && !is_tools
                    || *folder != around.guest && plan.workdir().starts_with(folder))
        })
    };
    folders
        .into_iter()
        .map(Path::new)
        .filter(is_listed)
        .map(Into::into)
        .chain(more.map(Into::into))
        .collect()
}
