//! The kinds of place that tools need.

use std::path::PathBuf;

/// A place that tools need. It may not exist.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tool {
    /// Programs and libraries, to be read.
    Toolchain(PathBuf),
    /// A package cache that an offline build only reads.
    Cache(PathBuf),
    /// A package cache that its tool must be able to write.
    WrittenCache(PathBuf),
    /// A tool's home, which also holds credentials and so must be replaced by an empty one.
    Home(PathBuf),
    /// A configuration file, with its credentials removed.
    Config(PathBuf, Vec<u8>),
}
