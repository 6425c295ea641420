//! How setting up a sandbox failed.

use std::fmt;

// Linux's numbers, so that a diagnosis is the same on every host.
pub(super) const EPERM: i32 = 1;
pub(super) const EACCES: i32 = 13;
pub(super) const EINVAL: i32 = 22;
pub(super) const ENOSPC: i32 = 28;
pub(super) const ENOSYS: i32 = 38;

/// A step of setting up namespaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Step {
    /// `clone` or `unshare`.
    CreateNamespaces,
    /// Writing `uid_map`, `gid_map` or `setgroups`.
    WriteIdMaps,
    /// Mounting a fresh `/proc`.
    MountProc,
    /// Any other mount, or changing the root.
    Mount,
    /// Bringing up the loopback interface.
    Loopback,
}

/// What is known of a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Failure<'a> {
    /// A step of sbx's own set-up failed.
    Step {
        /// Which one.
        step: Step,
        /// Linux's error number.
        errno: i32,
    },
    /// bubblewrap failed, and wrote this to its standard error.
    Bwrap(&'a str),
}

/// The first phrase that bubblewrap's message holds names the step.
const BWRAP_STEPS: &[(&str, Step)] = &[
    ("new namespace", Step::CreateNamespaces),
    ("uid map", Step::WriteIdMaps),
    ("gid map", Step::WriteIdMaps),
    ("setgroups", Step::WriteIdMaps),
    ("loopback:", Step::Loopback),
    ("mount proc", Step::MountProc),
    ("mount", Step::Mount),
    ("make / slave", Step::Mount),
    ("pivot_root", Step::Mount),
];

const BWRAP_ERRORS: &[(&str, i32)] = &[
    ("Operation not permitted", EPERM),
    ("No permissions to creat", EPERM),
    ("Permission denied", EACCES),
    ("ENOSPC", ENOSPC),
    ("No space left on device", ENOSPC),
    ("does not support user namespaces", EINVAL),
    ("Invalid argument", EINVAL),
    ("Function not implemented", ENOSYS),
];

impl Failure<'_> {
    pub(super) fn step_and_errno(self) -> Option<(Step, i32)> {
        fn find<T: Copy>(table: &[(&str, T)], line: &str) -> Option<T> {
            table.iter().find(|(phrase, _)| line.contains(phrase)).map(|(_, value)| *value)
        }
        match self {
            Self::Step { step, errno } => Some((step, errno)),
            Self::Bwrap(stderr) => {
                let line = last_complaint(stderr);
                // These are about one path, whose name may hold any of the phrases.
                let is_about_a_path = ["execvp ", "source path", "Can't create", "Can't mkdir"]
                    .iter()
                    .any(|phrase| line.contains(phrase));
                find(BWRAP_STEPS, line).zip(find(BWRAP_ERRORS, line)).filter(|_| !is_about_a_path)
            }
        }
    }
}

fn last_complaint(stderr: &str) -> &str {
    let mut lines = stderr.lines().map(str::trim).rev();
    let own = lines.clone().find_map(|line| line.strip_prefix("bwrap: "));
    own.or_else(|| lines.find(|line| !line.is_empty())).unwrap_or("it gave no reason")
}

impl fmt::Display for Failure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bwrap(stderr) => {
                write!(f, "bwrap failed: {}", last_complaint(stderr).replace(char::is_control, " "))
            }
            Self::Step { step, errno } => {
                let step = match step {
                    Step::CreateNamespaces => "creating namespaces",
                    Step::WriteIdMaps => "writing the id maps",
                    Step::MountProc => "mounting /proc",
                    Step::Mount => "a mount",
                    Step::Loopback => "bringing up loopback",
                };
                write!(f, "{step} failed: {}", std::io::Error::from_raw_os_error(errno))
            }
        }
    }
}
