//! The subcommands for an agent's platform: images, workspaces, secrets, and what runs in them.

#[cfg(unix)]
mod cache;
mod capabilities;
mod code;
#[cfg(unix)]
mod image;
#[cfg(unix)]
mod secret;
#[cfg(unix)]
mod setup;
#[cfg(unix)]
mod table;
#[cfg(unix)]
mod workspace;

use sbx_exec::Error;

#[cfg(unix)]
use crate::observer;
use crate::output;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Toolkit {
    /// Build, pull, list and remove images
    #[cfg(unix)]
    #[command(subcommand)]
    Image(image::ImageCommand),
    /// Manage named workspaces, each with its own files, root and policy
    #[cfg(unix)]
    #[command(subcommand)]
    Workspace(workspace::WorkspaceCommand),
    /// List and drop what runs have added to package caches
    #[cfg(unix)]
    #[command(subcommand)]
    Cache(cache::CacheCommand),
    /// Manage the encrypted store behind `--secret VAR=store:NAME`
    #[cfg(unix)]
    #[command(subcommand)]
    Secret(secret::SecretCommand),
    /// Report the runtimes, tools, network and writable places, as seen inside
    Capabilities(Box<capabilities::Report>),
    /// Check this host and create a first workspace; `sbx run` works without it
    #[cfg(unix)]
    Setup(setup::Setup),
    /// Run a snippet of Python, Node or bash, and print its value as JSON
    Code(Box<code::Code>),
}

impl Toolkit {
    pub(crate) fn execute(self) -> Result<i32, Error> {
        output::documented(self.prints_json(), self.run())
    }

    fn prints_json(&self) -> bool {
        match self {
            Self::Capabilities(command) => command.json,
            #[cfg(unix)]
            Self::Cache(cache::CacheCommand::List(scope) | cache::CacheCommand::Clear(scope)) => {
                scope.json
            }
            #[cfg(unix)]
            Self::Image(
                image::ImageCommand::List { json } | image::ImageCommand::Pull { json, .. },
            )
            | Self::Secret(secret::SecretCommand::List { json }) => *json,
            #[cfg(unix)]
            Self::Workspace(command) => command.prints_json(),
            _ => false,
        }
    }

    fn run(self) -> Result<i32, Error> {
        match self {
            Self::Code(command) => return command.execute(),
            Self::Capabilities(command) => command.execute(),
            #[cfg(unix)]
            Self::Cache(command) => command.execute(),
            #[cfg(unix)]
            Self::Image(command) => command.execute(&observer::context()?),
            #[cfg(unix)]
            Self::Workspace(command) => command.execute(observer::context()?),
            #[cfg(unix)]
            Self::Secret(command) => command.execute(&observer::context()?),
            #[cfg(unix)]
            Self::Setup(command) => command.execute(&observer::context()?),
        }
        .map(|()| 0)
    }
}
