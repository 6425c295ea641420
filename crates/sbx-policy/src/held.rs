//! Protected paths whose changes are held for review instead of being refused.

use std::path::PathBuf;

/// How a protected path would best be guarded, when changes are held.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Holding {
    /// By a check after the run, since everyday tools remove it, and a mount would stop them.
    Check,
    /// By a private copy in its place. A file becomes a link to its copy, which git follows.
    Copy,
    /// By a read-only mount, since no everyday tool writes it.
    Refuse,
}

/// A protected path of a plan that holds changes. With neither a copy nor a check, another rule or
/// the copy of a folder above it decides.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Held {
    /// The path as sbx's table or the [`Host`](crate::Host) gave it.
    pub name: PathBuf,
    /// The real path that it leads to, or a link on the way there.
    pub path: PathBuf,
    /// The outermost folder above it that the policy grants for writing.
    pub root: PathBuf,
    /// The folder that the command gets in its place, or for a file the one with its copy.
    pub copy: Option<PathBuf>,
    /// Whether the command reaches the host's own, which is to be checked afterwards.
    pub is_checked: bool,
    /// Whether anything was there when the plan was made.
    pub exists: bool,
    /// Whether the policy grants exactly this path for writing, which lifts its protection.
    pub is_lifted: bool,
    /// The paths below it that have rules of their own.
    pub excepted: Vec<PathBuf>,
}
