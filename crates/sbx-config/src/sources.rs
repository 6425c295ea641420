//! Where the configuration comes from.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

use crate::{Result, Setting, variables};

pub(crate) type Guarded = Box<dyn Fn() -> Option<Vec<PathBuf>> + Send + Sync>;
/// A file's bytes, or `None` if it does not exist.
type Contents = Result<Option<Vec<u8>>>;
pub(crate) type Vouched = Box<dyn Fn(&Path, &dyn Fn() -> Contents) -> Contents + Send + Sync>;

/// The inputs of a [`Config`](crate::Config). Nothing is read that is not named here.
#[must_use]
#[derive(Default)]
pub struct Sources {
    pub(crate) project: PathBuf,
    pub(crate) enclosing: Vec<PathBuf>,
    pub(crate) home: Option<PathBuf>,
    pub(crate) user_file: Option<PathBuf>,
    pub(crate) trust_dir: Option<PathBuf>,
    pub(crate) grants_dir: Option<PathBuf>,
    pub(crate) finds_project_file: bool,
    pub(crate) config_file: Option<PathBuf>,
    pub(crate) stored: Option<(String, String)>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) flags: Vec<Setting>,
    pub(crate) defaults: Vec<Setting>,
    pub(crate) guarded: Option<Guarded>,
    pub(crate) vouched: Option<Vouched>,
}

impl fmt::Debug for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sources").field("project", &self.project).finish_non_exhaustive()
    }
}

impl Sources {
    /// No sources yet, for the project at the absolute path `project`.
    pub fn new(project: impl Into<PathBuf>) -> Self {
        Self { project: project.into(), ..Self::default() }
    }

    /// The projects around this one, whose restrictions it inherits.
    pub fn enclosing(self, projects: Vec<PathBuf>) -> Self {
        Self { enclosing: projects, ..self }
    }

    /// The folder that `~` stands for.
    pub fn home(self, home: impl Into<PathBuf>) -> Self {
        Self { home: Some(home.into()), ..self }
    }

    /// Reads the user's `config.toml` at `path`, if it exists.
    pub fn user_file(self, path: impl Into<PathBuf>) -> Self {
        Self { user_file: Some(path.into()), ..self }
    }

    /// Reads the project's `sbx.toml`, if it exists. It may only tighten until it is trusted.
    pub fn project_file(self) -> Self {
        Self { finds_project_file: true, ..self }
    }

    /// The folder of trust records. No sandbox may be able to write it.
    pub fn trust_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { trust_dir: Some(dir.into()), ..self }
    }

    /// Reads the [`Grants`](crate::Grants) in this folder, which no sandbox may be able to write.
    pub fn grants_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { grants_dir: Some(dir.into()), ..self }
    }

    /// Reads this TOML or Visor file in place of the project's. It is trusted.
    pub fn config_file(self, path: impl Into<PathBuf>) -> Self {
        Self { config_file: Some(path.into()), ..self }
    }

    /// Adds a stored policy: trusted TOML options, with `name` standing for it in origins.
    pub fn stored(self, name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { stored: Some((name.into(), text.into())), ..self }
    }

    /// Takes the `SBX_*` options from the caller's variables.
    pub fn variables<N, V>(mut self, variables: impl IntoIterator<Item = (N, V)>) -> Self
    where
        N: AsRef<OsStr>,
        V: AsRef<OsStr>,
    {
        for (name, value) in variables {
            if variables::is_ours(name.as_ref(), value.as_ref()) {
                self.variables.push((name.as_ref().into(), value.as_ref().into()));
            }
        }
        self
    }

    /// Adds flags, which win over everything else.
    pub fn flags(mut self, flags: impl IntoIterator<Item = Setting>) -> Self {
        self.flags.extend(flags);
        self
    }

    /// Adds settings that give way to everything else.
    pub fn defaults(mut self, defaults: impl IntoIterator<Item = Setting>) -> Self {
        self.defaults.extend(defaults);
        self
    }

    /// Gives the contents to use for a project's file, given the project and a way to read the
    /// file, which a command that is running may have written.
    pub fn vouched(
        self,
        contents: impl Fn(&Path, &dyn Fn() -> Contents) -> Contents + Send + Sync + 'static,
    ) -> Self {
        Self { vouched: Some(Box::new(contents)), ..self }
    }

    /// Tells which paths git runs or obeys, such as a `core.hooksPath`, or `None` if unknown.
    ///
    /// It is called only when an untrusted file grants writing inside the project. Without an
    /// answer, every such grant needs trust.
    pub fn guarded(self, paths: impl Fn() -> Option<Vec<PathBuf>> + Send + Sync + 'static) -> Self {
        Self { guarded: Some(Box::new(paths)), ..self }
    }
}
