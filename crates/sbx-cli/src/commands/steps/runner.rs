//! Running one step.

use std::io;
use std::thread::{self, Builder};
use std::time::Duration;

use sbx_config::Action;
use sbx_exec::{Child, Command, Error, Outcome, Stdio};
use sbx_project::{Project, Purpose};

use super::containers::Containers;
use super::interrupt::{Interrupt, TICK};
use super::schedule::{Ending, INTERRUPTED, no_thread};
use super::{Planned, relay};
use crate::output;

pub(super) struct Runner<'a> {
    project: &'a Project,
    /// Of the longest name.
    width: usize,
    captures: bool,
    interrupt: &'a Interrupt,
    containers: Containers,
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        project: &'a Project,
        steps: &[Planned<'_>],
        captures: bool,
        interrupt: &'a Interrupt,
    ) -> Self {
        let widths = steps.iter().map(|planned| planned.step.name().chars().count());
        let width = widths.max().unwrap_or(0);
        Self { project, width, captures, interrupt, containers: Containers::default() }
    }

    pub(super) fn run(&self, planned: &Planned<'_>) -> Ending {
        let name = planned.step.name();
        let Action::Run(script) = planned.step.action() else {
            return Ending::Skipped("it is not a command".into());
        };
        if self.interrupt.signal().is_some() {
            return Ending::Skipped(INTERRUPTED.into());
        }
        let span = tracing::info_span!("sbx.step", step = name, exit_code = tracing::field::Empty);
        let result = span.in_scope(|| self.run_script(planned, script));
        let code = result.as_ref().map_or_else(sbx_exec::error_exit_code, Outcome::exit_code);
        span.record("exit_code", code);
        if let Err(error) = &result {
            output::say(&format!("{name}: {error}"));
        }
        Ending::Ran(Box::new(result))
    }

    fn run_script(&self, planned: &Planned<'_>, script: &str) -> Result<Outcome, Error> {
        let (name, selection) = (planned.step.name(), &planned.selection);
        if let Some(command) = self.containers.command(self.project, selection, script)? {
            return self.supervise(name, command);
        }
        let prepared = self.project.prepare_selection(selection, Purpose::Run)?;
        let owned = name.to_owned();
        let notify = move |notice: &str| output::say(&format!("{owned}: {notice}"));
        let command = prepared.sandbox().clone().on_notice(notify).script(script);
        prepared.finish(self.supervise(name, command))
    }

    fn supervise(&self, name: &str, mut command: Command) -> Result<Outcome, Error> {
        let stream = if self.captures { Stdio::capture() } else { Stdio::piped() };
        let mut child =
            command.stdin(Stdio::null()).stdout(stream.clone()).stderr(stream).spawn()?;
        let prefix = &format!("{name:<0$} | ", self.width);
        thread::scope(|scope| {
            let stdout = child.stdout.take().map(|from| {
                Builder::new().spawn_scoped(scope, move || relay::lines(from, prefix, io::stdout()))
            });
            let stderr = child.stderr.take().map(|from| {
                Builder::new().spawn_scoped(scope, move || relay::lines(from, prefix, io::stderr()))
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
        while self.interrupt.signal().is_none() {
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
