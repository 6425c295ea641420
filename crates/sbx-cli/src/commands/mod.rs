//! The subcommands. Each gives its exit status, or an error that `main` prints.

#[cfg(unix)]
mod agent;
mod command_line;
mod completions;
mod doctor;
mod explain;
#[cfg(unix)]
mod instances;
#[cfg(feature = "man")]
mod man_pages;
pub(crate) mod run;
mod settings;
mod shell;
mod steps;
mod toolkit;

use clap::{CommandFactory, Parser};
use sbx_exec::Error;

/// Run a command in an OS sandbox: it gets the project and its tools, and nothing else.
#[derive(Parser)]
#[command(name = "sbx", bin_name = "sbx", version, defer = true)]
pub(crate) enum Command {
    /// Run one command in a sandbox
    Run(run::Run),
    /// Open an interactive shell in a sandbox
    Shell(run::Shell),
    /// Run a coding agent in the project, with its API key kept outside
    #[cfg(unix)]
    Agent(agent::Agent),
    /// Print what a run would do and how well it is enforced, and run nothing
    Explain(explain::Explain),
    #[command(flatten)]
    Doctor(doctor::Commands),
    #[command(flatten)]
    Settings(settings::Settings),
    #[command(flatten)]
    Pipeline(steps::Pipeline),
    #[command(flatten)]
    Toolkit(toolkit::Toolkit),
    #[cfg(unix)]
    #[command(flatten)]
    Instances(instances::Instances),
    /// Print a script that completes sbx's flags in a shell
    Completions(completions::Completions),
    #[cfg(feature = "man")]
    #[command(name = "__man-pages", hide = true)]
    ManPages(man_pages::ManPages),
}

impl Command {
    pub(crate) fn execute(self) -> Result<i32, Error> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Shell(command) => command.execute(),
            #[cfg(unix)]
            Self::Agent(command) => command.execute(),
            Self::Explain(command) => command.execute(),
            Self::Doctor(command) => command.execute(),
            Self::Settings(command) => command.execute(),
            Self::Pipeline(command) => command.execute(),
            Self::Toolkit(command) => command.execute(),
            #[cfg(unix)]
            Self::Instances(command) => command.execute(),
            Self::Completions(command) => command.execute(Self::command()),
            #[cfg(feature = "man")]
            Self::ManPages(command) => command.execute(Self::command()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An enum of subcommands that lacks `defer = true` slows every start.
    #[test]
    fn no_flag_is_built_before_its_subcommand_is_chosen() {
        let mut commands = vec![Command::command()];
        while let Some(command) = commands.pop() {
            assert_eq!(command.get_arguments().count(), 0, "{}", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
