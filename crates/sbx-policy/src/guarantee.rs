//! What a sandbox can promise, and how well an engine keeps each promise.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::listed::listed;

listed! {
    /// Something that a sandbox can promise.
    #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
    #[non_exhaustive]
    pub enum Guarantee {
        /// Only granted files can be read.
        FileRead,
        /// Only granted files can be changed.
        FileWrite,
        /// Hidden and protected paths stay so, even inside a wider grant.
        ProtectedPaths,
        /// Only the allowed network can be reached.
        Network,
        /// Only granted Unix sockets of the host can be reached.
        HostSockets,
        /// Only allowed variables can be read.
        Environment,
        /// Host processes can be neither seen nor signalled.
        Processes,
        /// No process outlives the run.
        Cleanup,
        /// No capability gives more than the caller has, and dangerous system calls are denied.
        Syscalls,
        /// The whole tree ends at the timeout.
        Timeout,
        /// The whole tree shares one memory limit.
        Memory,
        /// The whole tree shares one CPU limit.
        Cpus,
        /// The whole tree shares one limit on processes and threads.
        Pids,
        /// Temporary folders are limited in size.
        TmpSize,
        /// Captured output is limited in size.
        MaxOutput,
        /// No file grows past a size.
        MaxFileSize,
        /// A secret that has a host stays outside, and goes to that host alone.
        Secrets,
        /// A workspace or a held layer does not grow past a size.
        Disk,
    }
}

impl Guarantee {
    /// The name that `--waive` takes and results use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::FileRead => "file_read",
            Self::FileWrite => "file_write",
            Self::ProtectedPaths => "protected_paths",
            Self::Network => "network",
            Self::HostSockets => "host_sockets",
            Self::Environment => "environment",
            Self::Processes => "processes",
            Self::Cleanup => "cleanup",
            Self::Syscalls => "syscalls",
            Self::Timeout => "timeout",
            Self::Memory => "memory",
            Self::Cpus => "cpus",
            Self::Pids => "pids",
            Self::TmpSize => "tmp_size",
            Self::MaxOutput => "max_output",
            Self::MaxFileSize => "max_file_size",
            Self::Secrets => "secrets",
            Self::Disk => "disk",
        }
    }
}

impl fmt::Display for Guarantee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Guarantee {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim().to_ascii_lowercase().replace('-', "_");
        Self::ALL.iter().copied().find(|guarantee| guarantee.as_str() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|guarantee| guarantee.as_str()).collect();
            Error::invalid(
                format!("{text:?} is not a guarantee"),
                format!("use one of {}", names.join(", ")),
            )
        })
    }
}

/// How well a guarantee is kept. Stronger levels compare greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Level {
    /// Not kept.
    None,
    /// Left to something outside sbx.
    Delegated,
    /// Kept, apart from a stated gap.
    Partial,
    /// Kept.
    Enforced,
}

impl Level {
    /// The name that results use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Delegated => "delegated",
            Self::Partial => "partial",
            Self::Enforced => "enforced",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A level and, below [`Level::Enforced`], the gap in words.
#[derive(Debug, Clone, Eq)]
pub struct Rating {
    level: Level,
    gap: Option<String>,
    /// The part of the gap that a user is told of, who wrote a rule that rests on the guarantee.
    notice: Option<String>,
}

impl PartialEq for Rating {
    fn eq(&self, other: &Self) -> bool {
        (self.level, &self.gap) == (other.level, &other.gap)
    }
}

impl Rating {
    /// No gap.
    pub const ENFORCED: Self = Self { level: Level::Enforced, gap: None, notice: None };

    fn new(level: Level, gap: String) -> Self {
        Self { level, notice: Some(gap.clone()), gap: Some(gap) }
    }

    /// Kept, apart from `gap`.
    pub fn partial(gap: impl Into<String>) -> Self {
        Self::new(Level::Partial, gap.into())
    }

    /// As [`partial`](Self::partial), for a gap that leaves the user's own rules as they were written.
    pub(crate) fn partial_without_notice(gap: impl Into<String>) -> Self {
        Self { notice: None, ..Self::partial(gap) }
    }

    pub(crate) fn notice(&self) -> Option<&str> {
        self.notice.as_deref()
    }

    /// Left to what `gap` names.
    pub fn delegated(gap: impl Into<String>) -> Self {
        Self::new(Level::Delegated, gap.into())
    }

    /// Not kept, for the reason `gap`.
    pub fn none(gap: impl Into<String>) -> Self {
        Self::new(Level::None, gap.into())
    }

    /// The weaker level, with both gaps.
    pub(crate) fn and(self, other: Self) -> Self {
        let both = |first: Option<String>, second| match (first, second) {
            (Some(first), Some(second)) if first != second => Some(format!("{first}; {second}")),
            (first, second) => first.or(second),
        };
        let (gap, notice) = (both(self.gap, other.gap), both(self.notice, other.notice));
        Self { level: self.level.min(other.level), gap, notice }
    }

    /// As [`and`](Self::and), if the gap `applies`.
    pub(crate) fn and_if(self, applies: bool, other: Self) -> Self {
        if applies { self.and(other) } else { self }
    }

    /// How well the guarantee is kept.
    pub fn level(&self) -> Level {
        self.level
    }

    /// What is missing.
    pub fn gap(&self) -> Option<&str> {
        self.gap.as_deref()
    }
}

impl fmt::Display for Rating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.gap {
            Some(gap) => write!(f, "{} ({gap})", self.level),
            None => self.level.fmt(f),
        }
    }
}

/// The rating of each guarantee, and of each limit that was set.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Enforcement(BTreeMap<Guarantee, Rating>);

impl Enforcement {
    /// The rating of one guarantee; `None` for a limit that was not set.
    pub fn get(&self, guarantee: Guarantee) -> Option<&Rating> {
        self.0.get(&guarantee)
    }

    /// Every rating, in a fixed order.
    pub fn iter(&self) -> impl Iterator<Item = (Guarantee, &Rating)> {
        self.0.iter().map(|(&guarantee, rating)| (guarantee, rating))
    }

    /// Rates `guarantee`, but never higher than it already is.
    pub fn rate(&mut self, guarantee: Guarantee, rating: Rating) {
        let rating = match self.0.remove(&guarantee) {
            Some(known) => known.and(rating),
            None => rating,
        };
        self.0.insert(guarantee, rating);
    }
}

/// Of two ratings for one guarantee the weaker level stands, and both gaps are kept.
impl FromIterator<(Guarantee, Rating)> for Enforcement {
    fn from_iter<I: IntoIterator<Item = (Guarantee, Rating)>>(ratings: I) -> Self {
        let mut enforcement = Self::default();
        for (guarantee, rating) in ratings {
            enforcement.rate(guarantee, rating);
        }
        enforcement
    }
}

impl fmt::Display for Enforcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|(guarantee, rating)| writeln!(f, "{guarantee:<16} {rating}"))
    }
}
