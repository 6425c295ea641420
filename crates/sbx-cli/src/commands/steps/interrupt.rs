//! The signals that stop a pipeline.

use std::sync::OnceLock;
use std::time::Duration;

use sbx_exec::Error;

/// How often a waiting thread looks whether it is to stop.
pub(super) const TICK: Duration = Duration::from_millis(20);

pub(super) struct Interrupt {
    first: OnceLock<i32>,
    #[cfg(unix)]
    pipe: sbx_launch::unix::SignalPipe,
}

impl Interrupt {
    /// The signal that asked the pipeline to stop.
    pub(super) fn signal(&self) -> Option<i32> {
        self.first.get().copied()
    }
}

#[cfg(unix)]
impl Interrupt {
    pub(super) fn catch() -> Result<Self, Error> {
        use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGTERM};
        let pipe = sbx_launch::unix::SignalPipe::catch(&[SIGINT, SIGTERM, SIGHUP]);
        let pipe = pipe.map_err(|cause| {
            let message = format!("cannot catch signals: {cause}");
            Error::new(sbx_exec::ErrorKind::Setup, message, "check the limit on open files")
        })?;
        Ok(Self { first: OnceLock::new(), pipe })
    }

    /// Takes note of new signals. The second ends this process, and every sandbox with it.
    pub(super) fn poll(&self) {
        for signal in self.pipe.take() {
            if self.first.set(signal as i32).is_err() {
                std::process::exit(128 + signal as i32);
            }
        }
    }
}

/// Ctrl-C ends this process, and every sandbox with it.
#[cfg(not(unix))]
impl Interrupt {
    pub(super) fn catch() -> Result<Self, Error> {
        Ok(Self { first: OnceLock::new() })
    }

    pub(super) fn poll(&self) {}
}
