//! The rule for names of workspaces and secrets.

use sbx_policy::{Error, ErrorKind};

use crate::error::Result;

pub(crate) fn is_valid(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// `subject` is how the error refers to the name.
pub(crate) fn check(name: &str, subject: impl FnOnce() -> String) -> Result<()> {
    if is_valid(name) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Invalid,
        format!("{} is not valid", subject()),
        "use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit",
    ))
}
