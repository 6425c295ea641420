//! The one error type: a kind for programs, a cause and a remedy for people.

/// What went wrong, for a program to match on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A value is malformed, or two options contradict each other.
    Invalid,
    /// A path that the policy names does not exist or cannot be reached.
    MissingPath,
    /// A grant would undo the sandbox.
    Forbidden,
    /// The engine cannot enforce something that was asked for.
    Unenforceable,
    /// No requested engine can start on this host.
    EngineUnavailable,
    /// Setting up or supervising the sandbox failed.
    Setup,
    /// The program does not exist inside the sandbox.
    NotFound,
    /// The program exists but cannot be executed.
    NotExecutable,
}

impl ErrorKind {
    /// The name used in JSON results.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::MissingPath => "missing_path",
            Self::Forbidden => "forbidden",
            Self::Unenforceable => "unenforceable",
            Self::EngineUnavailable => "engine_unavailable",
            Self::Setup => "setup",
            Self::NotFound => "not_found",
            Self::NotExecutable => "not_executable",
        }
    }
}

/// A refusal or failure, with its cause and its remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
// After a list, the hint would read as part of the last item.
#[error("{message}{}{hint}", if message.contains('\n') { "\n" } else { "; " })]
pub struct Error {
    kind: ErrorKind,
    message: String,
    hint: String,
    details: Option<Box<str>>,
}

impl Error {
    /// An error whose `message` names the cause and whose `hint` names the remedy.
    pub fn new(kind: ErrorKind, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: hint.into(), details: None }
    }

    /// Adds the cause and the remedy in full, for where there is room for several lines.
    #[must_use]
    pub fn with_details(self, details: Option<&str>) -> Self {
        Self { details: details.map(Into::into), ..self }
    }

    /// The cause and the remedy in full, if there is more to say than `Display` does.
    pub fn details(&self) -> Option<&str> {
        self.details.as_deref()
    }

    pub(crate) fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message, hint)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause, in words.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The remedy, in words.
    pub fn hint(&self) -> &str {
        &self.hint
    }
}
