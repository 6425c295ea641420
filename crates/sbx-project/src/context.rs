//! Who is calling from where, and where their state is kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sbx_config::{Grants, Sources};
use sbx_detect::{CurrentUser, Environment, StateDirs, git};
use sbx_exec::{Caller, Error, ErrorKind};

use crate::options::ConfigFiles;

/// The calling program's view of the work.
pub trait Observer: Send + Sync {
    /// Something that the user should know. It may hold text from a sandbox, not yet escaped.
    fn notice(&self, text: &str);

    /// How far the build of an image has come. `None` follows its last step.
    #[cfg(unix)]
    fn progress(&self, _progress: Option<sbx_rootfs::Progress>) {}

    /// The variables with which a command that starts now continues the caller's trace.
    fn trace_variables(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}

/// The calling process.
#[derive(Clone)]
pub struct Context {
    /// Its variables.
    pub env: Environment,
    /// Its user.
    pub user: CurrentUser,
    /// The folders of that user's state.
    pub dirs: StateDirs,
    /// Its current directory.
    pub cwd: PathBuf,
    pub(crate) observer: Arc<dyn Observer>,
    changes: Option<String>,
    #[cfg_attr(not(unix), expect(dead_code))]
    gain_rights: fn() -> bool,
}

impl Context {
    /// This process, as it is now.
    pub fn current(observer: impl Observer + 'static) -> Result<Self, Error> {
        let Caller { env, user, cwd, .. } = Caller::current()?;
        let (dirs, observer) = (StateDirs::new(&env, &user), Arc::new(observer));
        Ok(Self { dirs, env, user, cwd, observer, changes: None, gain_rights: || false })
    }

    /// For a program that exists to manage workspaces, and so may change its own rights to do that.
    #[must_use]
    pub fn with_rights(self, gain_rights: fn() -> bool) -> Self {
        Self { gain_rights, ..self }
    }

    /// Makes the held changes those of this name, if there is one.
    pub fn with_changes(self, name: Option<&str>) -> Result<Self, Error> {
        name.map_or(Ok(()), |name| check_name(name, "held changes"))?;
        Ok(Self { changes: name.map(Into::into), ..self })
    }

    /// The name of the held changes, unless they are the project's usual ones.
    pub fn changes(&self) -> Option<&str> {
        self.changes.as_deref()
    }

    /// Gives the observer a notice.
    pub fn notice(&self, text: &str) {
        self.observer.notice(text);
    }

    /// [`notice`](Self::notice), for a sandbox to keep.
    pub(crate) fn notifier(&self) -> impl Fn(&str) + Send + Sync + use<> {
        let observer = self.observer.clone();
        move |text| observer.notice(text)
    }

    /// `path`, with the home directory for a leading `~`.
    pub fn expand(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| self.user.home.join(rest))
    }

    /// The folder `dir`, else the enclosing git work tree, else the current directory.
    pub fn project(&self, dir: Option<&Path>) -> PathBuf {
        match dir {
            Some(dir) => self.cwd.join(self.expand(dir)),
            None => {
                git::enclosing_work_tree(&self.cwd, &self.user.home).unwrap_or(&self.cwd).to_owned()
            }
        }
    }

    /// The configuration of [`project`](Self::project). Unless `dir` names it, a command may have
    /// made it a work tree, so it inherits from those around it.
    pub fn project_sources(&self, dir: Option<&Path>, files: &ConfigFiles) -> Sources {
        let project = self.project(dir);
        let around = |inner: &PathBuf| {
            git::enclosing_work_tree(inner.parent()?, &self.user.home).map(Path::to_owned)
        };
        let trees = std::iter::successors(dir.is_none().then(|| project.clone()), around);
        self.sources(&project, files).enclosing(trees.skip(1).collect())
    }

    /// As [`project`](Self::project), for a command that must not act on a mistyped folder.
    pub fn existing_project(&self, dir: Option<&Path>) -> Result<PathBuf, Error> {
        let project = self.project(dir);
        if project.is_dir() {
            return Ok(project);
        }
        let message = format!("the project {project:?} is not a folder");
        Err(Error::new(ErrorKind::MissingPath, message, "check the spelling"))
    }

    /// The user's configuration file.
    pub fn user_config(&self) -> PathBuf {
        self.dirs.config.join("config.toml")
    }

    /// What the user has granted for `project`, or without one for all.
    pub fn grants(&self, project: Option<&Path>) -> Grants {
        Grants::new(&self.dirs.config.join("grants"), project)
    }

    /// The configuration files and `SBX_*` variables for `project`.
    pub fn sources(&self, project: &Path, files: &ConfigFiles) -> Sources {
        let (env, real, home) = (self.env.clone(), project.to_owned(), self.user.home.clone());
        let sources = Sources::new(project)
            .home(&self.user.home)
            .trust_dir(self.dirs.config.join("trust"))
            .variables(self.env.iter())
            .guarded(move || {
                Some(git::Layout::detect_with(&env, &real.canonicalize().ok()?, &home).guarded)
            });
        #[cfg(target_os = "linux")]
        let sources = sources.vouched(crate::vouched::project_file_of_before(
            self.protected_stores(),
            self.notifier(),
        ));
        if let ConfigFiles::None = files {
            return sources;
        }
        let sources = sources.grants_dir(self.dirs.config.join("grants"));
        match files {
            ConfigFiles::UserAndProject => sources.user_file(self.user_config()).project_file(),
            ConfigFiles::UserAnd(file) => {
                sources.user_file(self.user_config()).config_file(self.cwd.join(file))
            }
            ConfigFiles::User | ConfigFiles::None => sources.user_file(self.user_config()),
        }
    }
}

/// Refuses a `name` that is not fit for a folder of sbx's.
pub(crate) fn check_name(name: &str, what: &str) -> Result<(), Error> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if (1..=64).contains(&name.len()) && name.bytes().all(is_plain) {
        return Ok(());
    }
    let message = format!("{name:?} is not a name for {what}");
    Err(Error::new(ErrorKind::Invalid, message, "use up to 64 letters, digits, - and _"))
}

#[cfg(unix)]
impl Context {
    /// The user's golden images.
    pub fn images(&self) -> sbx_rootfs::ImageStore {
        sbx_rootfs::ImageStore::new(self.dirs.data.join("images"))
    }

    /// The user's workspaces.
    pub fn workspaces(&self) -> sbx_workspace::WorkspaceStore {
        sbx_workspace::WorkspaceStore::new(self.dirs.data.join("workspaces"), self.images())
            .with_rights(self.gain_rights)
    }

    /// Where each project's changes to protected paths are held.
    #[cfg(target_os = "linux")]
    pub(crate) fn protected_stores(&self) -> PathBuf {
        self.dirs.data.join("protected")
    }

    /// The user's secrets.
    pub fn secrets(&self) -> sbx_workspace::SecretStore {
        sbx_workspace::SecretStore::new(self.dirs.data.join("secrets"))
            .key(self.env.get("SBX_SECRET_KEY").and_then(|key| key.to_str()))
    }
}
