//! The part of a project that a call is about. Its cost follows that part, not the whole layer.

use std::path::PathBuf;

/// Paths in the project, each with all that is below it and the folders on the way to it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Scope {
    /// Sorted, and none is below another.
    tops: Vec<PathBuf>,
}

impl Scope {
    pub(crate) fn whole() -> Self {
        Self::from_iter([PathBuf::new()])
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.tops.first().is_some_and(|top| top.as_os_str().is_empty())
    }

    pub(crate) fn tops(&self) -> &[PathBuf] {
        &self.tops
    }
}

impl FromIterator<PathBuf> for Scope {
    fn from_iter<I: IntoIterator<Item = PathBuf>>(paths: I) -> Self {
        let mut tops: Vec<_> = paths.into_iter().collect();
        tops.sort();
        tops.dedup_by(|path, top| path.starts_with(top));
        Self { tops }
    }
}
