//! `sbx start` and `sbx stop`.

use std::time::{Duration, SystemTime};

use sbx_exec::Error;
use sbx_policy::units::parse_duration;

use super::background::{self, Waiting};
use super::registry::{Entry, Name, Record};
use crate::assemble::{self, Purpose};
use crate::context::Context;
use crate::options::SandboxOptions;
use crate::output;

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
    pub(super) fn own(self, waiting: Waiting) -> Result<i32, Error> {
        let context = Context::current()?;
        let entry = Entry::new(&context, self.name);
        // First, because a plan hides only the state folders that exist.
        let (claim, listener) = entry.claim(&context)?;
        let assembled = assemble::from_options(&context, &self.options, Purpose::Run)?;
        let instance = assembled.sandbox.start()?;
        if let Some(plan) = instance.plan() {
            let record = Record {
                pid: std::process::id(),
                engine: plan.engine().to_string(),
                project: plan.project().to_string_lossy().into_owned(),
                cow: plan.policy().cow_layer().is_some(),
                started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            };
            claim.publish(&record, plan.project())?;
        }
        waiting.release()?;
        instance.serve(listener, self.idle_timeout).map(|()| 0)
    }
}

impl Stop {
    pub(super) fn execute(self) -> Result<i32, Error> {
        let entry = Entry::new(&Context::current()?, self.name);
        if !entry.exists() {
            return Err(entry.not_running());
        }
        if entry.is_alive()? {
            entry.stop()?;
        } else {
            output::say(&format!("the instance {} had already ended", entry.name));
        }
        Ok(0)
    }
}
