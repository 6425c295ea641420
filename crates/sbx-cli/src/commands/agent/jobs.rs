//! An instance's detached commands, and their logs.
//!
//! ```text
//! jobs/ID/lock       held by the process that keeps the log
//!         job.json
//!         log, log.old
//! ```

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use sbx_exec::Error;
use serde::{Deserialize, Serialize};

use super::registry::{Entry, cannot, is_held, load, locked, names_in, save};

/// A log is two files of at most this size.
const HALF_LOG: usize = 512 << 10;
/// How many ended commands are remembered.
const MOST_ENDED: usize = 32;
const RECORD: &str = "job.json";

#[derive(Serialize, Deserialize)]
struct Record {
    command: Vec<String>,
    exit_code: Option<i32>,
}

/// A detached command, in the process that attends to it.
pub(super) struct Job {
    pub(super) id: u64,
    dir: PathBuf,
    command: Vec<String>,
    _lock: File,
}

/// A detached command, as others see it.
#[derive(Serialize)]
pub(super) struct Listed {
    pub(super) id: u64,
    pub(super) command: Vec<String>,
    pub(super) running: bool,
    pub(super) exit_code: Option<i32>,
    #[serde(skip)]
    dir: PathBuf,
}

/// The instance's detached commands, oldest first.
pub(super) fn list(entry: &Entry) -> Result<Vec<Listed>, Error> {
    let mut ids: Vec<u64> = names_in(&entry.path("jobs"))?;
    ids.sort_unstable();
    let mut listed = Vec::new();
    for id in ids {
        let dir = entry.path("jobs").join(id.to_string());
        let is_attended = is_held(&dir.join("lock"))?;
        if let Some(Record { command, exit_code }) = load(&dir.join(RECORD))? {
            listed.push(Listed {
                id,
                command,
                running: is_attended && exit_code.is_none(),
                exit_code,
                dir,
            });
        }
    }
    Ok(listed)
}

impl Listed {
    /// The end of what it wrote to standard output and standard error.
    pub(super) fn log(&self) -> Vec<u8> {
        let read = |name| fs::read(self.dir.join(name)).unwrap_or_default();
        [read("log.old"), read("log")].concat()
    }
}

impl Job {
    pub(super) fn add(entry: &Entry, command: Vec<String>) -> Result<Self, Error> {
        let _turn = entry.take_turn()?;
        let jobs = entry.path("jobs");
        let id = names_in::<u64>(&jobs)?.into_iter().max().unwrap_or(0) + 1;
        for old in list(entry)?.iter().rev().filter(|job| !job.running).skip(MOST_ENDED) {
            let _ = fs::remove_dir_all(&old.dir);
        }
        let dir = jobs.join(id.to_string());
        // Not its parents: the instance may just have gone.
        let _ = fs::create_dir(&jobs);
        fs::create_dir(&dir).map_err(cannot("make", &dir))?;
        let job = Self { id, _lock: locked(&dir.join("lock"))?, dir, command };
        job.record(None).map(|()| job)
    }

    fn record(&self, exit_code: Option<i32>) -> Result<(), Error> {
        save(&self.dir.join(RECORD), &Record { command: self.command.clone(), exit_code })
    }

    /// Logs `output` to its end, which may come after the exit that `wait` gives.
    pub(super) fn attend(
        &self,
        mut output: impl Read + Send,
        wait: impl FnOnce() -> Result<i32, Error>,
    ) -> Result<i32, Error> {
        let (finished, is_finished) = std::sync::mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                // A full disk must not stop the command.
                if keep_end(&mut output, &self.dir).is_err() {
                    let _ = io::copy(&mut output, &mut io::sink());
                }
                drop(finished);
            });
            let code = wait()?;
            // So that the log is whole once the command is listed as ended, unless it left a writer.
            let _ = is_finished.recv_timeout(std::time::Duration::from_secs(1));
            self.record(Some(code)).map(|()| code)
        })
    }
}

fn keep_end(output: &mut impl Read, dir: &Path) -> io::Result<()> {
    let path = dir.join("log");
    let (mut log, mut size) = (File::create(&path)?, 0);
    let mut buffer = vec![0; 16 << 10];
    loop {
        let read = output.read(&mut buffer)?;
        if read == 0 {
            return Ok(());
        }
        size += read;
        if size > HALF_LOG {
            fs::rename(&path, dir.join("log.old"))?;
            (log, size) = (File::create(&path)?, read);
        }
        log.write_all(&buffer[..read])?;
    }
}
