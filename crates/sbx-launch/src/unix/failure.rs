//! A failed step of the set-up, with the call and path that failed.

use std::ffi::OsStr;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// Which part of the set-up failed. It is part of a message, so new ones go last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Helper,
    Namespaces,
    IdMaps,
    Loopback,
    /// A mount that does not depend on the policy.
    Root,
    Proc,
    Mount,
    Overlay,
    Layer,
    Bwrap,
    Seccomp,
    Landlock,
    Guards,
    StartDir,
    Exec,
    /// Anything else, including a broken channel.
    Supervise,
    /// The program is there, but not its loader or the program on its `#!` line.
    Interpreter,
    /// A mount on a guarded path, which the user may be replacing.
    PlaceGuard,
    /// A rule on one path, where Landlock itself works.
    LandlockRule,
    /// Init has gone without a word.
    Silence,
    /// Making a private folder at a path that other runs use too.
    Claim,
    /// Mapping subordinate ids, or giving files to them.
    Users,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub step: Step,
    /// What was being done.
    pub action: String,
    pub errno: Option<i32>,
    /// The cause in words.
    pub cause: String,
}

impl Failure {
    pub fn new(step: Step, action: impl Into<String>, cause: impl fmt::Display) -> Self {
        Self { step, action: action.into(), errno: None, cause: cause.to_string() }
    }

    pub(super) fn silence() -> Self {
        let cause = "the sandbox's init was killed or did not start";
        Self::new(Step::Silence, "supervise the command", cause)
    }

    pub fn unexpected_message() -> Self {
        Self::new(Step::Helper, "talk to the sandbox's init", "a message came out of turn")
    }

    fn from_io(step: Step, action: String, error: io::Error) -> Self {
        let errno = error.raw_os_error();
        let cause = errno.map_or_else(
            || error.to_string(),
            |errno| nix::errno::Errno::from_raw(errno).desc().to_owned(),
        );
        Self { step, action, errno, cause }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: {}", self.action, self.cause)
    }
}

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// Names what a failed system call was for.
pub(crate) trait During<T> {
    fn during(self, step: Step, action: &str) -> Result<T>;
    fn during_on(self, step: Step, action: &str, path: impl AsRef<OsStr>) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: Step, action: &str) -> Result<T> {
        self.map_err(|error| Failure::from_io(step, action.to_owned(), error.into()))
    }

    fn during_on(self, step: Step, action: &str, path: impl AsRef<OsStr>) -> Result<T> {
        self.map_err(|error| {
            Failure::from_io(step, format!("{action} {:?}", path.as_ref()), error.into())
        })
    }
}
