//! Reading the sources into a configuration.

use std::ffi::OsStr;
use std::path::Path;

use crate::document::Document;
use crate::files::{self, Author, absolute};
use crate::layer::Entry;
use crate::node::Context;
use crate::place::Place;
use crate::reference::Reference;
use crate::{Approval, Config, Error, ErrorKind, Grants, PROJECT_FILE, Result, Sources};
use crate::{encoding, invalid, toml_file, trust, variables};

impl Sources {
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
        let Some(bytes) = &config.untrusted else {
            return Err(missing(&config.sources.project.join(PROJECT_FILE)));
        };
        let (dir, project) = (config.sources.records()?, &config.sources.project);
        trust::record(dir, project, bytes, config.requests())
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
        let mut user = self.read_user_file(&self.project)?;
        // They are the user's own, and give way to all else.
        for dir in self.grants_dir.iter().filter(|dir| dir.exists()) {
            for project in [Some(&*self.project), None] {
                let granted =
                    Grants::new(dir, project).standing(&self.project, self.home.as_deref())?;
                user.top.splice(..0, granted);
            }
        }
        let file;
        let (mut untrusted, mut named_file) = (None, None);
        if let Some(path) = &self.config_file {
            let full = absolute(path)?;
            file = self.read_config_file(path, &full)?;
            named_file = Some(full).filter(|path| path.is_file() && !path.starts_with("/dev/fd"));
        } else {
            (file, untrusted) = self.read_project_file(PROJECT_FILE, &self.project)?;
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
        let mut config = Config { sources: self, user, file, later, chosen, untrusted, named_file };
        for project in std::mem::take(&mut config.sources.enclosing) {
            config.inherit(&config.sources.read_enclosing(&project)?)?;
        }
        Ok(config)
    }

    /// The files as they read for `project`, which is around this one.
    fn read_enclosing(&self, project: &Path) -> Result<Config> {
        let user = self.read_user_file(project)?;
        let (file, _) =
            self.read_project_file(&project.join(PROJECT_FILE).to_string_lossy(), project)?;
        file.check_references(&user)?;
        Ok(Config { user, file, ..Config::default() })
    }

    /// The file in `project`, and the very bytes that were parsed.
    fn read_project_file(&self, name: &str, project: &Path) -> Result<(Document, Option<Vec<u8>>)> {
        let read = || files::read(&project.join(PROJECT_FILE), Author::Anyone);
        if self.finds_project_file
            && let Some(bytes) = self.vouched.as_ref().map_or_else(read, |it| it(project, &read))?
        {
            let text = encoding::decode_lines(name, &bytes)?;
            return Ok((toml_file::document(&text, &self.context(name, project))?, Some(bytes)));
        }
        Ok((Document::default(), None))
    }

    fn read_user_file(&self, project: &Path) -> Result<Document> {
        let Some(path) = &self.user_file else { return Ok(Document::default()) };
        let Some(bytes) = files::read(path, Author::User)? else { return Ok(Document::default()) };
        let (name, full) = (path.to_string_lossy(), absolute(path)?);
        // The file's own folder never shows in a sandbox, so there is nothing in it to hide.
        let context = self.context(&name, full.parent().unwrap_or(&full));
        let context = Context { restricted_dir: project, ..context };
        let document = toml_file::document(&encoding::decode_lines(&name, &bytes)?, &context)?;
        check_user_file(&document, &name)?;
        Ok(document)
    }

    fn read_config_file(&self, path: &Path, full: &Path) -> Result<Document> {
        let bytes = files::read(path, Author::User)?.ok_or_else(|| missing(path))?;
        let name = path.to_string_lossy();
        let text = encoding::decode_lines(&name, &bytes)?;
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

fn missing(path: &Path) -> Error {
    let message = format!("{path:?} does not exist");
    Error::new(ErrorKind::MissingPath, message, "create it, or check the path")
}
