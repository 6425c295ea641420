//! Stands in for the stored state on Windows, where asking for any of it is an error.

use std::ffi::OsString;
use std::path::PathBuf;

use sbx_config::{Selection, Sources};
use sbx_exec::{Error, ErrorKind, Outcome};
use sbx_policy::PolicyBuilder;

use crate::assemble::Purpose;
use crate::context::Context;

const RUN_INSIDE: &str = "run sbx inside WSL for that";

fn unsupported(what: &str, hint: &str) -> Error {
    Error::new(ErrorKind::Unenforceable, format!("sbx on Windows has no {what}"), hint)
}

#[derive(Default)]
pub(crate) struct Stored(());

impl Stored {
    pub(crate) fn open(_: &Context, workspace: Option<&str>) -> Result<Self, Error> {
        workspace.map_or(Ok(Self(())), |_| Err(unsupported("named workspaces", RUN_INSIDE)))
    }

    pub(crate) fn workspace_files(&self) -> Option<PathBuf> {
        None
    }

    pub(crate) fn add_policy(&self, sources: Sources) -> Sources {
        sources
    }

    pub(crate) fn apply(
        &mut self,
        _: &Context,
        selection: &Selection<'_>,
        builder: PolicyBuilder,
        _: Purpose,
    ) -> Result<PolicyBuilder, Error> {
        if selection.cow() {
            Err(unsupported("--cow", RUN_INSIDE))
        } else if selection.image().is_some() && !builder.clone().build()?.names_container() {
            Err(unsupported("golden images", RUN_INSIDE))
        } else {
            Ok(builder)
        }
    }

    pub(crate) fn finish(
        self,
        outcome: Result<Outcome, Error>,
        _: Option<&sbx_exec::Sandbox>,
    ) -> Result<Outcome, Error> {
        outcome
    }
}

/// The value of `store:NAME`.
pub(crate) fn secret(_: &Context, name: &str) -> Result<OsString, Error> {
    Err(unsupported(&format!("secret store to take {name:?} from"), "use env:NAME or file:PATH"))
}
