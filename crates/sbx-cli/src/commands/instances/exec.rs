//! `sbx exec`. It reads no configuration: the instance has the policy.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use sbx_config::parse_duration;
use sbx_exec::{Command, Error};
use sbx_project::Context;
use sbx_project::instances::{Entry, Job, Name};

use super::background::{self, Waiting};
use crate::commands::command_line::CommandLine;
use crate::commands::run::Reporting;
use crate::observer;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Exec {
    /// The instance
    name: Name,
    #[command(flatten)]
    line: CommandLine,
    /// Set a variable for this command, or pass the caller's
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Start in this folder inside, which may be relative to the usual one
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// End this command after this long, in place of the instance's --timeout
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Print the command's number once it has started, and keep its output for `sbx logs`
    #[arg(short, long, conflicts_with = "report")]
    detach: bool,
    #[command(flatten)]
    reporting: Reporting,
}

impl Exec {
    pub(super) fn execute(self) -> Result<i32, Error> {
        if self.detach {
            return background::hand_over(&self.name);
        }
        self.reporting.deliver(|| {
            let context = observer::context()?;
            let entry = Entry::new(&context, self.name.clone());
            let outcome = self.reporting.run(&mut self.command(&context, &entry)?);
            let outcome = outcome.or_else(|error| entry.require_alive().and(Err(error)))?;
            #[cfg(target_os = "linux")]
            if !self.reporting.json
                && !outcome.changes().is_empty()
                && let Ok(Some(record)) = entry.record()
            {
                crate::offer::to_apply(record.project.as_ref(), &outcome);
            }
            if !outcome.denials().is_empty()
                && let Ok(Some(record)) = entry.record()
            {
                sbx_project::denied::record(&context, record.project.as_ref(), outcome.denials());
            }
            if self.reporting.is_wanted() {
                return entry.with_changes(&context, outcome);
            }
            Ok(outcome)
        })
    }

    /// Starts a detached command, and keeps its log until it ends.
    pub(super) fn supervise(self, waiting: Waiting) -> Result<i32, Error> {
        let start = || {
            let context = observer::context()?;
            let entry = Entry::new(&context, self.name.clone());
            let words = self.line.words().map(|word| word.to_string_lossy().into());
            Job::start(&entry, self.command(&context, &entry)?, words.collect())
        };
        let job = match start() {
            Ok(job) => job,
            Err(error) => return self.reporting.deliver(|| Err(error)),
        };
        output::print(match self.reporting.json {
            true => format!("{}\n", serde_json::json!({"version": 1, "id": job.id})),
            false => format!("{}\n", job.id),
        })?;
        waiting.release()?;
        job.wait()
    }

    fn command(&self, context: &Context, entry: &Entry) -> Result<Command, Error> {
        let instance = entry.connect()?;
        let mut command =
            self.line.make(|program| instance.command(program), |script| instance.script(script));
        for flag in &self.env {
            let mut parts = flag.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            let name = parts.next().unwrap_or_default();
            let inherited = || context.env.iter().find(|(known, _)| *known == name);
            if let Some(value) = parts.next().or_else(|| Some(inherited()?.1)) {
                command.env(name, value);
            }
        }
        if let Some(dir) = &self.cwd {
            command.current_dir(dir);
        }
        if let Some(timeout) = self.timeout {
            command.timeout(timeout);
        }
        Ok(command)
    }
}
