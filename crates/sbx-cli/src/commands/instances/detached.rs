//! `sbx logs` and `sbx kill`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use nix::sys::signal::Signal;
use sbx_exec::{Error, ErrorKind};
use sbx_project::instances::{self, Entry, Follower, JobStatus, Name};
use serde_json::json;

use super::listing::summary;
use crate::{observer, output};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub(crate) struct Logs {
    /// The instance
    name: Name,
    /// The number that `sbx exec --detach` printed [default: every command]
    id: Option<u64>,
    /// Go on printing until the commands have ended
    #[arg(short, long, conflicts_with = "json")]
    follow: bool,
    /// Print the commands and their output as JSON
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Kill {
    /// The instance
    name: Name,
    /// The number that `sbx exec --detach` printed
    id: u64,
    /// The signal, by name or number; any but KILL goes to the command's process group
    #[arg(short, long, default_value = "KILL", value_parser = parse_signal)]
    signal: Signal,
    /// Print the command's state as JSON
    #[arg(long)]
    pub(super) json: bool,
}

fn parse_signal(text: &str) -> Result<Signal, &'static str> {
    let name = format!("SIG{}", text.to_ascii_uppercase().trim_start_matches("SIG"));
    let signal = text.parse::<i32>().map_or_else(|_| name.parse(), Signal::try_from);
    signal.map_err(|_| "name a signal, such as TERM or 15")
}

/// The command `id`, or else all.
fn select(entry: &Entry, id: Option<u64>) -> Result<Vec<JobStatus>, Error> {
    entry.require_alive()?;
    let mut jobs = instances::jobs(entry)?;
    jobs.retain(|job| id.is_none_or(|id| job.id == id));
    match id.filter(|_| jobs.is_empty()) {
        None => Ok(jobs),
        Some(id) => {
            let message = format!("the instance {} has no detached command {id}", entry.name);
            Err(Error::new(ErrorKind::Invalid, message, "see `sbx ps`"))
        }
    }
}

impl Logs {
    pub(super) fn execute(self) -> Result<i32, Error> {
        let entry = Entry::new(&observer::context()?, self.name);
        let jobs = select(&entry, self.id)?;
        let warnings = entry.tell_warnings();
        if self.json {
            let described = jobs.iter().map(|job| {
                let mut described = json!(job);
                described["output"] = String::from_utf8_lossy(&job.log()).into();
                described
            });
            let detached: Vec<_> = described.collect();
            output::document(json!({"detached": detached, "warnings": warnings}))?;
        } else if self.follow {
            output::stream(|out| {
                follow(out, jobs, || select(&entry, self.id).unwrap_or_default())
            })?;
        } else {
            for job in &jobs {
                if jobs.len() > 1 {
                    output::say(&summary(job));
                }
                output::print(job.log())?;
            }
        }
        Ok(0)
    }
}

/// `look` gives the commands as they are by then, which are none once the instance has ended.
fn follow(
    out: &mut dyn Write,
    mut jobs: Vec<JobStatus>,
    look: impl Fn() -> Vec<JobStatus>,
) -> io::Result<()> {
    let mut followers: BTreeMap<u64, Follower> = BTreeMap::new();
    let mut latest = None;
    loop {
        jobs.iter().for_each(|job| _ = followers.entry(job.id).or_insert_with(|| job.follow()));
        for (id, follower) in &mut followers {
            let new = follower.take_new();
            if !new.is_empty() && latest.replace(*id) != Some(*id) && jobs.len() > 1 {
                jobs.iter().filter(|job| job.id == *id).for_each(|job| output::say(&summary(job)));
            }
            if std::mem::take(&mut follower.may_have_missed) {
                output::say(
                    "the command writes faster than its log is read, so a part may be missing",
                );
            }
            out.write_all(&new).and_then(|()| out.flush())?;
        }
        if !jobs.iter().any(|job| job.running) {
            return Ok(());
        }
        std::thread::sleep(FOLLOW_INTERVAL);
        jobs = look();
    }
}

impl Kill {
    pub(super) fn execute(self) -> Result<i32, Error> {
        let entry = Entry::new(&observer::context()?, self.name);
        select(&entry, Some(self.id))?[0].kill(self.signal)?;
        if self.json {
            output::document(json!(select(&entry, Some(self.id))?[0]))?;
        }
        Ok(0)
    }
}
