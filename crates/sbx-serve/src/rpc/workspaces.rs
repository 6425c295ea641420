//! The methods on workspaces and their snapshots.

use std::path::PathBuf;
use std::sync::Arc;

use sbx_project::Context;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::client::{Notices, SandboxId};
use super::fault::Fault;
use super::options::PolicyOptions;
use super::program;
use super::sandboxes::{Method, Sandboxes};

/// Runs `sbx workspace`.
fn manage(sandboxes: &Sandboxes, sandbox: Option<SandboxId>, words: &[&str]) -> Result<(), Fault> {
    program::run("workspace", words)?
        .iter()
        .for_each(|text| sandboxes.client.notice(sandbox, text));
    Ok(())
}

/// Creates a workspace, as `sbx workspace create` does.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CreateWorkspace {
    name: String,
    /// Keep its files in this existing folder.
    path: Option<PathBuf>,
    /// Its stored policy.
    options: Option<PolicyOptions>,
}

impl Method for CreateWorkspace {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<(), Fault> {
        let context = Context::current(Notices(sandboxes.client.clone(), None))?;
        let flags = self.options.unwrap_or_default().settings()?;
        Ok(sbx_project::workspaces::create(&context, &self.name, self.path.as_deref(), &flags)?)
    }
}

/// Deletes a workspace that is not in use, or a snapshot.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RemoveWorkspace {
    /// NAME or NAME@SNAPSHOT.
    name: String,
}

impl Method for RemoveWorkspace {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<(), Fault> {
        manage(sandboxes, None, &["rm", "--json", "--yes", "--", &self.name])
    }
}

/// Keeps the sandbox's workspace as it is now. Its processes end, and its files stay.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Snapshot {
    sandbox: SandboxId,
    name: String,
}

impl Method for Snapshot {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<(), Fault> {
        let session = sandboxes.get(self.sandbox)?;
        let words = ["snapshot", "--json", "--", session.workspace()?, &self.name];
        session.at_rest(|| manage(sandboxes, Some(self.sandbox), &words))
    }
}

/// Puts the sandbox's workspace back as it was at a snapshot. Its processes end.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Restore {
    sandbox: SandboxId,
    name: String,
}

impl Method for Restore {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<(), Fault> {
        let session = sandboxes.get(self.sandbox)?;
        // A mistyped name must end no process.
        session.context.workspaces().get_snapshot(session.workspace()?, &self.name)?;
        let words = ["restore", "--json", "--", session.workspace()?, &self.name];
        session.at_rest(|| manage(sandboxes, Some(self.sandbox), &words))
    }
}

/// Makes an independent workspace from the sandbox's. Without a snapshot, its processes end.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Fork {
    sandbox: SandboxId,
    /// The new workspace's.
    name: String,
    /// What to start from, in place of the present.
    snapshot: Option<String>,
}

impl Method for Fork {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<(), Fault> {
        let session = sandboxes.get(self.sandbox)?;
        let workspace = session.workspace()?;
        session.context.workspaces().check_free(&self.name)?;
        let fork = |source: &str| {
            manage(sandboxes, Some(self.sandbox), &["fork", "--json", "--", source, &self.name])
        };
        match &self.snapshot {
            Some(snapshot) => fork(&format!("{workspace}@{snapshot}")),
            None => session.at_rest(|| fork(workspace)),
        }
    }
}
