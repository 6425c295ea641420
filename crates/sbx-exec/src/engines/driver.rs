//! The interface of an engine.

use std::path::{Path, PathBuf};

use sbx_launch::job::{Exit, Job};
use sbx_launch::setup::{Setup, Start};
use sbx_policy::{Error, ErrorKind, Features, Plan};

use crate::context::Context;
use crate::host::Caller;
use crate::variables::{self, Variables};
#[cfg(windows)]
use crate::{invocation::Invocation, stdio::Stream, windows::wsl::LinuxRun};

/// The port that a rendering shows for the proxy. The real one is chosen at each run.
pub(super) const EXAMPLE_PORT: u16 = 49152;

/// One engine. The methods are in the order of a run.
pub(crate) trait Driver {
    /// Whether `auto` should try it at all.
    fn is_candidate(&self, _caller: &Caller) -> bool {
        true
    }

    /// Finds the engine's program, and notes what this host gives it. It starts no sandbox.
    fn probe(&mut self, _context: &Context, _features: &mut Features) -> Result<(), Error> {
        Ok(())
    }

    /// How init will be started, if that can be told before planning. A wrong guess costs time.
    fn early_start(&self, _context: &Context) -> Option<Start> {
        Some(Start::default())
    }

    /// Sets the variables that are particular to the engine, and the same in every run.
    fn set_variables(&self, _variables: &mut Variables, _plan: &Plan, _caller: &Caller) {}

    /// The command's whole environment, but for what is made at each run.
    fn variables(&self, plan: &Plan, caller: &Caller) -> Variables {
        variables::for_plan(plan, caller, |variables| self.set_variables(variables, plan, caller))
    }

    /// What init needs to run a plan, on Linux and macOS.
    fn prepare(&self, run: &Run<'_>) -> Result<Prepared, Error> {
        Err(cannot_run(run.plan))
    }

    /// The process that runs a command, on Windows.
    #[cfg(windows)]
    fn launch(
        &self,
        plan: &Plan,
        _caller: &Caller,
        _command: &Invocation,
        _streams: &[Stream; 3],
    ) -> Result<Launch, Error> {
        Err(cannot_run(plan))
    }

    /// Whether the user is told when `auto` has to settle for this engine.
    fn is_fallback(&self) -> bool {
        false
    }

    /// The plan in the engine's own terms, for people to audit.
    fn render(&self, _plan: &Plan, _context: &Context) -> Result<Option<String>, Error> {
        Ok(None)
    }
}

pub(super) fn cannot_run(plan: &Plan) -> Error {
    let message = format!("this version of sbx-exec cannot run the {} engine", plan.engine());
    unavailable(message, "update all sbx crates together")
}

pub(super) fn unavailable(message: impl Into<String>, hint: &str) -> Error {
    Error::new(ErrorKind::EngineUnavailable, message, hint)
}

/// The error for a part of the plan that a newer `sbx-policy` has added.
pub(super) fn unknown(what: &str) -> Error {
    let message = format!("this version of sbx-exec does not know a kind of {what} in the plan");
    Error::new(ErrorKind::Unenforceable, message, "update all sbx crates together")
}

/// One attempt to bring a sandbox up.
pub(crate) struct Run<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) caller: &'a Caller,
    /// The way out, for an engine that shares the host's network namespace.
    pub(crate) proxy: Option<&'a ProxyEndpoint>,
    /// Whether an earlier attempt met the user replacing a guarded file, or lost a path to another run.
    pub(crate) is_contested: bool,
    pub(crate) is_instance: bool,
    pub(crate) lasting: &'a [Lasting],
    /// The folder for the overlays' writes, for an engine that cannot lend its own.
    pub(crate) writes: Option<&'a Path>,
}

/// For an engine without mounts, a folder of sbx's that stands for a private one at every run.
#[derive(Clone)]
pub(crate) struct Lasting {
    pub(crate) guest: PathBuf,
    pub(crate) dir: PathBuf,
}

/// A proxy on the host's loopback.
pub(crate) struct ProxyEndpoint {
    pub(crate) port: u16,
    /// The variables by which clients find it.
    pub(crate) variables: Variables,
}

/// What an engine has made of a plan.
pub(crate) struct Prepared {
    pub(crate) setup: Setup,
    pub(crate) variables: Variables,
    pub(crate) wrapper: Box<dyn Wrapper>,
}

impl Prepared {
    /// For an engine whose init runs the command itself.
    pub(super) fn direct(setup: Setup, variables: Variables) -> Self {
        Self { setup, variables, wrapper: Box::new(Direct) }
    }
}

#[cfg(windows)]
pub(crate) struct Launch {
    pub(crate) process: std::process::Command,
    /// The limits of the job that it must run in. Without them it gets a job where one can be made.
    pub(crate) job: Option<sbx_launch::windows::Limits>,
    pub(crate) linux_run: Option<LinuxRun>,
}

/// Which command of an instance this is; `None` for the only command of a plain run.
pub(crate) type CommandId = Option<u64>;

/// How an engine that is a program, such as `sandbox-exec` or `docker`, gets between init and the
/// command.
pub(crate) trait Wrapper: Send + Sync {
    /// Called once init is ready, and so sure to run the set-up's clean-up.
    fn bring_up(&self, _is_instance: bool) -> Result<(), Error> {
        Ok(())
    }

    /// The set-up of a separate init for one command of an instance, if the engine needs one.
    fn command_setup(&self, _id: u64) -> Option<Setup> {
        None
    }

    /// What init runs for `job`, which is on the named terminal if it has one.
    fn wrap(&self, job: Job, _id: CommandId, _terminal: Option<&Path>) -> Result<Job, Error> {
        Ok(job)
    }

    /// Whether the command ran out of memory, given how the wrapping program ended and the end of
    /// its standard error if that was seen. A failure of that program itself is an error.
    fn conclude(&self, _exit: Exit, _id: CommandId, _stderr: &[u8]) -> Result<bool, Error> {
        Ok(false)
    }
}

struct Direct;

impl Wrapper for Direct {}
