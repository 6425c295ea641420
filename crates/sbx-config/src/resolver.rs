//! What a policy needs that no file can hold.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use sbx_policy::Origin;

use crate::{Result, SecretSource};

/// Supplies secrets and the layer for `cow`. No policy is made without one, so neither is lost.
pub trait Resolver {
    /// The value of `source`, which was named at `origin`.
    fn secret(&self, project: &Path, source: &SecretSource, origin: &Origin) -> Result<OsString>;

    /// A variable of the caller's.
    fn variable(&self, name: &str) -> Option<&OsStr>;

    /// The folder that holds the writes to `project`.
    fn cow_layer(&self, project: &Path) -> Result<PathBuf>;
}

/// Made-up values, for a policy that is only looked at.
#[derive(Debug)]
pub struct Placeholders;

impl Resolver for Placeholders {
    fn secret(&self, _: &Path, _: &SecretSource, _: &Origin) -> Result<OsString> {
        Ok("unresolved".into())
    }

    fn variable(&self, _: &str) -> Option<&OsStr> {
        None
    }

    /// No folder can be made there, so a run fails.
    fn cow_layer(&self, _: &Path) -> Result<PathBuf> {
        Ok("/dev/null/unresolved".into())
    }
}
