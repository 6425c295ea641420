//! `sbx exec`. It reads no configuration: the instance has the policy.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use sbx_exec::{Command, Error, Outcome, Stdio};
use sbx_policy::units::parse_duration;

use super::background::{self, Waiting};
use super::jobs::Job;
use super::registry::{Entry, Name, cannot};
use crate::commands::command_line::CommandLine;
use crate::commands::run::Reporting;
use crate::context::Context;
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
    pub(crate) fn without_flags(words: &[OsString]) -> Option<Self> {
        let (name, rest) = words.split_first()?;
        Some(Self {
            name: name.to_str().filter(|name| !name.starts_with('-'))?.parse().ok()?,
            line: CommandLine::without_flags(rest)?,
            env: Vec::new(),
            timeout: None,
            detach: false,
            reporting: Reporting::default(),
        })
    }

    pub(super) fn execute(self) -> Result<i32, Error> {
        if self.detach {
            return background::hand_over(&self.name);
        }
        self.reporting.deliver(|| {
            let context = Context::current()?;
            let entry = Entry::new(&context, self.name.clone());
            let outcome = self.reporting.run(&mut self.command(&context, &entry)?);
            let outcome = outcome.or_else(|error| entry.require_alive().and(Err(error)))?;
            if self.reporting.is_wanted() {
                return with_changes(&context, &entry, outcome);
            }
            Ok(outcome)
        })
    }

    /// Starts a detached command, and keeps its log until it ends.
    pub(super) fn attend(self, waiting: Waiting) -> Result<i32, Error> {
        let start = || {
            let context = Context::current()?;
            let entry = Entry::new(&context, self.name.clone());
            let mut command = self.command(&context, &entry)?;
            let (log, writer) = std::io::pipe().map_err(cannot("log to", &entry.path("jobs")))?;
            let writer = Stdio::from(File::from(OwnedFd::from(writer)));
            let child = command.stdin(Stdio::null()).stdout(writer.clone()).stderr(writer).spawn();
            let child = child.or_else(|error| entry.require_alive().and(Err(error)))?;
            let words = self.line.words();
            let job = Job::add(&entry, words.map(|word| word.to_string_lossy().into()).collect())?;
            Ok((child, log, job))
        };
        let (mut child, log, job) = match start() {
            Ok(started) => started,
            Err(error) => return self.reporting.deliver(|| Err(error)),
        };
        output::print(match self.reporting.json {
            true => format!("{}\n", serde_json::json!({"version": 1, "id": job.id})),
            false => format!("{}\n", job.id),
        })?;
        waiting.release()?;
        job.attend(log, || child.wait().map(|outcome| outcome.exit_code()))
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
        if let Some(timeout) = self.timeout {
            command.timeout(timeout);
        }
        Ok(command)
    }
}

#[cfg(target_os = "linux")]
fn with_changes(context: &Context, entry: &Entry, outcome: Outcome) -> Result<Outcome, Error> {
    let Some(project) = entry.held_project() else { return Ok(outcome) };
    Ok(crate::storage::held::listed(outcome, &super::review::of(context, &project)?))
}

#[cfg(not(target_os = "linux"))]
fn with_changes(_: &Context, _: &Entry, outcome: Outcome) -> Result<Outcome, Error> {
    Ok(outcome)
}
