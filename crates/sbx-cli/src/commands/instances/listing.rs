//! `sbx ps`.

use std::time::{Duration, UNIX_EPOCH};

use sbx_escape::printable;
use sbx_exec::Error;
use sbx_project::instances::{self, JobStatus, Name, Record};
use serde::Serialize;
use serde_json::json;

use crate::{observer, output};

#[derive(clap::Args)]
pub(crate) struct Ps {
    /// Print the list as JSON
    #[arg(long)]
    pub(super) json: bool,
}

/// An instance in `sbx ps --json`. The stored record is another format, free to change alone.
#[derive(Serialize)]
pub(super) struct Described<'a> {
    name: &'a str,
    engine: &'a str,
    pid: u32,
    project: &'a str,
    cow: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<&'a str>,
    started: Option<String>,
    detached: &'a [JobStatus],
    warnings: &'a [String],
}

impl<'a> Described<'a> {
    pub(super) fn new(
        name: &'a Name,
        record: &'a Record,
        detached: &'a [JobStatus],
        warnings: &'a [String],
    ) -> Self {
        Self {
            name: name.as_str(),
            engine: &record.engine,
            pid: record.pid,
            project: &record.project,
            cow: record.cow,
            changes: record.changes.as_deref(),
            started: UNIX_EPOCH
                .checked_add(Duration::from_secs(record.started))
                .and_then(output::time),
            detached,
            warnings,
        }
    }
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
            let described = instances
                .iter()
                .map(|(jobs, name, record, warnings)| Described::new(name, record, jobs, warnings));
            let document = json!({"version": 1, "instances": described.collect::<Vec<_>>()});
            return output::print(format!("{document}\n")).map(|()| 0);
        }
        if instances.is_empty() {
            output::say("there are no instances");
            return Ok(0);
        }
        let mut rows = vec![["NAME", "ENGINE", "PID", "PROJECT"].map(String::from)];
        rows.extend(instances.iter().map(|(_, name, record, _)| {
            let project = printable(&record.project)
                + &match &record.changes {
                    Some(name) => format!(" (--changes {name})"),
                    None => if record.cow { " (--cow)" } else { "" }.into(),
                };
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

pub(super) fn summary(job: &JobStatus) -> String {
    let state = match job.exit_code {
        Some(code) => format!("exit {code}"),
        None => if job.running { "running" } else { "ended" }.into(),
    };
    format!("[{}] {state}: {:.100}", job.id, printable(&job.command.join(" ")))
}
