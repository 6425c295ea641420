//! `sbx steps`.

mod containers;
mod interrupt;
mod relay;
mod runner;
mod schedule;
mod summary;

use std::num::NonZeroUsize;

use sbx_config::{Selection, Step};
use sbx_exec::{Error, ErrorKind};

use crate::options::SandboxOptions;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Pipeline {
    /// Run a pipeline's steps, each in its sandbox
    Steps(Steps),
}

#[derive(clap::Args)]
pub(crate) struct Steps {
    /// The steps to run, with all that they need [default: every step]
    #[arg(value_name = "STEP")]
    names: Vec<String>,
    /// Run up to N steps at once
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = parse_jobs)]
    jobs: NonZeroUsize,
    /// Print the steps in order, and run nothing
    #[arg(long)]
    list: bool,
    /// Capture the output, and print the results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: SandboxOptions,
}

fn parse_jobs(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "write a whole number, 1 or more")
}

/// A step with its sandbox.
struct Planned<'a> {
    step: &'a Step,
    selection: Selection<'a>,
}

impl Pipeline {
    pub(crate) fn execute(self) -> Result<i32, Error> {
        let Self::Steps(steps) = self;
        steps.run().inspect_err(|error| {
            if steps.json {
                let _ = output::print(output::steps_error_document(error));
            }
        })
    }
}

impl Steps {
    fn run(&self) -> Result<i32, Error> {
        let project = self.options.open()?;
        let config = project.config();
        if config.steps(&[])?.is_empty() && !self.list {
            return Err(Error::new(
                ErrorKind::Invalid,
                "there are no steps",
                "add a [step.NAME] table to sbx.toml, or name a file such as .visor.yaml with --config",
            ));
        }
        // A mistake in the last step's policy is found before the first step runs.
        let plan = |step| {
            let selection = config.select_step(step, self.options.source.sandbox.as_deref())?;
            selection.preview()?;
            Ok(Planned { step, selection })
        };
        let names: Vec<_> = self.names.iter().map(String::as_str).collect();
        let steps: Vec<_> =
            config.steps(&names)?.into_iter().map(plan).collect::<Result<_, Error>>()?;
        if self.list {
            return output::print(summary::listing(&steps, self.json)).map(|()| 0);
        }

        // A layer of changes can be in use by one sandbox at a time.
        let workspace = self.options.source.workspace.as_deref();
        let has_layer = workspace.is_some() || steps.iter().any(|step| step.selection.cow());
        let jobs = if has_layer { 1 } else { self.jobs.get() };
        let interrupt = interrupt::Interrupt::catch()?;
        // Shared containers end with the runner, before the result is given.
        let endings = {
            let runner = runner::Runner::new(&project, &steps, self.json, &interrupt);
            schedule::run(&steps, jobs, &interrupt, |step| runner.run(step))
        };

        let summary = summary::Summary::new(&steps, &endings, interrupt.signal());
        if self.json {
            output::print(summary.document())?;
        } else {
            output::say(&summary.table());
        }
        Ok(summary.exit_code())
    }
}
