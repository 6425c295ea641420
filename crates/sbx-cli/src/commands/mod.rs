//! The subcommands. Each gives its exit status, or an error that `main` prints.

#[cfg(unix)]
mod agent;
mod command_line;
mod completions;
mod doctor;
mod explain;
#[cfg(feature = "man")]
mod man_pages;
pub(crate) mod run;
mod settings;
mod steps;
mod toolkit;

use std::ffi::OsString;

use clap::Parser;
use sbx_exec::Error;

/// Run a command in an OS sandbox: it gets the project and its tools, and nothing else.
#[derive(Parser)]
#[command(name = "sbx", bin_name = "sbx", version)]
pub(crate) enum Command {
    /// Run one command in a sandbox
    Run(run::Run),
    /// Open an interactive shell in a sandbox
    Shell(run::Shell),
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
    Agent(agent::Agent),
    /// Print a script that completes sbx's flags in a shell
    Completions(completions::Completions),
    #[cfg(feature = "man")]
    #[command(skip)]
    ManPages(man_pages::ManPages),
}

pub(crate) fn parse(args: &[OsString]) -> Result<Command, clap::Error> {
    // Describing every subcommand to clap takes a tenth of a whole run, so these are tried alone.
    let quick = match args.get(1).and_then(|name| name.to_str()) {
        Some("run") => {
            run::Run::without_flags(&args[2..]).or_else(|| alone(args)).map(Command::Run)
        }
        #[cfg(unix)]
        Some("exec") => agent::Exec::without_flags(&args[2..])
            .or_else(|| alone(args))
            .map(agent::Agent::Exec)
            .map(Command::Agent),
        // Unknown to clap, whose completions would offer it even if it were hidden.
        #[cfg(feature = "man")]
        Some("__man-pages") => alone(args).map(Command::ManPages),
        _ => None,
    };
    quick.map_or_else(|| Command::try_parse_from(args), Ok)
}

fn alone<T: clap::Args>(args: &[OsString]) -> Option<T> {
    let mut matches =
        T::augment_args(clap::Command::new("")).try_get_matches_from(&args[1..]).ok()?;
    T::from_arg_matches_mut(&mut matches).ok()
}

impl Command {
    pub(crate) fn execute(self) -> Result<i32, Error> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Shell(command) => command.execute(),
            Self::Explain(command) => command.execute(),
            Self::Doctor(command) => command.execute(),
            Self::Settings(command) => command.execute(),
            Self::Pipeline(command) => command.execute(),
            Self::Toolkit(command) => command.execute(),
            #[cfg(unix)]
            Self::Agent(command) => command.execute(),
            Self::Completions(command) => command.execute(),
            #[cfg(feature = "man")]
            Self::ManPages(command) => command.execute(),
        }
    }
}
