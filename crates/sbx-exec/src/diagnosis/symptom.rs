//! What is known of a failed set-up.

use std::{fmt, io};

use nix::errno::Errno;
use sbx_launch::unix::Step;

use super::bwrap_error::{BwrapError, Fault};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Symptom<'a> {
    /// A step of sbx's own set-up failed.
    Step(Step, Errno),
    Bwrap(&'a BwrapError),
}

impl Symptom<'_> {
    pub(super) fn step_and_errno(self) -> Option<(Step, Errno)> {
        match self {
            Self::Step(step, errno)
            | Self::Bwrap(&BwrapError { fault: Fault::Host(step, errno), .. }) => {
                Some((step, errno))
            }
            Self::Bwrap(_) => None,
        }
    }
}

impl fmt::Display for Symptom<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bwrap(error) => error.fmt(f),
            Self::Step(step, errno) => {
                let step = match step {
                    Step::Namespaces => "creating namespaces",
                    Step::IdMaps => "writing the id maps",
                    Step::Proc => "mounting /proc",
                    Step::Loopback => "bringing up loopback",
                    _ => "a mount",
                };
                write!(f, "{step} failed: {}", io::Error::from(errno))
            }
        }
    }
}
