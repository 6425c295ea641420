//! Giving up on a start that waits for a mount whose server does not answer.
//!
//! No signal but a fatal one ends such a wait, so the work is left behind in a thread.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use sbx_policy::{Error, ErrorKind};

use crate::context::Context;
use crate::os_error;

/// How long a mount may take to answer before it counts as silent.
const PATIENCE: Duration = Duration::from_secs(2);

/// Does `work`, unless that outlasts `timeout` while a mount is silent.
pub(crate) fn unless_stalled<T: Send + 'static>(
    context: &Context,
    timeout: Option<Duration>,
    work: impl FnOnce(&Context) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let timeout = timeout.or(context.policy.limits().timeout);
    let watched = timeout.map(|timeout| (timeout, served_mounts()));
    let Some((timeout, mounts)) = watched.filter(|(_, mounts)| !mounts.is_empty()) else {
        return work(context);
    };
    let (context, span) = (context.clone(), tracing::Span::current());
    let result = in_thread(move || span.in_scope(|| work(&context)))?;
    loop {
        match result.recv_timeout(timeout) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => {}
            Err(cause) => return Err(os_error("start the sandbox", std::io::Error::other(cause))),
        }
        for point in &mounts {
            // Looking for a name that is not cached always asks the server.
            let absent = point.join(format!(".sbx-{}", std::process::id()));
            if in_thread(move || absent.exists())?.recv_timeout(PATIENCE).is_err() {
                let message =
                    format!("the start timed out, and the mount at {point:?} does not answer");
                let hint = "reconnect it, or unmount it with `umount -l` or `fusermount -uz`";
                return result.try_recv().unwrap_or(Err(Error::new(
                    ErrorKind::Setup,
                    message,
                    hint,
                )));
            }
        }
    }
}

fn served_mounts() -> Vec<PathBuf> {
    #[cfg(unix)]
    return sbx_mounts::current()
        .into_iter()
        .filter(|it| it.has_server())
        .map(|it| it.point)
        .collect();
    #[cfg(not(unix))]
    Vec::new()
}

fn in_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<Receiver<T>, Error> {
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::Builder::new().name("sbx".into());
    let started = thread.spawn(move || drop(sender.send(work())));
    started.map(|_| receiver).map_err(|cause| os_error("start a thread", cause))
}
