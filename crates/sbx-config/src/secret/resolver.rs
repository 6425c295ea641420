//! Fetching a secret's value from its source.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use sbx_policy::Origin;

use crate::files::{self, Author, MAX_BYTES};
use crate::{Error, ErrorKind, Result, SecretSource, encoding, invalid};

/// Fetches secrets for one run.
#[derive(Clone, Copy)]
pub struct SecretResolver<'a> {
    project: &'a Path,
    variables: &'a [(OsString, OsString)],
    is_unattended: bool,
}

impl fmt::Debug for SecretResolver<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretResolver").field("project", &self.project).finish_non_exhaustive()
    }
}

impl<'a> SecretResolver<'a> {
    /// For a run in `project`, by a caller whose environment is `variables`.
    pub fn new(project: &'a Path, variables: &'a [(OsString, OsString)]) -> Self {
        Self { project, variables, is_unattended: false }
    }

    /// Whether a sandbox is running, which has the terminal and may have changed the project.
    #[must_use]
    pub fn unattended(self, is_unattended: bool) -> Self {
        Self { is_unattended, ..self }
    }

    /// The value of `source`, which was named at `origin`. `store` looks a `store:` name up.
    ///
    /// The line end after a file's text or a command's output is dropped. An empty value is an
    /// error, and no error holds a value.
    pub fn resolve(
        &self,
        source: &SecretSource,
        origin: &Origin,
        store: impl FnOnce(&str) -> Result<OsString>,
    ) -> Result<OsString> {
        let value = match source {
            SecretSource::Store(name) => store(name),
            SecretSource::Env(name) => self.variable(name).map(OsStr::to_owned).ok_or_else(|| {
                invalid("the variable is not set", "export it, or name another source")
            }),
            SecretSource::File(path) => self.read(path).and_then(|bytes| text(&bytes)),
            SecretSource::Command(command) => self.run(command, origin).and_then(|out| text(&out)),
        };
        let checked = value.and_then(|value| match value.as_encoded_bytes() {
            [] => Err(invalid("it is empty", "give it a value")),
            bytes if bytes.contains(&0) => {
                Err(invalid("it holds a NUL byte", "save it as UTF-8, or encode it as base64"))
            }
            _ => Ok(value),
        });
        checked.map_err(|error| {
            let message = format!("cannot get the secret {source} ({origin}): {}", error.message());
            Error::new(error.kind(), crate::node::printable(&message), error.hint())
        })
    }

    fn variable(&self, name: &str) -> Option<&'a OsStr> {
        self.variables.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.as_os_str())
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let path = files::absolute(path)?;
        // In the project, a sandbox could have swapped the file for a link to any other.
        let real_project = self.project.canonicalize().ok();
        let is_project =
            |dir: &&Path| real_project.is_some() && dir.canonicalize().ok() == real_project;
        let inside = path.ancestors().filter(is_project).last();
        let mut below = path.ancestors().take_while(|place| Some(*place) != inside);
        if inside.is_some() && below.any(Path::is_symlink) {
            return Err(Error::new(
                ErrorKind::Forbidden,
                "its path passes a link that a sandbox could have made",
                "name the file by its real path",
            ));
        }
        let author = if inside.is_some() { Author::Anyone } else { Author::User };
        files::read(&path, author)?.ok_or_else(|| {
            Error::new(ErrorKind::MissingPath, "the file does not exist", "check the path")
        })
    }

    fn run(&self, script: &str, origin: &Origin) -> Result<Vec<u8>> {
        let failed = |problem: String| {
            Error::new(ErrorKind::Setup, problem, "run the command by itself to see why")
        };
        let (shell, flag) = if cfg!(windows) { ("cmd.exe", "/C") } else { ("/bin/sh", "-c") };
        let mut command = Command::new(shell);
        command.args([flag, script]).env_clear().envs(self.variables.iter().cloned());
        // Trust covers the command's text, not scripts or settings in the project.
        if *origin != Origin::Caller || self.is_unattended {
            let home = self.variable("HOME").map(Path::new).filter(|home| home.is_dir());
            command.current_dir(home.unwrap_or(Path::new("/")));
        }
        // In the background it cannot read the terminal, from which the sandbox gets every key.
        #[cfg(unix)]
        if self.is_unattended {
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
            command.env_remove("GPG_TTY").stderr(Stdio::null());
        }
        // Standard input belongs to the sandboxed command; a prompt can use the terminal.
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut child = child.map_err(|cause| failed(format!("{shell} cannot start: {cause}")))?;
        let mut output = Vec::new();
        let read = child.stdout.take().map(|out| out.take(MAX_BYTES + 1).read_to_end(&mut output));
        if output.len() as u64 > MAX_BYTES {
            child.kill().and_then(|()| child.wait()).ok();
            return Err(files::too_large("its output"));
        }
        match child.wait().and_then(|status| read.transpose().map(|_| status)) {
            Ok(status) if status.success() => Ok(output),
            Ok(status) if status.code() == Some(127) => Err(Error::new(
                ErrorKind::Setup,
                format!("the command ended with {status}"),
                "install its program outside the project, whose folders are taken off PATH here",
            )),
            Ok(status) => Err(failed(format!("the command ended with {status}"))),
            Err(cause) => Err(failed(format!("its output cannot be read: {cause}"))),
        }
    }
}

fn text(bytes: &[u8]) -> Result<OsString> {
    match encoding::decode("its text", bytes) {
        Ok(text) => Ok(text.trim_end_matches(['\r', '\n']).into()),
        #[cfg(unix)]
        Err(_) => {
            let bytes = bytes.strip_suffix(b"\n").unwrap_or(bytes);
            Ok(std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec()))
        }
        #[cfg(not(unix))]
        Err(error) => Err(error),
    }
}
