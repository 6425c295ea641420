//! Commands that run in the background, and what they have printed since it was last read.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sbx_exec::{Child, Error, ErrorKind, Stdio};
use serde_json::json;

use super::reply::Reply;
use super::runner::{Runner, until};
use crate::lock::lock;

const MOST_KEPT: usize = 32;
/// How long the last output may take after the exit. What a job left running may never close it.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

pub(super) struct Jobs {
    by_id: Mutex<BTreeMap<u64, Arc<Job>>>,
    most_output: usize,
}

struct Job {
    child: Mutex<Child>,
    unread: Arc<Mutex<Unread>>,
}

/// The end of both streams, in the order of arrival.
struct Unread {
    bytes: VecDeque<u8>,
    most: usize,
    is_cut: bool,
}

struct Collector(Arc<Mutex<Unread>>);

impl Collector {
    /// Gives the stream that leads here.
    fn start(mut self) -> io::Result<Stdio> {
        let (mut reader, writer) = io::pipe()?;
        std::thread::Builder::new().spawn(move || drop(io::copy(&mut reader, &mut self)))?;
        Ok(File::from(OwnedFd::from(writer)).into())
    }
}

impl Write for Collector {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut unread = lock(&self.0);
        unread.bytes.extend(bytes);
        let excess = unread.bytes.len().saturating_sub(unread.most);
        unread.bytes.drain(..excess);
        unread.is_cut |= excess > 0;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Jobs {
    pub(super) fn new(most_output: Option<u64>) -> Self {
        let most_output = most_output.and_then(|most| most.try_into().ok()).unwrap_or(1 << 20);
        Self { by_id: Mutex::default(), most_output }
    }

    pub(super) fn start(&self, runner: &Runner, script: &str) -> Result<Reply, Error> {
        let mut jobs = lock(&self.by_id);
        let id = jobs.last_key_value().map_or(1, |(last, _)| last + 1);
        if jobs.len() >= MOST_KEPT {
            let has_ended = |job: &Job| !matches!(lock(&job.child).try_wait(), Ok(None));
            let Some((&oldest, _)) = jobs.iter().find(|(_, job)| has_ended(job)) else {
                let message = format!("{MOST_KEPT} jobs are running");
                return Err(Error::new(ErrorKind::Invalid, message, "end one with kill_job"));
            };
            jobs.remove(&oldest);
        }
        let unread = Unread { bytes: VecDeque::new(), most: self.most_output, is_cut: false };
        let unread = Arc::new(Mutex::new(unread));
        let output = Collector(Arc::clone(&unread)).start().map_err(|cause| {
            let message = format!("cannot collect the job's output: {cause}");
            Error::new(ErrorKind::Setup, message, "end a job with kill_job")
        })?;
        // What it starts with & is part of the job.
        let child = runner
            .script(format!("trap wait EXIT; {script}"))
            .stdout(output.clone())
            .stderr(output)
            .infer_denials(true)
            .spawn()?;
        jobs.insert(id, Arc::new(Job { child: Mutex::new(child), unread }));
        Ok(Reply::success(json!({"id": id, "status": "running"})))
    }

    /// What the job has printed since the last time, after waiting up to `patience` for its end.
    pub(super) fn read(
        &self,
        runner: &Runner,
        id: u64,
        patience: Duration,
    ) -> Result<Reply, Error> {
        let (job, began) = (self.find(id)?, Instant::now());
        let give_up = || began.elapsed() >= patience || (runner.is_cancelled)();
        let outcome = until(|| lock(&job.child).try_wait().transpose(), give_up).transpose()?;
        let mut reply = match &outcome {
            Some(outcome) => {
                let (ended, is_closed) = (Instant::now(), || Arc::strong_count(&job.unread) == 1);
                until(|| is_closed().then_some(()), || ended.elapsed() > LAST_OUTPUT);
                Reply::of(outcome)
            }
            None => Reply::success(json!({"status": "running"})),
        };
        ["stdout", "stderr"].iter().for_each(|name| drop(reply.take_stream(name)));
        let mut unread = lock(&job.unread);
        let bytes = unread.bytes.make_contiguous();
        // The rest of a character is yet to come.
        let partial =
            str::from_utf8(bytes).err().filter(|it| it.error_len().is_none() && outcome.is_none());
        let length = partial.map_or(bytes.len(), |cut| cut.valid_up_to());
        reply.put_stream("output", &bytes[..length]);
        unread.bytes.drain(..length);
        reply.document["truncated"] = std::mem::take(&mut unread.is_cut).into();
        Ok(reply)
    }

    pub(super) fn kill(&self, runner: &Runner, id: u64) -> Result<Reply, Error> {
        lock(&self.find(id)?.child).terminate();
        Ok(Reply { is_error: false, ..self.read(runner, id, Duration::MAX)? })
    }

    fn find(&self, id: u64) -> Result<Arc<Job>, Error> {
        lock(&self.by_id).get(&id).cloned().ok_or_else(|| {
            let message = format!("there is no job {id}");
            Error::new(
                ErrorKind::Invalid,
                message,
                "use an id from start_job; the last 32 are kept",
            )
        })
    }
}
