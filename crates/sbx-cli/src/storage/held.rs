//! The layer that holds a project's changes under `--cow`.

use std::path::{Path, PathBuf};

use sbx_changes::{Pending, Review, Run};
use sbx_exec::{Error, Outcome};
use sbx_policy::PolicyBuilder;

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
        let run = pending(context, builder.clone().build()?.project())?.begin()?;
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

/// `outcome`, with the paths that are now held.
pub(crate) fn listed(outcome: Outcome, review: &Review) -> Outcome {
    let changes = review.changes().iter();
    outcome.with_changes(changes.map(|change| (change.path().to_owned(), change.kind().as_str())))
}
