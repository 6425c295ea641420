//! Where the configuration comes from, and loading it.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

use crate::config::Found;
use crate::document::{Document, Reference};
use crate::files::{self, Author};
use crate::layer::{Entry, Place};
use crate::node::Context;
use crate::{Approval, Config, Error, ErrorKind, PROJECT_FILE, Result, Setting};
use crate::{encoding, invalid, toml_file, trust, variables};

pub(crate) type Guarded = Box<dyn Fn() -> Option<Vec<PathBuf>> + Send + Sync>;

/// The inputs of a [`Config`]. Nothing is read that is not named here.
#[must_use]
#[derive(Default)]
pub struct Sources {
    pub(crate) project: PathBuf,
    pub(crate) home: Option<PathBuf>,
    user_file: Option<PathBuf>,
    pub(crate) trust_dir: Option<PathBuf>,
    finds_project_file: bool,
    config_file: Option<PathBuf>,
    stored: Option<(String, String)>,
    variables: Vec<(OsString, OsString)>,
    flags: Vec<Setting>,
    defaults: Vec<Setting>,
    pub(crate) guarded: Option<Guarded>,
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

    /// Tells which paths git runs or obeys, such as a `core.hooksPath`, or `None` if unknown.
    ///
    /// It is called only when an untrusted file grants writing inside the project. Without an
    /// answer, every such grant needs trust.
    pub fn guarded(self, paths: impl Fn() -> Option<Vec<PathBuf>> + Send + Sync + 'static) -> Self {
        Self { guarded: Some(Box::new(paths)), ..self }
    }

    /// Reads and checks every source. An untrusted file that widens is [`ErrorKind::Forbidden`].
    pub fn load(self) -> Result<Config> {
        let mut config = self.read()?;
        if config.untrusted.is_some() && config.may_widen() {
            if config.is_recorded()? {
                config.untrusted = None;
            } else {
                config.refuse(config.requests())?;
            }
        }
        Ok(config)
    }

    /// Records the project's file as trusted, exactly as it is now, and tells what that allows.
    pub fn trust(self) -> Result<Approval> {
        let config = Self { config_file: None, ..self.project_file() }.read()?;
        let Some(found) = &config.untrusted else {
            return Err(missing(&config.sources.project.join(PROJECT_FILE)));
        };
        let (dir, project) = (config.sources.records()?, &config.sources.project);
        trust::record(dir, project, &found.bytes, config.requests())
    }

    /// Forgets that the project's file was trusted, and tells whether it was.
    pub fn revoke(self) -> Result<bool> {
        trust::revoke(self.records()?, &self.project)
    }

    fn records(&self) -> Result<&Path> {
        let dir = self.trust_dir.as_deref();
        dir.ok_or_else(|| invalid("there is no folder for trust records", "set HOME or SBX_HOME"))
    }

    fn context<'a>(&'a self, name: &str, dir: &'a Path) -> Context<'a> {
        Context::new(name, dir, &self.project, self.home.as_deref())
    }

    fn read(mut self) -> Result<Config> {
        let user = self.read_user_file()?;
        let (mut file, mut untrusted, mut named_file) = (Document::default(), None, None);
        if let Some(path) = &self.config_file {
            let full = absolute(path)?;
            file = self.read_config_file(path, &full)?;
            named_file = Some(full).filter(|path| path.is_file() && !path.starts_with("/dev/fd"));
        } else if self.finds_project_file
            && let Some(bytes) = files::read(&self.project.join(PROJECT_FILE), Author::Anyone)?
        {
            let context = self.context(PROJECT_FILE, &self.project);
            file = toml_file::document(&encoding::decode(PROJECT_FILE, &bytes)?, &context)?;
            untrusted = Some(Found { bytes });
        }
        file.check_references(&user)?;

        let mut later = match &self.stored {
            Some((name, text)) => toml_file::options(text, &self.context(name, &self.project))?,
            None => Vec::new(),
        };
        later.extend(variables::entries(&self.variables, &self.project, self.home.as_deref())?);
        let flags = self.flags.drain(..).map(|flag| flag.with_home(self.home.as_deref()));
        later.extend(flags.map(|setting| Entry { setting, place: Place::Flag }));
        let place = Place::Default("this command's default");
        later
            .extend(self.defaults.drain(..).map(|setting| Entry { setting, place: place.clone() }));
        let chosen = self.variables.iter().find(|(name, _)| name == variables::SANDBOX);
        let chosen = chosen.map(|(_, value)| Reference {
            name: value.to_string_lossy().into_owned(),
            place: Place::Variable(variables::SANDBOX.into()),
        });
        Ok(Config { sources: self, user, file, later, chosen, untrusted, named_file })
    }

    fn read_user_file(&self) -> Result<Document> {
        let Some(path) = &self.user_file else { return Ok(Document::default()) };
        let Some(bytes) = files::read(path, Author::User)? else { return Ok(Document::default()) };
        let (name, full) = (path.to_string_lossy(), absolute(path)?);
        // The file's own folder never shows in a sandbox, so there is nothing in it to hide.
        let context = self.context(&name, full.parent().unwrap_or(&full));
        let context = Context { restricted_dir: &self.project, ..context };
        let document = toml_file::document(&encoding::decode(&name, &bytes)?, &context)?;
        check_user_file(&document, &name)?;
        Ok(document)
    }

    fn read_config_file(&self, path: &Path, full: &Path) -> Result<Document> {
        let bytes = files::read(path, Author::User)?.ok_or_else(|| missing(path))?;
        let name = path.to_string_lossy();
        let text = encoding::decode(&name, &bytes)?;
        let context = self.context(&name, full.parent().unwrap_or(full));
        if !is_yaml(path, &text) {
            return toml_file::document(&text, &context);
        }
        #[cfg(feature = "yaml")]
        return crate::visor::document(&text, &context);
        #[cfg(not(feature = "yaml"))]
        Err(invalid(format!("{name} is YAML, which this build cannot read"), "enable `yaml`"))
    }
}

pub(crate) fn check_user_file(document: &Document, name: &str) -> Result<()> {
    if let Some(step) = document.steps.first() {
        let message = format!("{name} defines the step {:?}", step.name());
        return Err(invalid(message, "move steps to a project's sbx.toml"));
    }
    document.check_references(&Document::default())
}

/// The extension decides; without one of ours, the first line that is not a comment does.
pub(crate) fn is_yaml(path: &Path, text: &str) -> bool {
    match path.extension().map(OsStr::to_ascii_lowercase) {
        Some(extension) if extension == "toml" => false,
        Some(extension) if extension == "yaml" || extension == "yml" => true,
        _ => {
            let mut lines = text.lines().map(str::trim);
            lines.find(|line| !line.is_empty() && !line.starts_with('#')).is_some_and(|line| {
                line.starts_with("---") || line.matches([':', '=', '[']).next() == Some(":")
            })
        }
    }
}

pub(crate) fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| files::failed("find", path, &cause))
}

fn missing(path: &Path) -> Error {
    let message = format!("{path:?} does not exist");
    Error::new(ErrorKind::MissingPath, message, "create it, or check the path")
}
