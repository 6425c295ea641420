//! What is known about one protected file.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use sbx_protected::Rule;
use serde::{Deserialize, Serialize};

use super::item::Origin;
use crate::stamp::{Stamp, Time};
use crate::stored::Escaped;

/// How many versions of one file are remembered as the user's.
const MAX_KNOWN: usize = 100;
/// The coarsest clock of a file system, within which a second write leaves the same times.
const TICK_SECONDS: i64 = 2;

/// A file's or a link's contents and mode. `None` in its place means that there is no file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Version {
    pub(super) hash: String,
    /// The type and the permissions.
    pub(super) mode: u32,
}

impl Version {
    pub(super) fn is_link(&self) -> bool {
        rustix::fs::FileType::from_raw_mode(self.mode) == rustix::fs::FileType::Symlink
    }

    /// Whether git would take the two for the same.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.hash == other.hash && (self.mode ^ other.mode) & 0o170_100 == 0
    }
}

/// What was at one place at the last look.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Seen {
    pub(super) version: Version,
    pub(super) stamp: Stamp,
    /// Whether another write would be sure to change the stamp.
    pub(super) is_settled: bool,
}

impl Seen {
    pub(super) fn now(version: Version, stamp: Stamp) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        Self { version, stamp, is_settled: stamp.changed.0 + TICK_SECONDS < now }
    }
}

pub(super) fn version_of(seen: Option<&Seen>) -> Option<Version> {
    seen.map(|seen| seen.version.clone())
}

/// A change that waits for review.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Hold {
    pub(super) version: Option<Version>,
    /// The user's version that it was made on.
    pub(super) base: Option<Version>,
    pub(super) project: Escaped,
    /// When it was written to the host, which git's index may remember.
    pub(super) modified: Option<Time>,
    /// As the last command left it.
    pub(super) checkout: Option<Checkout>,
    /// Whether the user has left that checkout.
    #[serde(default)]
    pub(super) is_left: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Checkout {
    /// When the file's git directory was made, or else the project.
    pub(super) born: Option<Time>,
    /// The hash of `HEAD`, which names a branch or a commit.
    pub(super) head: Option<String>,
    /// The object that git has staged for the file.
    pub(super) staged: Option<String>,
}

impl Hold {
    pub(super) fn new(version: Option<Version>, base: Option<Version>, project: &Escaped) -> Self {
        Self {
            version,
            base,
            project: project.clone(),
            modified: None,
            checkout: None,
            is_left: false,
        }
    }

    /// Keeps it in conflict when a command puts its base back, as `git stash` does. One whose
    /// checkout was left still returns with that checkout.
    pub(super) fn overridden(self) -> Self {
        if self.is_left { self } else { Self { base: self.version.clone(), ..self } }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) origin: Origin,
    /// What the host has while no command runs.
    pub(super) trusted: Option<Version>,
    pub(super) hold: Option<Hold>,
    /// The versions that the user has had in place, the latest last.
    pub(super) known: Vec<Version>,
    pub(super) on_host: Option<Seen>,
    pub(super) in_copies: BTreeMap<Escaped, Seen>,
    /// The windows for whose commands the held version is on the host.
    pub(super) shown_for: BTreeSet<u32>,
}

impl Record {
    pub(super) fn new(origin: Origin) -> Self {
        let (known, in_copies, shown_for) = Default::default();
        Self { origin, trusted: None, hold: None, known, on_host: None, in_copies, shown_for }
    }

    pub(super) fn is_blank(&self) -> bool {
        *self == Self::new(self.origin.clone())
    }

    /// Whether the user has changed the file, or its checkout, since the held change was made.
    pub(super) fn conflicts(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.is_left || hold.base != self.trusted)
    }

    /// What commands see. The user's later change wins over a held one.
    pub(super) fn inside(&self) -> &Option<Version> {
        self.hold.as_ref().filter(|_| !self.conflicts()).map_or(&self.trusted, |hold| &hold.version)
    }

    /// What the host should have at this moment.
    pub(super) fn outside(&self) -> &Option<Version> {
        if self.shown_for.is_empty() { &self.trusted } else { self.inside() }
    }

    /// Takes `version` for the user's own.
    pub(super) fn trust(&mut self, version: Option<Version>) {
        // A link may come back to lead to a file that a command has written meanwhile.
        let can_return = matches!(self.origin.rule, Rule::Program | Rule::Hooks);
        if let Some(version) = version.as_ref().filter(|it| can_return && !it.is_link()) {
            self.known.retain(|known| known != version);
            self.known.push(version.clone());
            self.known.drain(..self.known.len().saturating_sub(MAX_KNOWN));
        }
        self.trusted = version;
    }

    pub(super) fn note_time(&mut self, seen: Option<&Seen>) {
        if let Some(hold) = self.hold.as_mut().filter(|hold| hold.version == version_of(seen)) {
            hold.modified = seen.map(|seen| seen.stamp.modified);
        }
    }

    /// The time to give a file of `version`, if not the present.
    pub(super) fn modified(&self, version: &Version) -> Option<SystemTime> {
        let hold = self.hold.as_ref().filter(|hold| hold.version.as_ref() == Some(version))?;
        let (seconds, nanoseconds) = hold.modified?;
        let since = Duration::new(seconds.try_into().ok()?, nanoseconds.try_into().ok()?);
        SystemTime::UNIX_EPOCH.checked_add(since)
    }

    /// The versions whose contents may be needed.
    pub(super) fn versions(&self) -> impl Iterator<Item = &Version> {
        let held = self.hold.iter().flat_map(|hold| hold.version.iter().chain(&hold.base));
        let seen = self.on_host.iter().chain(self.in_copies.values()).map(|seen| &seen.version);
        self.trusted.iter().chain(held).chain(seen)
    }
}
