//! Looking at and changing the configuration.

mod allow;
mod config;
mod trust;
mod why;

use sbx_exec::Error;

use crate::output::documented;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Settings {
    /// Say whether something is allowed, by which rule, and what would change that
    Why(why::Why),
    /// Grant what the last run was denied, or the options given, for later runs
    Allow(Box<allow::Allow>),
    /// Show and change settings
    #[command(subcommand)]
    Config(config::Config),
    /// Approve the project's sbx.toml as it is now
    Trust(trust::Trust),
}

impl Settings {
    pub(crate) fn execute(self) -> Result<i32, Error> {
        match self {
            Self::Why(command) => documented(command.json, command.execute()),
            Self::Allow(command) => documented(command.json, command.execute()),
            Self::Config(command) => command.execute(),
            Self::Trust(command) => documented(command.json, command.execute()),
        }
    }
}
