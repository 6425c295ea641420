#![doc = include_str!("../README.md")]

mod certificates;
mod files;
mod formats;
mod variables;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub use certificates::{CERTIFICATE_FILES, NODE_CERTIFICATES};
pub use formats::{Format, Scrubbed};

/// Whose settings they are, and what the sandbox can use of them.
pub struct User<'a> {
    /// The user's variables.
    pub variables: Vec<(&'a OsStr, &'a OsStr)>,
    /// The home directory.
    pub home: &'a Path,
    /// Whether the sandbox is on the host's network, and so can reach the user's proxy.
    pub has_host_network: bool,
    /// Whether it can reach nothing at all.
    pub is_offline: bool,
    /// Whether the sandbox can use the SSH agent.
    pub has_ssh_agent: bool,
}

/// What a sandbox gets of the settings.
#[derive(Debug, Default)]
pub struct Provided {
    /// Files and folders to show as they are. They may not exist.
    pub shared: Vec<PathBuf>,
    /// Files to generate.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Variables to set.
    pub variables: Vec<(String, std::ffi::OsString)>,
    /// What is missing from those.
    pub left_out: Vec<LeftOut>,
}

/// A setting that stays outside.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LeftOut {
    /// The credentials in this file.
    Credentials(PathBuf),
    /// All of this file, which cannot be parsed.
    Unreadable(PathBuf),
    /// All of this file, which has 4 MiB or more.
    TooLarge(PathBuf),
    /// The credential in this variable.
    Variable(String),
    /// All of this file, which is behind a link that a command could have made.
    Redirected(PathBuf),
}

impl User<'_> {
    fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
    }

    fn path(&self, variable: &str) -> Option<PathBuf> {
        self.variable(variable).map(PathBuf::from).filter(|path| path.is_absolute())
    }
}
