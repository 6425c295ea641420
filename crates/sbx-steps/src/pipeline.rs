//! The steps to run, in order.

use std::num::NonZeroUsize;

use sbx_config::Action;
use sbx_exec::Error;
use sbx_project::Project;
use serde_json::{Value, json};

use crate::runner::{Output, Runner};
use crate::schedule;
use crate::step::PlannedStep;
use crate::summary::Summary;

/// Steps of a project, each after those that it needs.
pub struct Pipeline<'a> {
    project: &'a Project,
    steps: Vec<PlannedStep<'a>>,
}

impl<'a> Pipeline<'a> {
    /// The named steps with all that they need, or every step if there is no name. A mistake in
    /// the policy of any of them is an error here, before the first one runs.
    pub fn new(project: &'a Project, names: &[&str]) -> Result<Self, Error> {
        let plan = |step| {
            let selection = project.step_selection(step)?;
            selection.preview()?;
            Ok(PlannedStep { step, selection })
        };
        let steps = project.config().steps(names)?.into_iter().map(plan);
        Ok(Self { project, steps: steps.collect::<Result<_, Error>>()? })
    }

    /// The steps, in order.
    pub fn steps(&self) -> &[PlannedStep<'a>] {
        &self.steps
    }

    /// The document of `sbx steps --list --json`.
    pub fn to_json(&self) -> Value {
        let entries = self.steps.iter().map(|planned| {
            let mut entry = planned.to_json();
            entry["reason"] = planned.skip_reason().or(planned.refusal()).into();
            entry["run"] = match planned.step.action() {
                Action::Run(script) => script.as_str().into(),
                _ => Value::Null,
            };
            entry
        });
        json!({"version": 1, "steps": entries.collect::<Value>()})
    }

    /// Runs up to `jobs` steps at once. `signal` is polled throughout: once it gives a signal's
    /// number, which it must go on giving, running steps are terminated and no other starts.
    pub fn run(
        &self,
        jobs: NonZeroUsize,
        output: Output<'_>,
        signal: &(dyn Fn() -> Option<i32> + Sync),
    ) -> Summary<'_> {
        // A layer of changes can be in use by one sandbox at a time.
        let has_layer =
            self.project.is_workspace() || self.steps.iter().any(|step| step.selection.cow());
        let jobs = if has_layer { 1 } else { jobs.get() };
        let is_interrupted = || signal().is_some();
        let runner = Runner::new(self.project, output, &is_interrupted);
        let results = schedule::run(&self.steps, jobs, &is_interrupted, |step| runner.run(step));
        Summary { steps: self.steps.iter().zip(results).collect(), signal: signal() }
    }
}
