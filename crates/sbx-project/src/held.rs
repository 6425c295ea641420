//! The changes that `cow` holds for a project.

use std::path::{Path, PathBuf};

use sbx_changes::{Change, Guard, Pending, Review, Run};
use sbx_exec::{Error, Outcome, Sandbox};
use sbx_policy::{MountKind, Plan};
use serde_json::{Value, json};

use crate::context::Context;

pub(crate) fn store(context: &Context) -> PathBuf {
    context.dirs.data.join("changes")
}

/// The changes held for `project`, with only the built-in paths protected.
pub fn pending(context: &Context, project: &Path) -> Result<Pending, Error> {
    Pending::new(store(context), project)
}

/// The changes held for the plan's project, with all that the plan guards or watches protected.
pub fn guarded(context: &Context, plan: &Plan) -> Result<Pending, Error> {
    Ok(pending(context, plan.project())?.protect(protected(plan)))
}

/// A change, as an item of `sbx diff --json`.
pub fn to_json(change: &Change) -> Value {
    let mut entry =
        json!({"path": change.path().to_string_lossy(), "kind": change.kind().as_str()});
    if let Some(guard) = change.guard() {
        entry["guard"] = guard.as_str().into();
    }
    if change.conflicts() {
        entry["conflict"] = true.into();
    }
    entry
}

pub(crate) fn finish(
    mut run: Run,
    sandbox: &Sandbox,
    outcome: Result<Outcome, Error>,
) -> Result<Outcome, Error> {
    // A command that has run keeps its result, even if it has made its policy unplannable.
    if let Ok(outcome) = &outcome
        && !run.is_untouched()
        && let Ok(plan) = sandbox.plan(outcome.engine())
    {
        run = run.protect(protected(&plan));
    }
    let review = run.finish()?;
    Ok(listed(outcome?, &review))
}

fn protected(plan: &Plan) -> impl Iterator<Item = &Path> {
    // A folder on the way to a guard is only held in place.
    let guards = plan
        .mounts()
        .iter()
        .filter(|mount| mount.guard && !matches!(mount.kind, MountKind::Pin { is_dir: true, .. }));
    let guarded = guards.filter_map(|mount| {
        let inside = mount.guest.strip_prefix(plan.workdir()).ok()?;
        (!inside.as_os_str().is_empty()).then_some(inside)
    });
    guarded.chain(plan.watched().iter().map(PathBuf::as_path))
}

/// `outcome`, with the paths that are now held.
pub(crate) fn listed(outcome: Outcome, review: &Review) -> Outcome {
    let entry = |change: &Change| {
        let guard = change.guard().map(Guard::as_str);
        sbx_exec::HeldChange::new(change.path(), change.kind().as_str(), guard, change.conflicts())
    };
    outcome.with_changes(review.changes().iter().map(entry))
}
