//! The error of a call.

use std::fmt::Display;

use nix::errno::Errno;
use sbx_exec::{Error, ErrorKind};
use schemars::JsonSchema;
use serde::Serialize;

/// JSON-RPC's own codes, and one for all that a valid request can meet.
#[derive(Debug, Clone, Copy)]
pub(super) enum Code {
    Parse = -32700,
    InvalidRequest = -32600,
    UnknownMethod = -32601,
    InvalidParams = -32602,
    Failed = -32000,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct Fault {
    code: i32,
    message: String,
    data: Box<ErrorData>,
}

/// The `data` of every error.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub(super) struct ErrorData {
    /// As in `sbx run --json`, or `file`, `user`, `truncated`, `closed` or `cancelled`. More may be added.
    kind: String,
    /// The remedy.
    hint: String,
    /// For the kind `file`: the error's name, such as `ENOENT`.
    errno: Option<String>,
    /// For the kind `file`: the path, as it was given.
    path: Option<String>,
}

impl Fault {
    pub(super) fn new(kind: &str, message: impl Display, hint: &str) -> Self {
        let data = ErrorData { kind: kind.into(), hint: hint.into(), errno: None, path: None };
        Self { code: Code::Failed as i32, message: message.to_string(), data: data.into() }
    }

    pub(super) fn invalid(message: impl Display, hint: &str) -> Self {
        Self::new(ErrorKind::Invalid.as_str(), message, hint)
    }

    pub(super) fn protocol(code: Code, message: impl Display) -> Self {
        Self { code: code as i32, ..Self::invalid(message, "see `sbx serve --schema`") }
    }

    pub(super) fn over_limit(what: &str, limit: impl Display, hint: &str) -> Self {
        Self::invalid(format_args!("{what} is over the limit of {limit}"), hint)
    }

    pub(super) fn system(action: &str, cause: impl Display) -> Self {
        let hint = "check this host's limits on open files, processes and memory";
        Self::new(ErrorKind::Setup.as_str(), format_args!("cannot {action}: {cause}"), hint)
    }

    pub(super) fn closed() -> Self {
        Self::new("closed", "the sandbox is not open", "open another")
    }

    pub(super) fn file(errno: Errno, path: &str) -> Self {
        let hint = "check the path, and that the sandbox's options grant it";
        let mut fault = Self::new("file", errno.desc(), hint);
        (fault.data.errno, fault.data.path) = (Some(format!("{errno:?}")), Some(path.into()));
        fault
    }

    pub(super) fn is(&self, errno: Errno) -> bool {
        self.data.errno == Some(format!("{errno:?}"))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(error.kind().as_str(), error.message(), error.hint())
    }
}
