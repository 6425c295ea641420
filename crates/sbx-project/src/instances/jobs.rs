//! An instance's detached commands, and their logs.
//!
//! ```text
//! jobs/ID/lock       held by the process that keeps the log
//!         job.json
//!         signals    a pipe that takes the number of each signal to send, as one byte
//!         log, log.old
//! ```

use std::fs::{self, File};
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use nix::libc::{O_NONBLOCK, SIGKILL};
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use sbx_exec::{Child, Command, Error, ErrorKind, Killer, Stdio};
use serde::{Deserialize, Serialize};

use super::files::{cannot, is_held, load, locked, names_in, save};
use super::log::{self, Follower};
use super::registry::Entry;

/// How many ended commands are remembered.
const MOST_ENDED: usize = 32;
const RECORD: &str = "job.json";
const SIGNALS: &str = "signals";

#[derive(Serialize, Deserialize)]
struct Record {
    command: Vec<String>,
    exit_code: Option<i32>,
}

/// A detached command, in the process that supervises it.
pub struct Job {
    /// Its number in the instance.
    pub id: u64,
    dir: PathBuf,
    command: Vec<String>,
    child: Child,
    output: PipeReader,
    signals: File,
    _lock: File,
}

/// A detached command, as others see it.
#[derive(Serialize)]
pub struct JobStatus {
    /// Its number in the instance.
    pub id: u64,
    /// Its words.
    pub command: Vec<String>,
    /// Whether it has yet to end.
    pub running: bool,
    /// Its status, if that was recorded.
    pub exit_code: Option<i32>,
    #[serde(skip)]
    dir: PathBuf,
}

/// The instance's detached commands, oldest first.
pub fn jobs(entry: &Entry) -> Result<Vec<JobStatus>, Error> {
    let mut ids: Vec<u64> = names_in(&entry.path("jobs"))?;
    ids.sort_unstable();
    let mut listed = Vec::new();
    for id in ids {
        let dir = entry.path("jobs").join(id.to_string());
        let is_supervised = is_held(&dir.join("lock"))?;
        if let Some(Record { command, exit_code }) = load(&dir.join(RECORD))? {
            listed.push(JobStatus {
                id,
                command,
                running: is_supervised && exit_code.is_none(),
                exit_code,
                dir,
            });
        }
    }
    Ok(listed)
}

impl JobStatus {
    /// The end of what it wrote to standard output and standard error.
    pub fn log(&self) -> Vec<u8> {
        self.follow().take_new()
    }

    /// Reads that as it grows.
    pub fn follow(&self) -> Follower {
        Follower::new(self.dir.clone())
    }

    /// Sends it a signal. `SIGKILL` goes to all that it has started, and is waited for.
    pub fn kill(&self, signal: Signal) -> Result<(), Error> {
        let mut options = File::options();
        let pipe = options.write(true).custom_flags(O_NONBLOCK).open(self.dir.join(SIGNALS));
        if !self.running || pipe.and_then(|mut pipe| pipe.write_all(&[signal as u8])).is_err() {
            let message = format!("the command {} has ended, or an older sbx started it", self.id);
            return Err(Error::new(ErrorKind::Invalid, message, "see `sbx ps`"));
        }
        if signal == Signal::SIGKILL {
            let _ = File::open(self.dir.join("lock")).and_then(|lock| lock.lock_shared());
        }
        Ok(())
    }
}

impl Job {
    /// Starts `command`, which is one of the instance's, and records it as `words`.
    pub fn start(entry: &Entry, mut command: Command, words: Vec<String>) -> Result<Self, Error> {
        let jobs = entry.path("jobs");
        let (output, writer) = io::pipe().map_err(cannot("log to", &jobs))?;
        let writer = Stdio::from(File::from(OwnedFd::from(writer)));
        let child = command.stdin(Stdio::null()).stdout(writer.clone()).stderr(writer).spawn();
        let child = child.or_else(|error| entry.require_alive().and(Err(error)))?;

        let _registry = entry.lock_registry()?;
        let id = names_in::<u64>(&jobs)?.into_iter().max().unwrap_or(0) + 1;
        for old in self::jobs(entry)?.iter().rev().filter(|job| !job.running).skip(MOST_ENDED) {
            let _ = fs::remove_dir_all(&old.dir);
        }
        let dir = jobs.join(id.to_string());
        // Not its parents: the instance may just have gone.
        let _ = fs::create_dir(&jobs);
        fs::create_dir(&dir).map_err(cannot("make", &dir))?;
        let lock = locked(&dir.join("lock"))?;
        let pipe = dir.join(SIGNALS);
        let made = mkfifo(&pipe, Mode::S_IRUSR | Mode::S_IWUSR).map_err(io::Error::from);
        let signals = made.and_then(|()| File::options().read(true).write(true).open(&pipe));
        let signals = signals.map_err(cannot("make", &pipe))?;
        save(&dir.join(RECORD), &Record { command: words.clone(), exit_code: None })?;
        Ok(Self { id, dir, command: words, child, output, signals, _lock: lock })
    }

    /// Logs the output to its end, which may come after the exit, and gives the exit status.
    pub fn wait(mut self) -> Result<i32, Error> {
        let (finished, is_finished) = std::sync::mpsc::channel::<()>();
        let killer = self.child.killer();
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new;
            let logging = thread().spawn_scoped(scope, || {
                // A full disk must not stop the command.
                if log::keep_end(&mut self.output, &self.dir).is_err() {
                    let _ = io::copy(&mut self.output, &mut io::sink());
                }
                drop(finished);
            });
            let forward = || forward_signals(&self.signals, &killer);
            let started = logging.and_then(|_| thread().spawn_scoped(scope, forward));
            started.inspect_err(|_| killer.kill()).map_err(cannot("keep a log in", &self.dir))?;
            let outcome = self.child.wait();
            let _ = (&self.signals).write_all(&[0]);
            let code = outcome?.exit_code();
            // So that the log is whole once the command is listed as ended, unless it left a writer.
            let _ = is_finished.recv_timeout(std::time::Duration::from_secs(1));
            let record = Record { command: self.command, exit_code: Some(code) };
            save(&self.dir.join(RECORD), &record).map(|()| code)
        })
    }
}

/// Sends the command each signal that arrives at `requests`, until that is 0.
fn forward_signals(requests: &File, killer: &Killer) {
    for number in
        io::BufReader::new(requests).bytes().map_while(Result::ok).take_while(|it| *it != 0)
    {
        match i32::from(number) {
            SIGKILL => killer.kill(),
            number => killer.signal(number),
        }
    }
}
