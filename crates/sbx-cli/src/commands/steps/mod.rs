//! `sbx steps`.

mod interrupt;
mod relay;
mod table;

use std::io::{self, Read};
use std::num::NonZeroUsize;

use sbx_exec::{Error, ErrorKind};
use sbx_steps::{Output, Stream};

use crate::options::SandboxOptions;
use crate::output;

#[derive(clap::Subcommand)]
#[command(defer = true)]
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
        if project.config().steps(&[])?.is_empty() && !self.list {
            return Err(Error::new(
                ErrorKind::Invalid,
                "there are no steps",
                "add a [step.NAME] table to sbx.toml, or name a file such as .visor.yaml with --config",
            ));
        }
        let names: Vec<_> = self.names.iter().map(String::as_str).collect();
        let pipeline = sbx_steps::Pipeline::new(&project, &names)?;
        if self.list {
            let text = match self.json {
                true => format!("{:#}\n", pipeline.to_json()),
                false => table::listing(&pipeline),
            };
            return output::print(text).map(|()| 0);
        }

        let widths = pipeline.steps().iter().map(|planned| planned.step().name().chars().count());
        let width = widths.max().unwrap_or(0);
        let relay = |name: &str, stream, from: &mut dyn Read| {
            let prefix = format!("{name:<width$} | ");
            match stream {
                Stream::Stdout => relay::lines(from, &prefix, io::stdout()),
                Stream::Stderr => relay::lines(from, &prefix, io::stderr()),
            }
        };
        let streams = if self.json { Output::Capture } else { Output::Relay(&relay) };
        let interrupt = interrupt::Interrupt::catch()?;
        let summary = pipeline.run(self.jobs, streams, &|| interrupt.signal());
        if self.json {
            output::print(format!("{}\n", summary.to_json()))?;
        } else {
            output::say(&table::results(&summary));
        }
        Ok(summary.exit_code())
    }
}
