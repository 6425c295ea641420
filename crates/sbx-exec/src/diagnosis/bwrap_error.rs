//! bubblewrap reports a failure only in words. They are read here, and nowhere else.

use std::fmt;

use nix::errno::Errno;
use sbx_launch::unix::Step;
use sbx_policy::{Access, Mount, Plan};

/// Why bubblewrap did not start a sandbox.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct BwrapError {
    /// Why another attempt may work.
    pub(crate) retry: Option<Retry>,
    /// What is to blame if none does.
    pub(crate) fault: Fault,
    message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retry {
    /// An overlay was refused, and its cache has a stand-in.
    OverlayRefused,
    /// A path may have vanished, been replaced or been taken while it was being set up.
    PathRaced,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// One of the user's paths, over which any other engine would stumble too.
    UserPath,
    /// The host refused a step that every sandbox needs, such as a user namespace.
    Host(Step, Errno),
    Unknown,
}

/// The first phrase that the message holds names the step.
const STEPS: &[(&str, Step)] = &[
    ("new namespace", Step::Namespaces),
    ("uid map", Step::IdMaps),
    ("gid map", Step::IdMaps),
    ("setgroups", Step::IdMaps),
    ("loopback:", Step::Loopback),
    ("mount proc", Step::Proc),
    ("mount", Step::Root),
    ("make / slave", Step::Root),
    ("pivot_root", Step::Root),
];

const ERRNOS: &[(&str, Errno)] = &[
    ("Operation not permitted", Errno::EPERM),
    ("No permissions to creat", Errno::EPERM),
    ("Permission denied", Errno::EACCES),
    ("ENOSPC", Errno::ENOSPC),
    ("No space left on device", Errno::ENOSPC),
    ("does not support user namespaces", Errno::EINVAL),
    ("Invalid argument", Errno::EINVAL),
    ("Function not implemented", Errno::ENOSYS),
];

/// Messages about one path, whose name may hold any of the phrases above.
const ABOUT_A_PATH: &[&str] = &["execvp ", "source path", "Can't create", "Can't mkdir"];

impl BwrapError {
    /// Reads what bubblewrap wrote to its standard error while it carried out `plan`.
    pub(crate) fn parse(stderr: &str, plan: &Plan) -> Self {
        let is_named = |mount: &&Mount| stderr.contains(&*mount.guest.to_string_lossy());
        let named = || plan.mounts().iter().filter(is_named);
        let is_users = |mount: &Mount| {
            mount.origin.is_explicit() || mount.guard || mount.guest == plan.workdir()
        };
        let is_overlay =
            |mount: &Mount| matches!(mount.kind.host_access(), Some((_, Access::Layered)));
        let message = last_message(stderr);

        let retry = if stderr.contains("overlay") && plan.mounts().iter().any(is_overlay) {
            Some(Retry::OverlayRefused)
        } else if named().any(|mount| mount.guard)
            || stderr.contains("Race condition")
            || stderr.contains("/proc/self/fd/")
        {
            Some(Retry::PathRaced)
        } else {
            None
        };
        let fault = match (find(STEPS, message), find(ERRNOS, message)) {
            _ if named().any(is_users) => Fault::UserPath,
            _ if ABOUT_A_PATH.iter().any(|phrase| message.contains(phrase)) => Fault::Unknown,
            (Some(step), Some(errno)) => Fault::Host(step, errno),
            _ => Fault::Unknown,
        };
        Self { retry, fault, message: message.replace(char::is_control, " ") }
    }
}

impl fmt::Display for BwrapError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bwrap failed: {}", self.message)
    }
}

fn find<T: Copy>(table: &[(&str, T)], message: &str) -> Option<T> {
    table.iter().find(|(phrase, _)| message.contains(phrase)).map(|(_, value)| *value)
}

fn last_message(stderr: &str) -> &str {
    let mut lines = stderr.lines().map(str::trim).rev();
    let own = lines.clone().find_map(|line| line.strip_prefix("bwrap: "));
    own.or_else(|| lines.find(|line| !line.is_empty())).unwrap_or("it gave no reason")
}
