//! What cannot cross to Linux.

use sbx_policy::{Error, ErrorKind};

pub(crate) fn cannot_pass(what: impl std::fmt::Display, hint: &str) -> Error {
    Error::new(ErrorKind::Unenforceable, format!("the wsl engine cannot pass on {what}"), hint)
}

/// `wsl.exe` turns UTF-16 into UTF-8, which would alter a lone surrogate.
pub(crate) fn text(text: &std::ffi::OsStr) -> Result<&str, Error> {
    text.to_str()
        .ok_or_else(|| cannot_pass("text that is not valid Unicode", "rename or encode it"))
}
