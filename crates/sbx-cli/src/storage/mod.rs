//! What a sandbox uses of sbx's state: a workspace, an image, pending changes and secrets.

#[cfg(target_os = "linux")]
pub(crate) mod held;
pub(crate) mod roots;

use std::ffi::OsString;
use std::path::PathBuf;

use sbx_config::{Selection, Sources};
use sbx_exec::{Error, Outcome, Sandbox};
use sbx_policy::PolicyBuilder;

use crate::assemble::Purpose;
use crate::context::Context;

#[derive(Default)]
pub(crate) struct Stored {
    roots: roots::Roots,
    #[cfg(target_os = "linux")]
    held: held::Held,
}

impl Stored {
    pub(crate) fn open(context: &Context, workspace: Option<&str>) -> Result<Self, Error> {
        Ok(Self {
            roots: roots::Roots::open(context, workspace)?,
            #[cfg(target_os = "linux")]
            held: held::Held::default(),
        })
    }

    pub(crate) fn workspace_files(&self) -> Option<PathBuf> {
        self.roots.workspace_files()
    }

    /// Adds the workspace's stored policy.
    pub(crate) fn add_policy(&self, sources: Sources) -> Sources {
        self.roots.add_policy(sources)
    }

    /// Gives the policy the folders of its workspace, image and pending changes.
    pub(crate) fn apply(
        &mut self,
        context: &Context,
        selection: &Selection<'_>,
        builder: PolicyBuilder,
        purpose: Purpose,
    ) -> Result<PolicyBuilder, Error> {
        let builder = self.roots.apply(context, selection, builder, purpose)?;
        if !selection.cow() {
            return Ok(builder);
        }
        #[cfg(target_os = "linux")]
        return self.held.apply(context, builder, purpose);
        // The engines of this system refuse it.
        #[cfg(not(target_os = "linux"))]
        return Ok(builder.cow(&context.dirs.data));
    }

    /// Given the `sandbox`, it also lists the held changes in the outcome.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) fn finish(
        self,
        outcome: Result<Outcome, Error>,
        sandbox: Option<&Sandbox>,
    ) -> Result<Outcome, Error> {
        #[cfg(target_os = "linux")]
        return self.held.finish(outcome, sandbox);
        #[cfg(not(target_os = "linux"))]
        return outcome;
    }
}

/// The value of `store:NAME`.
pub(crate) fn secret(context: &Context, name: &str) -> Result<OsString, Error> {
    use std::os::unix::ffi::OsStringExt;
    Ok(OsString::from_vec(roots::secrets(context).get(name)?.expose().to_vec()))
}
