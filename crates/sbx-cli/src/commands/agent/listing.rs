//! `sbx ps` and `sbx logs`.

use std::time::{Duration, UNIX_EPOCH};

use sbx_escape::printable;
use sbx_exec::{Error, ErrorKind};
use sbx_project::instances::{self, Entry, JobStatus, Name};
use serde::Serialize;
use serde_json::json;

use crate::{observer, output};

#[derive(clap::Args)]
pub(crate) struct Ps {
    /// Print the list as JSON
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Logs {
    /// The instance
    name: Name,
    /// The number that `sbx exec --detach` printed [default: every command]
    id: Option<u64>,
    /// Print the commands and their output as JSON
    #[arg(long)]
    pub(super) json: bool,
}

/// An instance in `sbx ps --json`. The stored record is another format, free to change alone.
#[derive(Serialize)]
struct Described<'a> {
    name: &'a str,
    engine: &'a str,
    pid: u32,
    project: &'a str,
    cow: bool,
    started: Option<String>,
    detached: &'a [JobStatus],
    warnings: &'a [String],
}

impl Ps {
    pub(super) fn execute(self) -> Result<i32, Error> {
        let mut instances = Vec::new();
        let context = observer::context()?;
        for entry in instances::living(&context)? {
            if let Some(record) = entry.record()? {
                let warnings = entry.tell_warnings();
                instances.push((instances::jobs(&entry)?, entry.name, record, warnings));
            }
        }
        instances::tell_left_warnings(&context)?;
        if self.json {
            let described = instances.iter().map(|(jobs, name, record, warnings)| Described {
                name: name.as_str(),
                engine: &record.engine,
                pid: record.pid,
                project: &record.project,
                cow: record.cow,
                started: (UNIX_EPOCH.checked_add(Duration::from_secs(record.started)))
                    .and_then(output::time),
                detached: jobs,
                warnings,
            });
            let document = json!({"version": 1, "instances": described.collect::<Vec<_>>()});
            return output::print(format!("{document}\n")).map(|()| 0);
        }
        if instances.is_empty() {
            output::say("there are no instances");
            return Ok(0);
        }
        let mut rows = vec![["NAME", "ENGINE", "PID", "PROJECT"].map(String::from)];
        rows.extend(instances.iter().map(|(_, name, record, _)| {
            let project = printable(&record.project) + if record.cow { " (--cow)" } else { "" };
            [name.to_string(), record.engine.clone(), record.pid.to_string(), project]
        }));
        let mut lines = output::columns(&rows).into_iter();
        let mut text = lines.next().unwrap_or_default();
        for (line, (jobs, ..)) in lines.zip(&instances) {
            text += &line;
            text.extend(jobs.iter().map(|job| format!("  {}\n", summary(job))));
        }
        output::print(text).map(|()| 0)
    }
}

impl Logs {
    pub(super) fn execute(self) -> Result<i32, Error> {
        let entry = Entry::new(&observer::context()?, self.name);
        entry.require_alive()?;
        let mut jobs = instances::jobs(&entry)?;
        if let Some(id) = self.id {
            jobs.retain(|job| job.id == id);
            if jobs.is_empty() {
                let message = format!("the instance {} has no detached command {id}", entry.name);
                return Err(Error::new(ErrorKind::Invalid, message, "see `sbx ps`"));
            }
        }
        let warnings = entry.tell_warnings();
        if self.json {
            let described = jobs.iter().map(|job| {
                let mut described = json!(job);
                described["output"] = String::from_utf8_lossy(&job.log()).into();
                described
            });
            let detached: Vec<_> = described.collect();
            let document = json!({"version": 1, "detached": detached, "warnings": warnings});
            return output::print(format!("{document}\n")).map(|()| 0);
        }
        for job in &jobs {
            if jobs.len() > 1 {
                output::say(&summary(job));
            }
            output::print(job.log())?;
        }
        Ok(0)
    }
}

fn summary(job: &JobStatus) -> String {
    let state = match job.exit_code {
        Some(code) => format!("exit {code}"),
        None => if job.running { "running" } else { "ended" }.into(),
    };
    format!("[{}] {state}: {:.100}", job.id, printable(&job.command.join(" ")))
}
