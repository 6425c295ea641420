//! The file that a container's `start` script turns into a command.

use std::ffi::{OsStr, OsString};

use sbx_launch::job::Job;
use sbx_policy::{Error, ErrorKind, MountKind, Plan};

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
    pub(super) fn generate_files(&mut self, plan: &Plan) -> &mut Self {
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
