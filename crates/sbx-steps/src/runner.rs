//! Running one step.

use std::io::Read;
use std::thread::{self, Builder};
use std::time::Duration;

use sbx_config::Action;
use sbx_exec::{Child, Command, Error, Outcome, Stdio};
use sbx_project::{Project, Purpose};

use crate::containers::Containers;
use crate::schedule::{TICK, no_thread};
use crate::step::{PlannedStep, StepResult};

/// Where the steps' output goes.
#[derive(Clone, Copy)]
pub enum Output<'a> {
    /// Into each step's outcome.
    Capture,
    /// To this function, with the step's name. It has its own thread, and reads to the end.
    Relay(&'a (dyn Fn(&str, Stream, &mut dyn Read) + Sync)),
}

/// One of a step's two output streams.
#[derive(Debug, Clone, Copy)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

pub(crate) struct Runner<'a> {
    project: &'a Project,
    output: Output<'a>,
    is_interrupted: &'a (dyn Fn() -> bool + Sync),
    containers: Containers,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(
        project: &'a Project,
        output: Output<'a>,
        is_interrupted: &'a (dyn Fn() -> bool + Sync),
    ) -> Self {
        Self { project, output, is_interrupted, containers: Containers::default() }
    }

    pub(crate) fn run(&self, planned: &PlannedStep<'_>) -> StepResult {
        let name = planned.step.name();
        let script = match planned.step.action() {
            Action::Run(script) => Ok(script),
            Action::Refuse(error) => Err(error.clone()),
            _ => return StepResult::Skipped("it is not a command".into()),
        };
        if (self.is_interrupted)() {
            return StepResult::interrupted();
        }
        let span = tracing::info_span!("sbx.step", step = name, exit_code = tracing::field::Empty);
        let result = match span.in_scope(|| self.run_script(planned, script?)) {
            Ok(outcome) => StepResult::Ran(Box::new(outcome)),
            Err(error) => {
                self.project.context().notice(&format!("{name}: {error}"));
                StepResult::Error(error)
            }
        };
        span.record("exit_code", result.exit_code());
        result
    }

    fn run_script(&self, planned: &PlannedStep<'_>, script: &str) -> Result<Outcome, Error> {
        let (name, selection) = (planned.step.name(), &planned.selection);
        if let Some(command) = self.containers.command(self.project, selection, script)? {
            return self.supervise(name, command);
        }
        let prepared = self.project.prepare_selection(selection, Purpose::Run)?;
        let (context, owned) = (self.project.context().clone(), name.to_owned());
        let notify = move |notice: &str| context.notice(&format!("{owned}: {notice}"));
        let command = prepared.sandbox().clone().on_notice(notify).script(script);
        prepared.finish(self.supervise(name, command))
    }

    fn supervise(&self, name: &str, mut command: Command) -> Result<Outcome, Error> {
        command.stdin(Stdio::null());
        let Output::Relay(relay) = self.output else {
            return self
                .wait(&mut command.stdout(Stdio::capture()).stderr(Stdio::capture()).spawn()?);
        };
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        thread::scope(|scope| {
            let stdout = child.stdout.take().map(|mut from| {
                Builder::new().spawn_scoped(scope, move || relay(name, Stream::Stdout, &mut from))
            });
            let stderr = child.stderr.take().map(|mut from| {
                Builder::new().spawn_scoped(scope, move || relay(name, Stream::Stderr, &mut from))
            });
            if let Err(cause) = stdout.transpose().and(stderr.transpose()) {
                child.kill();
                return child.wait().and(Err(no_thread(cause)));
            }
            self.wait(&mut child)
        })
    }

    fn wait(&self, child: &mut Child) -> Result<Outcome, Error> {
        let mut pause = Duration::from_micros(200);
        while !(self.is_interrupted)() {
            if let Some(outcome) = child.try_wait()? {
                return Ok(outcome);
            }
            thread::sleep(pause);
            pause = (pause * 5 / 4).min(TICK);
        }
        child.terminate();
        child.wait()
    }
}
