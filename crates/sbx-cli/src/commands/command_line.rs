//! What `run` and `exec` are to run: a program with its arguments, or a script.

use std::ffi::{OsStr, OsString};

use sbx_exec::Command;

#[derive(clap::Args)]
pub(crate) struct CommandLine {
    /// Run SCRIPT with bash, or with sh where there is no bash
    #[arg(
        short = 'c',
        value_name = "SCRIPT",
        allow_hyphen_values = true,
        conflicts_with = "command"
    )]
    script: Option<OsString>,
    /// The program and its arguments; flags after it are its own
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present = "script")]
    command: Vec<OsString>,
}

impl CommandLine {
    #[cfg(unix)]
    pub(crate) fn words(&self) -> impl Iterator<Item = &OsString> {
        self.script.iter().chain(&self.command)
    }

    /// The command, from whichever of the two makers fits.
    pub(crate) fn make(
        &self,
        program: impl FnOnce(&OsStr) -> Command,
        script: impl FnOnce(&OsStr) -> Command,
    ) -> Command {
        let Some((name, args)) = self.command.split_first() else {
            return script(self.script.as_deref().unwrap_or_default());
        };
        let mut command = program(name);
        command.args(args);
        command
    }
}
