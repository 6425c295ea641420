//! The layer that holds a project's changes under `--cow`.

use sbx_changes::{Pending, Run};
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
        let store = context.dirs.data.join("changes");
        if purpose != Purpose::Run {
            return Ok(builder.cow(store));
        }
        let run = Pending::new(store, builder.clone().build()?.project())?.begin()?;
        Ok(builder.cow(self.0.insert(run).layer()))
    }

    pub(super) fn finish(self, outcome: Result<Outcome, Error>) -> Result<Outcome, Error> {
        let review = self.0.map(Run::finish).transpose()?;
        let changed = review.map(|review| {
            review
                .changes()
                .iter()
                .map(|change| (change.path().to_owned(), change.kind().as_str()))
                .collect::<Vec<_>>()
        });
        Ok(changed.into_iter().fold(outcome?, Outcome::with_changes))
    }
}
