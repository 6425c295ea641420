//! `sbx run` and `sbx shell`.

use std::ffi::OsString;
use std::path::PathBuf;

use sbx_exec::{Command, Error, Outcome, Sandbox, Status, Stdio};
use sbx_project::Project;

use super::command_line::CommandLine;
use super::shell;
use crate::options::SandboxOptions;
use crate::report_file::ReportFile;
use crate::{hints, output};

#[derive(clap::Args)]
pub(crate) struct Run {
    #[command(flatten)]
    line: CommandLine,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    options: SandboxOptions,
}

#[derive(clap::Args)]
pub(crate) struct Shell {
    /// Run SCRIPT in place of an interactive shell
    #[arg(short = 'c', value_name = "SCRIPT", allow_hyphen_values = true)]
    script: Option<OsString>,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    options: SandboxOptions,
}

#[derive(clap::Args)]
pub(crate) struct Reporting {
    /// Capture the output, and print the result as JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// Stream the output, and write the result as JSON to FILE
    #[arg(long, value_name = "FILE")]
    pub(crate) report: Option<PathBuf>,
}

impl Run {
    pub(crate) fn execute(self) -> Result<i32, Error> {
        let code = self.reporting.deliver(|| {
            in_project(&self.reporting, self.options.open()?, |sandbox| {
                self.line.make(|program| sandbox.command(program), |script| sandbox.script(script))
            })
        })?;
        #[cfg(unix)]
        if code != 0 && !self.reporting.json {
            self.line.words().take(1).for_each(|program| hints::suggest_agent(program));
        }
        Ok(code)
    }
}

impl Shell {
    pub(crate) fn execute(self) -> Result<i32, Error> {
        self.reporting.deliver(|| {
            #[cfg_attr(not(unix), expect(unused_mut))]
            let mut project = self.options.open()?;
            #[cfg(unix)]
            let history = self.script.is_none().then(|| project.keep_history()).flatten();
            #[cfg(not(unix))]
            let history = None::<PathBuf>;
            in_project(&self.reporting, project, |sandbox| match &self.script {
                Some(script) => sandbox.script(script),
                None => shell::interactive(sandbox, history.as_deref()),
            })
        })
    }
}

/// Runs the one command of this process in `project`.
pub(super) fn in_project(
    reporting: &Reporting,
    project: Project,
    command: impl FnOnce(&Sandbox) -> Command,
) -> Result<Outcome, Error> {
    let prepared = project.prepare_one_command()?;
    let outcome = reporting.run(&mut command(prepared.sandbox()));
    #[cfg(target_os = "linux")]
    if let (Ok(outcome), false) = (&outcome, reporting.json) {
        crate::offer::to_apply(prepared.sandbox().policy().project(), outcome);
    }
    #[cfg(target_os = "linux")]
    let policy = prepared.sandbox().policy();
    #[cfg(target_os = "linux")]
    let held_for =
        policy.cow_layer().map(|_| (prepared.context().clone(), policy.project().to_owned()));
    let outcome = match reporting.is_wanted() {
        true => prepared.finish(outcome),
        false => prepared.finish_unreported(outcome),
    };
    #[cfg(target_os = "linux")]
    held_for
        .filter(|_| outcome.is_ok() && !reporting.json)
        .inspect(|(context, project)| crate::offer::to_review(context, project));
    outcome
}

impl Reporting {
    pub(crate) fn is_wanted(&self) -> bool {
        self.json || self.report.is_some()
    }

    /// Runs `command` as this process's one job, with its streams as these flags say.
    pub(crate) fn run(&self, command: &mut Command) -> Result<Outcome, Error> {
        if self.json {
            command.stdout(Stdio::capture()).stderr(Stdio::capture());
        }
        command.foreground(true).infer_denials(!self.json).status()
    }

    /// Gives the result of `work`, even if that is an error, and returns the exit status.
    pub(crate) fn deliver(
        &self,
        work: impl FnOnce() -> Result<Outcome, Error>,
    ) -> Result<i32, Error> {
        // Opened first, since the command may be able to change the way there.
        let (file, result) = match self.report.as_deref().map(ReportFile::open).transpose() {
            Ok(file) => (file, work()),
            Err(error) => (None, Err(error)),
        };
        let document =
            || result.as_ref().map_or_else(sbx_exec::error_to_json, Outcome::to_json) + "\n";
        match &result {
            _ if !self.json => {}
            Ok(outcome) => {
                output::stream(|out| outcome.write_json(&mut *out).and_then(|()| writeln!(out)))?
            }
            Err(_) => output::print(document())?,
        }
        file.map_or(Ok(()), |file| file.write(document().as_bytes()))?;
        let outcome = result?;
        match outcome.status() {
            Status::TimedOut if !self.json => {
                output::say("the command was ended at its timeout; allow more time with --timeout")
            }
            Status::OutOfMemory if !self.json => {
                output::say("the command ran out of memory; allow more with --memory")
            }
            Status::OutOfDisk if !self.json => output::say(
                "the command outgrew its disk limit, and what it wrote is kept; delete some, or allow more with --disk",
            ),
            _ => {}
        }
        if !self.json {
            hints::after(&outcome);
        }
        Ok(outcome.exit_code())
    }
}
