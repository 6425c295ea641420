//! What a caller asks for.

use std::path::PathBuf;

use sbx_config::Setting;
use sbx_exec::Engine;

/// Which project to open, and how to configure it.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The project. `None` is the enclosing git work tree, else the current directory.
    pub dir: Option<PathBuf>,
    /// A named workspace, which takes the place of `dir`.
    pub workspace: Option<String>,
    /// A named sandbox of the configuration.
    pub sandbox: Option<String>,
    /// The configuration files to read.
    pub files: ConfigFiles,
    /// Settings that win over all others.
    pub flags: Vec<Setting>,
    /// Settings that give way to all others.
    pub defaults: Vec<Setting>,
}

/// The configuration files to read.
#[derive(Debug, Clone, Default)]
pub enum ConfigFiles {
    /// The user's file, and the project's `sbx.toml`.
    #[default]
    UserAndProject,
    /// The user's file, and this TOML or Visor file, which is trusted.
    UserAnd(PathBuf),
    /// The user's file alone.
    User,
    /// No file.
    None,
}

/// What a sandbox is wanted for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To run commands.
    Run,
    /// Only to look at, perhaps as another engine's. No secret is fetched and nothing is built.
    Describe(Option<Engine>),
}
