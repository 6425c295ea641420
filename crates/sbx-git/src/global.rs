//! The settings that apply to every repository of a user.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::config::{self, MAX_INCLUDE_DEPTH, Setting};

/// The system's and the user's configuration, with every file that they may include.
#[derive(Debug)]
pub struct Global {
    pub(crate) home: PathBuf,
    pub(crate) xdg_dir: PathBuf,
    /// The files that git reads for every repository, in its order.
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) files: Files,
}

/// Configuration files by their paths, whether or not each exists.
pub(crate) type Files = BTreeMap<PathBuf, Vec<Setting>>;

impl Global {
    /// Reads the files that git would for a user with this home and these variables.
    pub fn read<'e>(variable: impl Fn(&str) -> Option<&'e OsStr>, home: &Path) -> Self {
        let path = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let xdg_dir = path("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git");
        let system = variable("GIT_CONFIG_NOSYSTEM").is_none().then(|| "/etc/gitconfig".into());
        let own = match path("GIT_CONFIG_GLOBAL") {
            Some(path) => vec![path],
            None => vec![xdg_dir.join("config"), home.join(".gitconfig")],
        };
        let roots: Vec<PathBuf> = system.into_iter().chain(own).collect();
        let files = with_includes(roots.clone(), home);
        Self { home: home.to_owned(), xdg_dir, roots, files }
    }

    /// The user's own ignore rules.
    pub(crate) fn excludes_file(&self) -> PathBuf {
        let named = self.files.values().flatten().rfind(|it| it.is("core.excludesfile"));
        named.map_or_else(|| self.xdg_dir.join("ignore"), |it| it.path(&self.home, &self.home))
    }
}

/// The files `roots`, and all that they include under any condition.
pub(crate) fn with_includes(roots: Vec<PathBuf>, home: &Path) -> Files {
    const MAX_FILES: usize = 1_000;
    let (mut files, mut level) = (Files::new(), roots);
    for _ in 0..=MAX_INCLUDE_DEPTH {
        for path in std::mem::take(&mut level) {
            if files.len() < MAX_FILES && !files.contains_key(&path) {
                let (settings, folder) = (config::read(&path), path.parent().unwrap_or(&path));
                let includes = settings.iter().filter(|setting| setting.is_include());
                level.extend(includes.map(|setting| setting.path(folder, home)));
                files.insert(path, settings);
            }
        }
    }
    files
}
