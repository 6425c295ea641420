//! Instances, the servers that keep them, and the review of held changes.

mod background;
mod copy;
mod detached;
mod exec;
mod listing;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(target_os = "linux")]
mod review;
#[cfg(feature = "mcp")]
mod serve;
mod start;

use clap::Parser;
use sbx_exec::Error;

use crate::output::documented;

#[derive(Parser)]
#[command(defer = true)]
pub(crate) enum Instances {
    /// Start an instance: a sandbox that stays up between commands
    Start(start::Start),
    /// Run a command in an instance
    Exec(exec::Exec),
    /// List the instances and their detached commands
    Ps(listing::Ps),
    /// Print the output of an instance's detached commands
    Logs(detached::Logs),
    /// End a detached command, or send it a signal
    Kill(detached::Kill),
    /// Copy files into or out of an instance
    Cp(copy::Cp),
    /// End an instance and everything in it
    Stop(start::Stop),
    /// Show the changes that are held for review
    #[cfg(target_os = "linux")]
    Diff(review::Diff),
    /// Write held changes to the project
    #[cfg(target_os = "linux")]
    Apply(review::Apply),
    /// Drop held changes
    #[cfg(target_os = "linux")]
    Discard(review::Discard),
    /// Serve one sandbox to an MCP client, on standard input and output
    #[cfg(feature = "mcp")]
    Mcp(mcp::Mcp),
    /// Serve any number of sandboxes to a program, as JSON-RPC on standard input and output
    #[cfg(feature = "mcp")]
    Serve(serve::Serve),
    #[command(name = background::SUBCOMMAND, hide = true)]
    Background {
        /// Only there to be seen in a list of processes
        instance: std::ffi::OsString,
    },
}

impl Instances {
    pub(crate) fn execute(self) -> Result<i32, Error> {
        match self {
            Self::Start(command) => command.execute(),
            Self::Exec(command) => command.execute(),
            Self::Ps(command) => documented(command.json, command.execute()),
            Self::Logs(command) => documented(command.json, command.execute()),
            Self::Kill(command) => documented(command.json, command.execute()),
            Self::Cp(command) => documented(command.json, command.execute()),
            Self::Stop(command) => documented(command.json, command.execute()),
            #[cfg(target_os = "linux")]
            Self::Diff(command) => documented(command.json, command.execute()),
            #[cfg(target_os = "linux")]
            Self::Apply(command) => documented(command.json, command.execute()),
            #[cfg(target_os = "linux")]
            Self::Discard(command) => command.execute(),
            #[cfg(feature = "mcp")]
            Self::Mcp(command) => command.execute(),
            #[cfg(feature = "mcp")]
            Self::Serve(command) => command.execute(),
            Self::Background { .. } => {
                let (args, waiting) = background::receive()?;
                match Self::try_parse_from(args) {
                    Ok(Self::Start(start)) => documented(start.json, start.serve(waiting)),
                    Ok(Self::Exec(exec)) => exec.supervise(waiting),
                    _ => Err(background::misused()),
                }
            }
        }
    }
}
