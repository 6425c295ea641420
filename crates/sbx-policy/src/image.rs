//! What a root brings besides its files, and what its root user may do.

use std::path::PathBuf;

use crate::User;

/// The defaults that come with an image. Whatever the policy sets itself wins.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageSettings {
    /// The command's variables.
    pub env: Vec<(String, String)>,
    /// Where the command starts, unless the project is given a place.
    pub working_dir: Option<PathBuf>,
    /// Who the command runs as, if not as root.
    pub user: Option<User>,
    /// The file that lists the owners of the root's files, as `sbx-rootfs` writes it. They apply
    /// once users are mapped.
    pub owners: Option<PathBuf>,
}

/// With one user, these give no more than that user has: it may change its own files' modes, and
/// the ports are those of a private network.
pub(crate) const CAPABILITIES_OF_ONE_USER: &[&str] = &["CAP_DAC_OVERRIDE", "CAP_NET_BIND_SERVICE"];

/// Docker's defaults, but for raw sockets, device nodes and file capabilities.
pub(crate) const CAPABILITIES_AMONG_USERS: &[&str] = &[
    "CAP_AUDIT_WRITE",
    "CAP_CHOWN",
    "CAP_DAC_OVERRIDE",
    "CAP_FOWNER",
    "CAP_FSETID",
    "CAP_KILL",
    "CAP_NET_BIND_SERVICE",
    "CAP_SETGID",
    "CAP_SETPCAP",
    "CAP_SETUID",
    "CAP_SYS_CHROOT",
];
