//! A command that is running in the background.

use std::io::{PipeReader, PipeWriter};
use std::sync::Arc;
use std::thread::JoinHandle;

use sbx_policy::Error;

use crate::platform::{Control, Running};
use crate::stdio::Pipes;
use crate::{Outcome, os_error};

/// A running command. Dropping this does not end it; the end of the owner's process does.
#[derive(Debug)]
#[non_exhaustive]
pub struct Child {
    /// Its standard input, if that is piped.
    pub stdin: Option<PipeWriter>,
    /// Its standard output, if that is piped.
    pub stdout: Option<PipeReader>,
    /// Its standard error, if that is piped.
    pub stderr: Option<PipeReader>,
    control: Arc<Control>,
    supervisor: Option<JoinHandle<Result<Outcome, Error>>>,
    result: Result<Outcome, Error>,
}

/// Ends or signals a [`Child`]. Once that has ended, it does nothing.
#[derive(Debug, Clone)]
pub struct Killer(Arc<Control>);

impl Killer {
    /// As [`Child::kill`].
    pub fn kill(&self) {
        self.0.kill();
    }

    /// Sends the signal with this number to the command's process group.
    #[cfg(unix)]
    pub fn signal(&self, number: i32) {
        self.0.signal(number);
    }
}

impl Child {
    pub(crate) fn supervise(mut running: Running) -> Result<Self, Error> {
        let Pipes { stdin, stdout, stderr } = running.take_pipes();
        let control = Arc::new(running.control()?);
        let supervisor =
            std::thread::Builder::new().name("sbx".into()).spawn(move || running.wait());
        let supervisor = Some(supervisor.map_err(|cause| os_error("start a thread", cause))?);
        let result =
            Err(os_error("supervise the command", std::io::Error::other("its thread panicked")));
        Ok(Self { stdin, stdout, stderr, control, supervisor, result })
    }

    /// Kills the command and every process that it started.
    pub fn kill(&self) {
        self.control.kill();
    }

    /// Sends the command SIGTERM, and kills its tree if it has not ended two seconds later.
    pub fn terminate(&self) {
        self.control.terminate();
    }

    /// A way to end it from another thread, while this one waits.
    pub fn killer(&self) -> Killer {
        Killer(self.control.clone())
    }

    /// Closes its standard input, and waits for it to end.
    pub fn wait(&mut self) -> Result<Outcome, Error> {
        self.stdin = None;
        if let Some(Ok(result)) = self.supervisor.take().map(JoinHandle::join) {
            self.result = result;
        }
        self.result.clone()
    }

    /// Its outcome, if it has ended.
    pub fn try_wait(&mut self) -> Result<Option<Outcome>, Error> {
        if self.supervisor.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait().map(Some)
        } else {
            Ok(None)
        }
    }
}
