//! A process and all that it starts.

use std::process::{self, Child};
use std::time::{Duration, Instant};

use sbx_launch::windows::{self as sys, Job, Limits, SpawnError};
use sbx_policy::{Error, ErrorKind};

use super::programs;
use crate::{Status, Usage, os_error};

/// How soon a request to stop is noticed. The end of the process is noticed at once.
const TICK: Duration = Duration::from_millis(20);
/// How long the kernel may take to end the processes, which hold their files until then.
const TEARDOWN: Duration = Duration::from_secs(5);
/// `STATUS_CONTROL_C_EXIT`.
const INTERRUPTED: i32 = 0xC000_013A_u32.cast_signed();

pub(super) const SIGINT: i32 = 2;
pub(super) const SIGKILL: i32 = 9;
pub(super) const SIGTERM: i32 = 15;

pub(super) struct Tree {
    child: Child,
    job: Option<Job>,
}

impl Tree {
    /// Starts `process` in a job with `limits`.
    pub(super) fn in_job(mut process: process::Command, limits: Limits) -> Result<Self, Error> {
        Self::try_job(&mut process, limits).map_err(|error| match error {
            SpawnError::Program(cause) => programs::cannot_start(process.get_program(), &cause),
            SpawnError::Job(cause) => Error::new(
                ErrorKind::EngineUnavailable,
                format!("a job object cannot be set up: {cause}"),
                "leave out the limits, or use --engine clean-env",
            ),
        })
    }

    /// Starts `process` in a job if that can be had, and else alone.
    pub(super) fn best_effort(mut process: process::Command) -> Result<Self, Error> {
        let started = match Self::try_job(&mut process, Limits::default()) {
            Ok(tree) => Ok(tree),
            Err(SpawnError::Program(cause)) => Err(cause),
            Err(SpawnError::Job(_)) => process.spawn().map(|child| Self { child, job: None }),
        };
        started.map_err(|cause| programs::cannot_start(process.get_program(), &cause))
    }

    fn try_job(process: &mut process::Command, limits: Limits) -> Result<Self, SpawnError> {
        let job = Job::new(limits).map_err(SpawnError::Job)?;
        Ok(Self { child: job.spawn(process)?, job: Some(job) })
    }

    pub(super) fn has_job(&self) -> bool {
        self.job.is_some()
    }

    /// Waits until the first process ends or `stop` gives a reason, and ends whatever is left.
    pub(super) fn wait(
        &mut self,
        mut stop: impl FnMut() -> Option<Status>,
    ) -> Result<Status, Error> {
        let status = loop {
            sys::wait_at_most(&self.child, TICK);
            let exit =
                self.child.try_wait().map_err(|cause| os_error("wait for the command", cause))?;
            match exit.and_then(|exit| exit.code()) {
                Some(0) => break Status::Exited(0),
                Some(INTERRUPTED) => break Status::Signaled(SIGINT),
                Some(_) if self.job.as_ref().is_some_and(Job::reached_memory_limit) => {
                    break Status::OutOfMemory;
                }
                Some(code) => break Status::Exited(code),
                None => {}
            }
            if let Some(status) = stop() {
                break status;
            }
        };
        self.end();
        Ok(status)
    }

    fn end(&mut self) {
        let began = Instant::now();
        if let Some(job) = &self.job {
            job.terminate(1);
            while !job.is_empty() && began.elapsed() < TEARDOWN {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        let _ = self.child.kill();
        sys::wait_at_most(&self.child, TEARDOWN);
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        let (cpu_time, peak_memory) = self.job.as_ref()?.usage()?;
        Some(Usage { cpu_time, peak_memory })
    }
}
