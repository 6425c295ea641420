//! The variables that detection goes by.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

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

/// A set of environment variables: the process's own, or a made-up one.
#[derive(Clone, Default)]
pub struct Environment(Vec<(OsString, OsString)>);

impl Environment {
    /// The variables of this process.
    pub fn current() -> Self {
        std::env::vars_os().collect()
    }

    /// Every variable.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// The value of `name`, unless it is unset or empty.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let is_it = |known: &OsStr| {
            if cfg!(windows) { known.eq_ignore_ascii_case(name) } else { known == name }
        };
        self.iter().find(|(known, value)| is_it(known) && !value.is_empty()).map(|(_, value)| value)
    }

    /// The value of `name`, if it is an absolute path.
    pub fn path(&self, name: &str) -> Option<&Path> {
        self.get(name).map(Path::new).filter(|path| path.is_absolute())
    }

    /// The absolute folders of `PATH`. A relative one would be whatever the project holds.
    pub fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.get("PATH").unwrap_or_default()).filter(|dir| dir.is_absolute())
    }

    /// Every executable called `name` on the [`search_path`](Self::search_path), in order.
    pub fn programs(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let file = format!("{name}{}", std::env::consts::EXE_SUFFIX);
        self.search_path().map(move |dir| dir.join(&file)).filter(|path| is_executable(path))
    }

    /// The first of [`programs`](Self::programs).
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.programs(name).next()
    }

    /// The variables for a program on the host, which must load nothing that a sandbox wrote:
    /// `PATH`, `PYTHONPATH` and their kin lose relative entries and those that lead into `project`,
    /// or into a work tree around it, which may have been an earlier run's project.
    #[must_use]
    pub fn outside(&self, project: &Path) -> Self {
        let project = project.canonicalize().unwrap_or_else(|_| project.to_owned());
        let home = self.path("HOME").unwrap_or(Path::new("/"));
        let trees = std::iter::successors(Some(&*project), |inner| {
            crate::git::enclosing_work_tree(inner.parent()?, home)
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

fn is_executable(path: &Path) -> bool {
    #[cfg(unix)]
    if nix::unistd::access(path, nix::unistd::AccessFlags::X_OK).is_err() {
        return false;
    }
    path.is_file()
}

impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// Shows names only, since a value may be a secret.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|(name, _)| name)).finish()
    }
}
