//! `sbx start` and `sbx stop`.

use std::time::Duration;

use sbx_config::parse_duration;
use sbx_exec::Error;
use sbx_project::instances::{Entry, Name};
use serde_json::json;

use super::background::{self, Waiting};
use super::listing::Described;
use crate::options::SandboxOptions;
use crate::{observer, output};

#[derive(clap::Args)]
pub(crate) struct Start {
    /// What to call the instance
    name: Name,
    /// End the instance when no command has run for this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    idle_timeout: Option<Duration>,
    /// Print the instance as JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    options: Box<SandboxOptions>,
}

#[derive(clap::Args)]
pub(crate) struct Stop {
    /// The instance
    name: Name,
    /// Print its name and warnings as JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Start {
    pub(super) fn execute(self) -> Result<i32, Error> {
        background::hand_over(&self.name)
    }

    /// Starts the instance, and serves it until it ends.
    pub(super) fn serve(self, waiting: Waiting) -> Result<i32, Error> {
        let context = observer::context()?;
        let options = self.options.parse()?;
        let entry = Entry::new(&context, self.name);
        let on_ready = || {
            if let Some(record) = entry.record()?.filter(|_| self.json) {
                output::document(json!(Described::new(
                    &entry.name,
                    &record,
                    &[],
                    &output::said()
                )))?;
            }
            waiting.release()
        };
        entry.serve(context, &options, self.idle_timeout, on_ready).map(|()| 0)
    }
}

impl Stop {
    pub(super) fn execute(self) -> Result<i32, Error> {
        let entry = Entry::new(&observer::context()?, self.name);
        entry.stop()?;
        if self.json {
            output::document(json!({"name": entry.name.as_str(), "warnings": output::said()}))?;
        }
        Ok(0)
    }
}
