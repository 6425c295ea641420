//! The wsl engine: the Linux sbx runs the command, reached through `wsl.exe`.

use std::path::{Component, PathBuf, Prefix};

use sbx_policy::{Error, Features, Guarantee, Rating};

use super::driver::{Driver, unavailable};
use crate::context::Context;

#[derive(Default)]
pub(super) struct Wsl {
    program: Option<PathBuf>,
}

impl Driver for Wsl {
    /// WSL is taken to have every feature until the Linux sbx reports.
    fn probe(&mut self, context: &Context, features: &mut Features) -> Result<(), Error> {
        if let Some(Component::Prefix(prefix)) = context.project().components().next()
            && let Prefix::Disk(_) | Prefix::VerbatimDisk(_) = prefix.kind()
        {
            let gap =
                "on a Windows drive, a file can be reached under another spelling of its name";
            features.gaps.push((Guarantee::ProtectedPaths, Rating::partial(gap)));
        }
        self.program = context.trusted_program("wsl");
        let hint =
            "install WSL with `wsl --install`, or run without confinement by --engine job-object";
        self.program.as_ref().map(drop).ok_or_else(|| unavailable("wsl.exe is not on PATH", hint))
    }

    #[cfg(windows)]
    fn launch(
        &self,
        plan: &sbx_policy::Plan,
        caller: &crate::host::Caller,
        command: &crate::invocation::Invocation,
        streams: &[crate::stdio::Stream; 3],
    ) -> Result<super::Launch, Error> {
        let wsl = self.program.as_ref().ok_or_else(|| super::driver::cannot_run(plan))?;
        let (process, run) = crate::windows::wsl::prepare(wsl, command, streams, plan, caller)?;
        Ok(super::Launch { process, job: None, linux_run: Some(run) })
    }
}
