//! What the user has granted with `sbx allow`: options in a file for each project, and one for all.

use std::path::{Path, PathBuf};

use crate::files::{self, Author};
use crate::layer::Entry;
use crate::node::Context;
use crate::{Result, Setting, Shown, encoding, invalid, merge_stored, toml_file, trust};

/// The grants for one project, or for all.
#[derive(Debug, Clone)]
pub struct Grants {
    file: PathBuf,
    project: Option<PathBuf>,
}

impl Grants {
    /// Those in the folder `dir` for `project`, or without one those for every project.
    pub fn new(dir: &Path, project: Option<&Path>) -> Self {
        let project = project.map(|path| path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        let key = project.as_ref().map(|path| trust::sha256(path.as_os_str().as_encoded_bytes()));
        Self { file: dir.join(key.as_deref().unwrap_or("global")).with_extension("toml"), project }
    }

    /// The file that holds them, whose name is the project's alone.
    pub fn file(&self) -> &Path {
        &self.file
    }

    fn entries(&self, project: &Path, home: Option<&Path>) -> Result<Vec<Entry>> {
        let Some(bytes) = files::read(&self.file, Author::User)? else { return Ok(Vec::new()) };
        let name = self.file.to_string_lossy();
        let context = Context::new(&name, project, project, home);
        toml_file::options(&encoding::decode_lines(&name, &bytes)?, &context)
    }

    /// Those that apply to a run. A granted path that has gone must not stop every run.
    pub(crate) fn standing(&self, project: &Path, home: Option<&Path>) -> Result<Vec<Entry>> {
        use Setting::{Cache, Device, Read, Socket, Write};
        let mut entries = self.entries(project, home)?;
        entries.retain(|entry| match &entry.setting {
            Read(path) | Write(path) | Cache(path) | Socket(path) | Device(path) => path.exists(),
            _ => true,
        });
        Ok(entries)
    }

    fn settings(&self) -> Result<Vec<Setting>> {
        Ok(self
            .entries("".as_ref(), Some("~".as_ref()))?
            .into_iter()
            .map(|it| it.setting)
            .collect())
    }

    /// Each grant, as it is shown to people.
    pub fn show(&self) -> Result<Vec<Shown>> {
        Ok(self
            .entries("".as_ref(), Some("~".as_ref()))?
            .iter()
            .map(crate::selection::shown)
            .collect())
    }

    /// Adds `flags`, whose relative paths start at `cwd`.
    pub fn add(&self, flags: &[Setting], cwd: &Path) -> Result<()> {
        let _lock = files::lock_folder_of(&self.file)?;
        let flags = flags.iter().map(|flag| absolute(flag, cwd));
        self.save(&Vec::from_iter(self.settings()?.into_iter().chain(flags)))
    }

    /// Withdraws `flags`, or with none everything.
    pub fn revoke(&self, flags: &[Setting], cwd: &Path) -> Result<()> {
        let _lock = files::lock_folder_of(&self.file)?;
        let mut kept = if flags.is_empty() { Vec::new() } else { self.settings()? };
        for flag in flags.iter().map(|flag| absolute(flag, cwd)) {
            let at = kept.iter().position(|setting| *setting == flag).ok_or_else(|| {
                let message = format!("{} {} is not granted here", flag.key(), flag.display());
                invalid(message, "see `sbx allow --list`")
            })?;
            kept.remove(at);
        }
        self.save(&kept)
    }

    fn save(&self, settings: &[Setting]) -> Result<()> {
        let scope = self.project.as_ref().map_or("every project".into(), |it| format!("{it:?}"));
        let text =
            format!("# sbx allow, for {scope}\n{}", merge_stored("", settings, "/".as_ref())?);
        files::replace(&self.file, text.as_bytes())
    }
}

fn absolute(flag: &Setting, cwd: &Path) -> Setting {
    let mut flag = flag.clone();
    if let Some(path) = flag.host_path_mut() {
        // The real path, since a command could redirect a link or a `..` through its own folders.
        let whole = cwd.join(&path);
        *path = whole.canonicalize().unwrap_or_else(|_| whole.components().collect());
    }
    flag
}
