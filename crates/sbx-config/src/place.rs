//! Where a setting was written.

use std::fmt;
use std::sync::Arc;

use sbx_escape::printable;
use sbx_policy::Origin;

use crate::{Error, invalid};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Default(&'static str),
    File(Arc<str>, usize),
    Variable(Arc<str>),
    Flag,
}

impl Place {
    pub(crate) fn origin(&self) -> Origin {
        match self {
            Self::Default(reason) => Origin::Default(reason),
            Self::File(name, line) => Origin::File(format!("{name}:{line}").into()),
            Self::Variable(name) => Origin::File(name.clone()),
            Self::Flag => Origin::Caller,
        }
    }

    /// Whether it was given for this run, and not written in a file.
    pub(crate) fn is_callers(&self) -> bool {
        matches!(self, Self::Variable(_) | Self::Flag)
    }

    pub(crate) fn error(&self, message: &str, hint: &str) -> Error {
        invalid(format!("{self}: {}", printable(message)), printable(hint))
    }

    /// The error for a setting that needs the option `key`, which is named as it is written here.
    pub(crate) fn lacks(&self, message: &str, key: &str) -> Error {
        match self {
            Self::Flag => invalid(message, format!("add --{key}")),
            _ => self.error(message, &format!("set `{key}`, or add --{key}")),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin().fmt(f)
    }
}
