//! Stands in for the stored state on Windows, where asking for any of it is an error.

use std::ffi::OsString;

use sbx_config::Sources;
use sbx_exec::{Error, ErrorKind, Policy};

use crate::context::Context;
use crate::options::{ConfigFiles, Purpose};

const RUN_INSIDE: &str = "run sbx inside WSL for that";

fn unsupported(what: &str, hint: &str) -> Error {
    Error::new(ErrorKind::Unenforceable, format!("sbx on Windows has no {what}"), hint)
}

pub(crate) fn stored_secret(_: &Context, name: &str) -> Result<OsString, Error> {
    Err(unsupported(&format!("secret store to take {name:?} from"), "use env:NAME or file:PATH"))
}

pub(crate) struct Roots;

impl Roots {
    pub(crate) fn open(_: &Context, workspace: Option<&str>) -> Result<Self, Error> {
        workspace.map_or(Ok(Self), |_| Err(unsupported("named workspaces", RUN_INSIDE)))
    }

    pub(crate) fn is_workspace(&self) -> bool {
        false
    }

    pub(crate) fn for_another_sandbox(&self) -> Self {
        Self
    }

    pub(crate) fn workspace_sources(&self, _: &Context, _: &ConfigFiles) -> Option<Sources> {
        None
    }

    pub(crate) fn check_cow(&self) -> Result<(), Error> {
        Err(unsupported("--cow", RUN_INSIDE))
    }

    pub(crate) fn apply(
        &mut self,
        _: &Context,
        policy: Policy,
        _: Purpose,
    ) -> Result<Policy, Error> {
        if policy.image().is_some() && !policy.names_container() {
            return Err(unsupported("golden images", RUN_INSIDE));
        }
        Ok(policy)
    }
}
