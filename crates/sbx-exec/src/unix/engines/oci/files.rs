//! The run's private folder on the host, through which a container gets its commands and tells
//! how they started.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sbx_launch::unix::spec::{Content, Job, PrivateDir};
use sbx_policy::{Error, ErrorKind, MountKind, Plan};

use crate::os_error;

/// Where `files` appears inside, read-only. The scripts name it too.
pub(super) const FILES: &str = "/run/sbx";
/// Where `state` appears inside. What is in it is the command's word.
pub(super) const STATE: &str = "/run/sbx-state";

/// Init creates it, and removes it even if sbx is killed.
pub(super) struct RunDir(pub(super) PathBuf);

/// How far a command got.
pub(super) enum Start {
    Never,
    Missing,
    Denied,
    NoFolder,
    NoHome,
    Ran,
}

impl RunDir {
    pub(super) fn spec(&self) -> PrivateDir {
        let file = |text: &str| Content::File(text.into());
        let contents = [
            ("files", Content::Dir),
            ("files/start", file(include_str!("scripts/start.sh"))),
            ("files/signal", file(include_str!("scripts/signal.sh"))),
            ("state", Content::Dir),
            ("hidden", Content::Dir),
        ];
        let contents = contents.map(|(name, content)| (name.into(), content)).into();
        PrivateDir { path: self.0.clone().into(), contents }
    }

    pub(super) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf, Error> {
        let path = self.0.join(name);
        fs::write(&path, contents).map_err(|cause| os_error("write to the run's folder", cause))?;
        Ok(path)
    }

    /// Makes an unreadable stand-in for each hidden path, with room for the mounts inside it.
    pub(super) fn make_stand_ins(&self, plan: &Plan) -> io::Result<()> {
        let mounts = plan.mounts();
        for (index, mount) in mounts.iter().enumerate() {
            let MountKind::Hidden { is_dir, .. } = mount.kind else { continue };
            let stand_in = self.0.join("hidden").join(index.to_string());
            make(&stand_in, is_dir)?;
            let mut mode = 0;
            for inner in &mounts[index + 1..] {
                let Ok(rest) = inner.guest.strip_prefix(&mount.guest) else { break };
                let source = inner.kind.host_access().map(|(source, _)| source);
                make(&stand_in.join(rest), source.is_none_or(Path::is_dir))?;
                mode = 0o111;
            }
            fs::set_permissions(&stand_in, Permissions::from_mode(mode))?;
        }
        Ok(())
    }

    /// Writes the file that `start` turns into the command, and gives the command's state, which
    /// stays readable after the folder has gone.
    pub(super) fn write_command(&self, id: &str, script: &[u8]) -> Result<File, Error> {
        self.write(&format!("files/{id}"), script)?;
        // A container can write to this folder, so nothing that is already there is opened.
        File::create_new(self.0.join("state").join(id))
            .map_err(|cause| os_error("write to the run's folder", cause))
    }
}

fn make(path: &Path, is_dir: bool) -> io::Result<()> {
    if is_dir {
        return fs::create_dir_all(path);
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, "")
}

impl Start {
    pub(super) fn read(state: &File) -> Self {
        let mut said = Vec::new();
        let _ = state.take(64).read_to_end(&mut said);
        match said.split(|&byte| byte == b'\n').nth(1) {
            None => Self::Never,
            Some(b"missing") => Self::Missing,
            Some(b"denied") => Self::Denied,
            Some(b"folder") => Self::NoFolder,
            Some(b"home") => Self::NoHome,
            Some(_) => Self::Ran,
        }
    }
}

/// Shell code in which every outside word is quoted.
#[derive(Default)]
pub(super) struct Script(pub(super) Vec<u8>);

impl Script {
    pub(super) fn code(&mut self, code: &str) -> &mut Self {
        self.0.extend(code.as_bytes());
        self
    }

    fn quoted(&mut self, bytes: &[u8]) -> &mut Self {
        let pieces: Vec<_> = bytes.split(|&byte| byte == b'\'').collect();
        self.code("'").0.extend(pieces.join(br"'\''".as_slice()));
        self.code("'")
    }

    fn word(&mut self, word: impl AsRef<OsStr>) -> &mut Self {
        self.code(" ").quoted(word.as_ref().as_encoded_bytes())
    }

    fn words(&mut self, words: &[OsString]) -> &mut Self {
        words.iter().fold(self, Self::word)
    }

    /// Makes the plan's generated files and links. Mounted, they could not be replaced.
    pub(super) fn furnish(&mut self, plan: &Plan) -> &mut Self {
        for mount in plan.mounts() {
            let (MountKind::File { .. } | MountKind::Symlink { .. }, Some(parent)) =
                (&mount.kind, mount.guest.parent())
            else {
                continue;
            };
            self.code("[ -d").word(parent).code(" ] || mkdir -p").word(parent).code("\n");
            if let MountKind::File { contents } = &mount.kind {
                self.code("printf %s ").quoted(contents).code(" >");
            } else if let MountKind::Symlink { target } = &mount.kind {
                self.code("ln -s").word(target);
            }
            self.word(&mount.guest).code(" || sbx_fail home\n");
        }
        self
    }

    /// Becomes `job`. With `stays`, a missing folder leaves it where the container starts.
    pub(super) fn run(&mut self, job: &Job, stays: bool) -> Result<&mut Self, Error> {
        self.code("cd").word(&job.dir).code(" 2>/dev/null || ");
        self.code(if stays { ":" } else { "sbx_fail folder" }).code("\nunset OLDPWD\n");
        for (name, value) in &job.env {
            // `command` goes on where a shell keeps the name for itself, as bash does with UID.
            self.code("command export ").code(shell_name(name)?).code("=");
            self.quoted(value.as_encoded_bytes()).code("\n");
        }
        self.code("sbx_find").words(&job.programs).code("\n");
        Ok(self.code("exec \"$sbx_program\"").words(&job.args).code("\n"))
    }
}

fn shell_name(name: &OsStr) -> Result<&str, Error> {
    let is_plain = |name: &&str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    name.to_str().filter(is_plain).ok_or_else(|| {
        Error::new(
            ErrorKind::Invalid,
            format!("the variable {name:?} cannot be passed into a container"),
            "use a name of letters, digits and underscores, or leave it out",
        )
    })
}
