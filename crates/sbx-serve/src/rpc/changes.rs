//! The methods on held changes.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use sbx_project::held::Held;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::call::Call;
use super::client::SandboxId;
use super::fault::Fault;
use super::sandboxes::{Method, Sandboxes};
use super::session::Session;

const MAX_DIFF_MIB: usize = 256;

/// A path whose change is held for review.
#[derive(Serialize, JsonSchema)]
pub(super) struct Change {
    /// Relative to the project, unless it lies outside.
    path: String,
    #[schemars(extend("enum" = ["added", "modified", "deleted"]))]
    kind: &'static str,
    /// Why it only lands when that is allowed: `protected`, `special` or `too_deep`.
    guard: Option<&'static str>,
    /// Whether the host's file has changed too.
    conflict: bool,
}

/// What has landed, and what is still held.
#[derive(Serialize, JsonSchema)]
pub(super) struct Applied {
    applied: Vec<Change>,
    skipped: Vec<Change>,
}

fn listed(changes: &[sbx_changes::Change]) -> Vec<Change> {
    let each = changes.iter().map(|change| Change {
        path: change.path().to_string_lossy().into(),
        kind: change.kind().as_str(),
        guard: change.guard().map(sbx_changes::Guard::as_str),
        conflict: change.conflicts(),
    });
    each.collect()
}

fn located(held: &Held, paths: &Option<Vec<PathBuf>>) -> Vec<PathBuf> {
    paths.iter().flatten().map(|path| held.project().join(path)).collect()
}

/// An empty list, which a program may well have computed, must not come to mean all.
fn review(session: &Session, paths: Option<Vec<PathBuf>>) -> Result<sbx_changes::Review, Fault> {
    if paths.as_ref().is_some_and(Vec::is_empty) {
        return Ok(sbx_changes::Review::of(Vec::new()));
    }
    let held = session.project()?.held_changes()?;
    Ok(held.review(&located(&held, &paths))?)
}

/// Does `work`, with the sandbox at rest if its writes are held. The `named` paths are checked
/// first, so that a mistyped one ends no process and lets no change land.
fn settle<T>(
    session: &Session,
    named: [&Option<Vec<PathBuf>>; 2],
    work: impl FnOnce(&Held) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let project = session.project()?;
    let held = project.held_changes()?;
    named.into_iter().try_for_each(|paths| held.require(&located(&held, paths)))?;
    if project.selection()?.cow() { session.at_rest(|| work(&held)) } else { work(&held) }
}

/// Output that fails past the limit.
struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min((MAX_DIFF_MIB << 20) - self.0.len())])
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Lists the changes that are held.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListChanges {
    sandbox: SandboxId,
    /// Only those at and below these paths, which start at the project.
    paths: Option<Vec<PathBuf>>,
}

impl Method for ListChanges {
    type Output = Vec<Change>;

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<Vec<Change>, Fault> {
        Ok(listed(review(&*sandboxes.get(self.sandbox)?, self.paths)?.changes()))
    }
}

/// Gives the changes that are held as a patch, of at most 256 MiB.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Diff {
    sandbox: SandboxId,
    /// Only those at and below these paths, which start at the project.
    paths: Option<Vec<PathBuf>>,
}

impl Method for Diff {
    type Output = Bytes;

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<Bytes, Fault> {
        let (review, mut patch) =
            (review(&*sandboxes.get(self.sandbox)?, self.paths)?, Bounded(Vec::new()));
        match review.write_diff(&mut patch, sbx_changes::Output::Exact) {
            Ok(()) => Ok(Bytes(patch.0)),
            Err(cause) if cause.kind() == std::io::ErrorKind::WriteZero => {
                let limit = format_args!("{MAX_DIFF_MIB} MiB");
                Err(Fault::over_limit("the patch", limit, "ask for fewer paths"))
            }
            Err(cause) => Err(Fault::system("read the changes", cause)),
        }
    }
}

/// Writes held changes to the project, as `sbx apply` does. Under `cow` the sandbox starts afresh,
/// with only the changes that are still held.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Apply {
    sandbox: SandboxId,
    /// Only those at and below these paths, which start at the project.
    paths: Option<Vec<PathBuf>>,
    options: Option<ApplyOptions>,
}

/// What may land.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ApplyOptions {
    /// Keep the changes at and below these paths held
    #[schemars(extend("format" = "path"))]
    exclude: Option<Vec<PathBuf>>,
    /// Overwrite what was changed on the host in the meantime
    force: Option<bool>,
    /// Also apply changes to files that the host runs, such as git hooks
    allow_protected: Option<bool>,
    /// Also apply devices, and files with the setuid or setgid bit
    allow_special: Option<bool>,
    /// Keep guarded changes held, and apply the rest
    skip_guarded: Option<bool>,
}

impl Method for Apply {
    type Output = Applied;

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<Applied, Fault> {
        let (session, options) = (sandboxes.get(self.sandbox)?, self.options.unwrap_or_default());
        if self.paths.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Applied { applied: Vec::new(), skipped: Vec::new() });
        }
        settle(&session, [&self.paths, &options.exclude], |held| {
            let request = match &self.paths {
                None => sbx_changes::Apply::all(),
                paths => sbx_changes::Apply::paths(located(held, paths)),
            };
            let request = request
                .excluding(located(held, &options.exclude))
                .force(options.force == Some(true))
                .allow_protected(options.allow_protected == Some(true))
                .allow_special(options.allow_special == Some(true))
                .skip_guarded(options.skip_guarded == Some(true));
            let done = held.apply(request)?;
            Ok(Applied { applied: listed(&done.landed), skipped: listed(&done.skipped) })
        })
    }
}

/// Drops held changes. Under `cow` the sandbox starts afresh, with only those that are still held.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Discard {
    sandbox: SandboxId,
    /// Only those at and below these paths, which start at the project.
    paths: Option<Vec<PathBuf>>,
}

impl Method for Discard {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<(), Fault> {
        let session = sandboxes.get(self.sandbox)?;
        if self.paths.as_ref().is_some_and(Vec::is_empty) {
            return Ok(());
        }
        settle(
            &session,
            [&self.paths, &None],
            |held| Ok(held.discard(&located(held, &self.paths))?),
        )
    }
}
