//! What was denied and what failed, each told once.

use std::fmt;
use std::sync::Mutex;

use percent_encoding::{CONTROLS, utf8_percent_encode};
use sbx_policy::egress::{Decision, Target};
use sbx_policy::{Error, ErrorKind};

use crate::sync::lock;

const MAX_DENIALS: usize = 256;
const MAX_FAILURES: usize = 32;

/// What the sandbox tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DenialKind {
    /// To connect; the target is `HOST:PORT`.
    Connect,
    /// To look a name up; the target is the name.
    Resolve,
    /// To send an HTTP request; the target is `METHOD HOST:PORT/PATH`.
    Request,
}

impl DenialKind {
    /// The name used in JSON results.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connect => "connect",
            Self::Resolve => "resolve",
            Self::Request => "request",
        }
    }
}

/// Something the policy stopped. Its text holds only validated names and escaped paths, so it is safe to print.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Denial {
    kind: DenialKind,
    target: String,
    reason: String,
    hint: String,
    /// The user was asked, and needs no telling.
    is_known_to_user: bool,
}

impl Denial {
    pub(crate) fn new(kind: DenialKind, target: &dyn fmt::Display, decision: &Decision) -> Self {
        Self {
            kind,
            target: target.to_string(),
            reason: decision.reason().to_string(),
            hint: decision.hint().unwrap_or_default().to_owned(),
            is_known_to_user: false,
        }
    }

    pub(crate) fn connect(target: &Target, decision: &Decision) -> Self {
        Self::new(DenialKind::Connect, target, decision)
    }

    pub(crate) fn request(
        target: &Target,
        (method, path): (&str, &str),
        reason: String,
        hint: &str,
    ) -> Self {
        const MOST_CHARS: usize = 1024;
        let shown = format!("{method} {target}{}", utf8_percent_encode(path, CONTROLS));
        let (target, hint) = match shown.len() <= MOST_CHARS {
            true => (shown, hint),
            false => {
                (format!("{shown:.MOST_CHARS$}..."), "send a shorter path, or allow it with **")
            }
        };
        Self {
            kind: DenialKind::Request,
            target,
            reason,
            hint: hint.into(),
            is_known_to_user: false,
        }
    }

    pub(crate) fn known_to_user(self, is_known_to_user: bool) -> Self {
        Self { is_known_to_user, ..self }
    }

    /// The same, for another reason than a rule's.
    pub(crate) fn because(self, reason: String, hint: &str) -> Self {
        Self { reason, hint: hint.into(), ..self }
    }

    /// What was tried.
    pub fn kind(&self) -> DenialKind {
        self.kind
    }

    /// On what.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// The flag that would allow it, or else what to do, such as `remove --deny-host RULE`.
    pub fn hint(&self) -> &str {
        &self.hint
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, target, reason, hint, is_known_to_user: _ } = self;
        let action = match kind {
            DenialKind::Connect => "a connection to",
            DenialKind::Resolve => "a lookup of",
            DenialKind::Request => "the request",
        };
        let verb = if hint.starts_with('-') { "add " } else { "" };
        write!(f, "denied {action} {target} ({reason}); to allow it, {verb}{hint}")
    }
}

/// The denials and failures of a run, in the order they first happened.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Summary {
    denials: Vec<Denial>,
    failures: Vec<Error>,
    truncated: bool,
}

impl Summary {
    /// The first 256 different denials.
    pub fn denials(&self) -> &[Denial] {
        &self.denials
    }

    /// The first 32 different reasons why a connection that the policy allows was not made, or was cut.
    pub fn failures(&self) -> &[Error] {
        &self.failures
    }

    /// Whether there were more denials than are listed.
    pub fn is_truncated(&self) -> bool {
        self.truncated
    }
}

pub(crate) fn setup_error(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::Setup, message, hint)
}

type Callback<T> = Option<Box<dyn Fn(&T) + Send + Sync>>;

#[derive(Default)]
pub(crate) struct Reporter {
    pub(crate) on_denial: Callback<Denial>,
    pub(crate) on_failure: Callback<Error>,
    summary: Mutex<Summary>,
}

impl Reporter {
    pub(crate) fn deny(&self, denial: &Denial) {
        let mut summary = lock(&self.summary);
        if summary.denials.contains(denial) {
            return;
        }
        if summary.denials.len() == MAX_DENIALS {
            summary.truncated = true;
            return;
        }
        summary.denials.push(denial.clone());
        drop(summary);
        if let Some(callback) = self.on_denial.as_ref().filter(|_| !denial.is_known_to_user) {
            callback(denial);
        }
    }

    pub(crate) fn fail(&self, failure: &Error) {
        let mut summary = lock(&self.summary);
        if summary.failures.len() == MAX_FAILURES || summary.failures.contains(failure) {
            return;
        }
        summary.failures.push(failure.clone());
        drop(summary);
        if let Some(callback) = &self.on_failure {
            callback(failure);
        }
    }

    pub(crate) fn take_summary(&self) -> Summary {
        std::mem::take(&mut lock(&self.summary))
    }
}
