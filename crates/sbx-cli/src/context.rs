//! Who is calling from where, and which project and configuration that means.

use std::path::{Path, PathBuf};

use sbx_config::Sources;
use sbx_detect::{CurrentUser, Environment, StateDirs, git};
use sbx_exec::{Caller, Error, ErrorKind};

use crate::options::SourceOptions;

pub(crate) struct Context {
    pub(crate) env: Environment,
    pub(crate) user: CurrentUser,
    pub(crate) dirs: StateDirs,
    pub(crate) cwd: PathBuf,
}

impl Context {
    pub(crate) fn current() -> Result<Self, Error> {
        let Caller { env, user, cwd } = Caller::current()?;
        Ok(Self { dirs: StateDirs::new(&env, &user), env, user, cwd })
    }

    pub(crate) fn into_caller(self) -> Caller {
        Caller { env: self.env, user: self.user, cwd: self.cwd }
    }

    /// The folder of `-C`, else the enclosing git work tree, else the current directory.
    pub(crate) fn project(&self, dir: Option<&Path>) -> PathBuf {
        match dir {
            Some(dir) => self.cwd.join(
                dir.strip_prefix("~")
                    .map_or_else(|_| dir.to_owned(), |rest| self.user.home.join(rest)),
            ),
            None => {
                git::enclosing_work_tree(&self.cwd, &self.user.home).unwrap_or(&self.cwd).to_owned()
            }
        }
    }

    /// As [`project`](Self::project), for a command that must not act on a mistyped folder.
    pub(crate) fn existing_project(&self, dir: Option<&Path>) -> Result<PathBuf, Error> {
        let project = self.project(dir);
        if project.is_dir() {
            return Ok(project);
        }
        let message = format!("the project {project:?} is not a folder");
        Err(Error::new(ErrorKind::MissingPath, message, "check the spelling"))
    }

    pub(crate) fn user_config(&self) -> PathBuf {
        self.dirs.config.join("config.toml")
    }

    /// The configuration files and `SBX_*` variables for `project`.
    pub(crate) fn sources(&self, project: &Path, options: &SourceOptions) -> Sources {
        let (real, home) = (project.to_owned(), self.user.home.clone());
        let sources = Sources::new(project)
            .home(&self.user.home)
            .trust_dir(self.dirs.config.join("trust"))
            .variables(self.env.iter())
            .guarded(move || Some(git::Layout::detect(&real.canonicalize().ok()?, &home).guarded));
        match &options.config {
            _ if options.no_config => sources,
            Some(file) => sources.user_file(self.user_config()).config_file(self.cwd.join(file)),
            // A workspace's files are its agent's, who must not configure the next run.
            None if options.workspace.is_some() => sources.user_file(self.user_config()),
            None => sources.user_file(self.user_config()).project_file(),
        }
    }
}
