//! The signals that stop a pipeline.

use sbx_exec::Error;

pub(super) struct Interrupt {
    #[cfg(unix)]
    first: std::sync::OnceLock<i32>,
    #[cfg(unix)]
    pipe: sbx_launch::unix::SignalPipe,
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
        Ok(Self { first: std::sync::OnceLock::new(), pipe })
    }

    /// The first signal that came. The second ends this process, and every sandbox with it.
    pub(super) fn signal(&self) -> Option<i32> {
        for signal in self.pipe.take() {
            if self.first.set(signal as i32).is_err() {
                std::process::exit(128 + signal as i32);
            }
        }
        self.first.get().copied()
    }
}

/// Ctrl-C ends this process, and every sandbox with it.
#[cfg(not(unix))]
impl Interrupt {
    pub(super) fn catch() -> Result<Self, Error> {
        Ok(Self {})
    }

    pub(super) fn signal(&self) -> Option<i32> {
        None
    }
}
