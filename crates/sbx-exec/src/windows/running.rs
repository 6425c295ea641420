//! The owner's side of one command: starting it, and waiting for its end.

use std::io::IsTerminal;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use sbx_launch::windows::{Interrupt, Interrupts};
use sbx_policy::{Engine, Error, Features, Plan};

use super::streams::Streams;
use super::tree::{SIGINT, SIGKILL, SIGTERM, Tree};
use super::wsl::{self, LinuxRun};
use crate::context::{Context, Notify};
use crate::engines::{self, Launch};
use crate::invocation::Invocation;
use crate::stdio::{Pipes, Stream};
use crate::{Outcome, Status, capture, os_error, planner, selection};

/// Where a command runs.
#[derive(Clone)]
pub(crate) enum Target {
    Fresh(Context),
}

/// How long a command has to end by itself after Ctrl-C.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Running {
    tree: Tree,
    streams: Streams,
    plan: Plan,
    linux_run: Option<LinuxRun>,
    deadline: Option<Instant>,
    control: Control,
    interrupts: Option<Interrupts>,
    /// Whether the user is typing to the command, to which Ctrl-C may mean something else.
    is_interactive: bool,
    warnings: Vec<String>,
    notify: Notify,
    began: Instant,
    span: tracing::Span,
}

/// Ends a command from another thread.
#[derive(Debug, Clone, Default)]
pub(crate) struct Control(Arc<OnceLock<i32>>);

impl Control {
    pub(crate) fn kill(&self) {
        let _ = self.0.set(SIGKILL);
    }

    /// Windows has no way to ask one process to end, so this is as abrupt as a kill.
    pub(crate) fn terminate(&self) {
        let _ = self.0.set(SIGTERM);
    }
}

pub(crate) fn start(
    Target::Fresh(context): &Target,
    command: &Invocation,
    wanted: [Stream; 3],
) -> Result<Running, Error> {
    let began = Instant::now();
    let mut context = context.clone();
    if let Some(timeout) = command.timeout {
        // So that it is rated, and reaches the Linux sbx.
        context.policy = Arc::new(context.policy.to_builder().timeout(timeout).build()?);
    }
    let start = |engine| Ok(start_on(engine, &context, command, &wanted, began)?);
    let (running, _) = selection::first_that_starts(&context, start)?;
    running.warnings.iter().for_each(|warning| (running.notify)(warning));
    Ok(running)
}

fn start_on(
    engine: Engine,
    context: &Context,
    command: &Invocation,
    wanted: &[Stream; 3],
    began: Instant,
) -> Result<Running, Error> {
    let mut features = Features::default();
    let driver = engines::find(engine, context, &mut features)?;
    let planner::Accepted { plan, notices: mut warnings, .. } =
        planner::accepted(context, engine, &features)?;
    let (name, limits) = (plan.policy().name(), plan.policy().limits());
    let exit_code = tracing::field::Empty;
    let span = tracing::info_span!("sbx.exec", sandbox = name, engine = engine.as_str(), exit_code);
    let Launch { mut process, job, linux_run } =
        driver.launch(&plan, &context.caller, command, wanted)?;
    let streams = Streams::connect(
        &mut process,
        wanted,
        limits.max_output.unwrap_or(capture::DEFAULT_LIMIT),
    )?;
    let interrupts = command.is_foreground.then(Interrupts::catch).transpose();
    let interrupts = interrupts.map_err(|cause| os_error("catch Ctrl-C", cause))?;
    let tree = match job {
        Some(limits) => Tree::in_job(process, limits),
        None => Tree::best_effort(process),
    }?;
    if !tree.has_job() {
        warnings.push(
            "no job object can be made here, so only the command's first process is ended".into(),
        );
    }
    // The Linux sbx keeps the timeout; this side only steps in if WSL hangs.
    let slack = if linux_run.is_some() { wsl::BOOT_TIMEOUT } else { Duration::ZERO };
    Ok(Running {
        deadline: limits
            .timeout
            .and_then(|timeout| Instant::now().checked_add(timeout.checked_add(slack)?)),
        is_interactive: matches!(wanted[0], Stream::Inherit) && std::io::stdin().is_terminal(),
        control: Control::default(),
        notify: context.notify.clone(),
        tree,
        streams,
        plan,
        linux_run,
        interrupts,
        warnings,
        began,
        span,
    })
}

impl Running {
    pub(crate) fn take_pipes(&mut self) -> Pipes {
        std::mem::take(&mut self.streams.pipes)
    }

    pub(crate) fn control(&self) -> Result<Control, Error> {
        Ok(self.control.clone())
    }

    pub(crate) fn wait(mut self) -> Result<Outcome, Error> {
        let status = self.supervise()?;
        let output = self.streams.finish();
        let mut outcome = Outcome {
            status,
            signal: if let Status::Signaled(signal) = status { Some(signal) } else { None },
            duration: self.began.elapsed(),
            engine: self.plan.engine(),
            stdout: output.stdout,
            stderr: output.stderr,
            truncated: output.truncated,
            enforcement: self.plan.enforcement().clone(),
            denials: Vec::new(),
            warnings: self.warnings,
            usage: self.tree.usage(),
            changes: None,
        };
        if let Some(linux_run) = self.linux_run {
            outcome = linux_run.conclude(outcome, &self.notify)?;
        }
        for path in self.plan.watched().iter().filter(|path| path.symlink_metadata().is_ok()) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            // The Linux sbx watches most of the same paths.
            if !outcome.warnings.iter().any(|told| told.contains(&format!("/{name}\" appeared"))) {
                let warning = format!(
                    "{path:?} appeared during the run and was not guarded; read it before you use this project on the host"
                );
                (self.notify)(&warning);
                outcome.warnings.push(warning);
            }
        }
        self.span.record("exit_code", outcome.exit_code());
        Ok(outcome)
    }

    fn supervise(&mut self) -> Result<Status, Error> {
        let (mut interrupted, mut stopping) = (None, None);
        self.tree.wait(|| {
            let now = Instant::now();
            match self.interrupts.as_ref().and_then(Interrupts::take) {
                Some(Interrupt::CtrlC) if self.is_interactive => {}
                Some(_) => interrupted = interrupted.or(Some(now)),
                None => {}
            }
            let reason = if self.deadline.is_some_and(|deadline| now >= deadline) {
                Some(Status::TimedOut)
            } else if interrupted.is_some_and(|since| now - since >= GRACE) {
                Some(Status::Signaled(SIGINT))
            } else {
                self.control.0.get().copied().map(Status::Signaled)
            }?;
            let Some(linux_run) = &mut self.linux_run else { return Some(reason) };
            linux_run.stop();
            (now - *stopping.get_or_insert(now) >= wsl::STOP_TIMEOUT).then_some(reason)
        })
    }
}
