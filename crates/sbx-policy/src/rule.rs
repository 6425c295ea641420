//! Rules about host paths, and where each came from.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// What a command can do with a host path. Wider access compares greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Access {
    /// Nothing.
    None,
    /// Read and execute.
    Read,
    /// Read and write, with the writes kept away from the host's copy.
    Layered,
    /// Read and write.
    Write,
}

/// Where a rule came from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// Part of the default sandbox, for the reason given.
    Default(&'static str),
    /// A flag or a library call.
    #[default]
    Caller,
    /// A place in a configuration file, such as `sbx.toml:3`.
    ///
    /// One file serves many checkouts, so a path that it hides or protects may be missing.
    File(Arc<str>),
}

impl Origin {
    pub(crate) const SECRET: Self = Self::Default("it holds a secret that stays outside");

    /// Whether somebody wrote the rule, as opposed to sbx supplying it.
    pub fn is_explicit(&self) -> bool {
        !matches!(self, Self::Default(_))
    }

    /// How an error names a rule that as a flag is `flag`: in a file, by its place and key.
    pub(crate) fn cite(&self, flag: &str) -> String {
        match self {
            Self::File(place) => {
                format!("{place}: {}", flag.trim_start_matches('-').replace('-', "_"))
            }
            _ => flag.into(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default(reason) => write!(f, "default: {reason}"),
            Self::Caller => f.write_str("flag"),
            Self::File(place) => f.write_str(place),
        }
    }
}

/// A way to let a host path in. Of two grants for one place, the greater stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grant {
    Read,
    Write,
    Cache,
    Device,
    Socket,
}

/// A way to narrow a grant. Of two restrictions on one path, the greater stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Restriction {
    Protect,
    Hide,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Rule {
    Grant { grant: Grant, path: PathBuf, guest: Option<PathBuf> },
    Restrict { restriction: Restriction, path: PathBuf },
    HideGlob(String),
}

impl Grant {
    pub(crate) fn flag(self) -> &'static str {
        match self {
            Self::Read => "--read",
            Self::Write => "--write",
            Self::Cache => "--cache",
            Self::Device => "--device",
            Self::Socket => "--socket",
        }
    }
}

impl Restriction {
    pub(crate) fn flag(self) -> &'static str {
        match self {
            Self::Protect => "--protect",
            Self::Hide => "--hide",
        }
    }
}
