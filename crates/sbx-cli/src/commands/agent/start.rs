//! `sbx start` and `sbx stop`.

use std::time::Duration;

use sbx_config::parse_duration;
use sbx_exec::Error;
use sbx_project::instances::{Entry, Name};

use super::background::{self, Waiting};
use crate::observer;
use crate::options::SandboxOptions;

#[derive(clap::Args)]
pub(crate) struct Start {
    /// What to call the instance
    name: Name,
    /// End the instance when no command has run for this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    idle_timeout: Option<Duration>,
    #[command(flatten)]
    options: Box<SandboxOptions>,
}

#[derive(clap::Args)]
pub(crate) struct Stop {
    /// The instance
    name: Name,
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
        entry.serve(context, &options, self.idle_timeout, || waiting.release()).map(|()| 0)
    }
}

impl Stop {
    pub(super) fn execute(self) -> Result<i32, Error> {
        Entry::new(&observer::context()?, self.name).stop().map(|()| 0)
    }
}
