//! The layer that holds a project's changes under `--cow`.

use std::path::{Path, PathBuf};

use sbx_changes::{Change, Guard, Pending, Review, Run};
use sbx_exec::{Error, Outcome, Sandbox};
use sbx_policy::{MountKind, Plan, PolicyBuilder};

use crate::assemble::Purpose;
use crate::context::Context;

#[derive(Default)]
pub(super) struct Held(Option<Run>);

impl Held {
    pub(super) fn apply(
        &mut self,
        context: &Context,
        builder: PolicyBuilder,
        purpose: Purpose,
    ) -> Result<PolicyBuilder, Error> {
        if purpose != Purpose::Run {
            return Ok(builder.cow(store(context)));
        }
        let pending = pending(context, builder.clone().build()?.project())?;
        Ok(builder.cow(self.0.insert(pending.begin()?).layer()))
    }

    /// Given the `sandbox`, it also lists the changes in the outcome, which takes another plan.
    pub(super) fn finish(
        self,
        outcome: Result<Outcome, Error>,
        sandbox: Option<&Sandbox>,
    ) -> Result<Outcome, Error> {
        let Some(mut run) = self.0 else { return outcome };
        // A command that has run keeps its result, even if it has made its policy unplannable.
        if let (Some(sandbox), Ok(outcome)) = (sandbox, &outcome)
            && !run.is_untouched()
            && let Ok(plan) = sandbox.plan(outcome.engine())
        {
            run = run.protect(protected(&plan));
        }
        let review = run.finish()?;
        if sandbox.is_some() { Ok(listed(outcome?, &review)) } else { outcome }
    }
}

fn store(context: &Context) -> PathBuf {
    context.dirs.data.join("changes")
}

/// The changes held for `project`.
pub(crate) fn pending(context: &Context, project: &Path) -> Result<Pending, Error> {
    Pending::new(store(context), project)
}

/// The changes held for the plan's project, with all that the plan guards or watches protected.
pub(crate) fn guarded(context: &Context, plan: &Plan) -> Result<Pending, Error> {
    Ok(pending(context, plan.project())?.protect(protected(plan)))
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
        (change.path().to_owned(), change.kind().as_str(), guard, change.conflicts())
    };
    outcome.with_changes(review.changes().iter().map(entry))
}
