//! Variables for the programs that sbx starts on the host.

use std::path::{Path, PathBuf};

use crate::Environment;
use crate::git::enclosing_work_tree;

/// The variables that list the places from which programs load code.
const CODE_PLACES: &[&str] = &[
    "PATH",
    "LD_LIBRARY_PATH",
    "DYLD_LIBRARY_PATH",
    "BASH_ENV",
    "PYTHONPATH",
    "PYTHONHOME",
    "VIRTUAL_ENV",
    "NODE_PATH",
    "RUBYLIB",
    "GEM_HOME",
    "GEM_PATH",
    "BUNDLE_GEMFILE",
    "PERL5LIB",
    "CLASSPATH",
];

impl Environment {
    /// The variables for a program on the host, which must load nothing that a sandbox wrote:
    /// `PATH`, `PYTHONPATH` and their kin lose relative entries and those that lead into `project`,
    /// or into a work tree around it, which may have been an earlier run's project.
    #[must_use]
    pub fn outside(&self, project: &Path) -> Self {
        let project = project.canonicalize().unwrap_or_else(|_| project.to_owned());
        let home = self.path("HOME").unwrap_or(Path::new("/"));
        let trees = std::iter::successors(Some(&*project), |inner| {
            enclosing_work_tree(inner.parent()?, home)
        });
        let project = trees.last().unwrap_or(&project);
        // Any folder on the way counts, since a link in the project can be pointed anywhere.
        let is_inside =
            |place: &Path| place.canonicalize().is_ok_and(|real| real.starts_with(project));
        let is_safe = |place: &PathBuf| place.is_absolute() && !place.ancestors().any(is_inside);
        let cleaned = self.iter().filter_map(|(name, value)| {
            if !CODE_PLACES.iter().any(|known| name.eq_ignore_ascii_case(known)) {
                return Some((name, value.to_owned()));
            }
            let kept = std::env::join_paths(std::env::split_paths(value).filter(is_safe)).ok()?;
            // An empty list would stand for the current directory.
            (!kept.is_empty()).then_some((name, kept))
        });
        cleaned.collect()
    }
}
