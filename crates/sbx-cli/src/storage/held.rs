//! The layer that holds a project's changes under `--cow`.

use std::path::{Path, PathBuf};

use sbx_changes::{Change, Guard, Pending, Review, Run};
use sbx_exec::{Engine, Error, Outcome, Sandbox};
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
        // Only the guards are wanted of this plan, and toolchains have none in the project.
        let policy = builder.clone().cow(store(context)).toolchains(false).build()?;
        let plan = Sandbox::unchecked(policy)?.plan(Engine::Native)?;
        let run = guarded(context, &plan)?.begin()?;
        Ok(builder.cow(self.0.insert(run).layer()))
    }

    pub(super) fn finish(self, outcome: Result<Outcome, Error>) -> Result<Outcome, Error> {
        let review = self.0.map(Run::finish).transpose()?;
        Ok(review.iter().fold(outcome?, listed))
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
    // A folder on the way to a guard is only held in place.
    let guards = plan
        .mounts()
        .iter()
        .filter(|mount| mount.guard && !matches!(mount.kind, MountKind::Pin { is_dir: true, .. }));
    let guarded = guards.filter_map(|mount| {
        let inside = mount.guest.strip_prefix(plan.workdir()).ok()?;
        (!inside.as_os_str().is_empty()).then_some(inside)
    });
    Ok(pending(context, plan.project())?.protect(guarded).protect(plan.watched()))
}

/// `outcome`, with the paths that are now held.
pub(crate) fn listed(outcome: Outcome, review: &Review) -> Outcome {
    let entry = |change: &Change| {
        let guard = change.guard().map(Guard::as_str);
        (change.path().to_owned(), change.kind().as_str(), guard, change.conflicts())
    };
    outcome.with_changes(review.changes().iter().map(entry))
}
