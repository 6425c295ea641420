//! A command to run in a sandbox, shaped like `std::process::Command`.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sbx_policy::{Error, ErrorKind};

use crate::{Child, Outcome, Sandbox, platform};

/// Linux refuses a single argument of 128 KiB, so a longer script travels in pieces.
const SCRIPT_PIECE: usize = 100 << 10;

/// Where a command runs.
#[derive(Clone)]
pub(crate) enum Target {
    Fresh(Sandbox),
    #[cfg(unix)]
    Instance(crate::Instance),
}

/// What a standard stream is connected to.
#[derive(Debug, Clone)]
pub struct Stdio(pub(crate) Stream);

#[derive(Debug, Clone)]
pub(crate) enum Stream {
    Inherit,
    Null,
    Piped,
    Capture,
    File(Arc<File>),
}

impl Stdio {
    /// The caller's own stream. A terminal is reached through one of the sandbox's own.
    pub fn inherit() -> Self {
        Self(Stream::Inherit)
    }

    /// Nothing.
    pub fn null() -> Self {
        Self(Stream::Null)
    }

    /// A pipe, whose other end is in the [`Child`].
    pub fn piped() -> Self {
        Self(Stream::Piped)
    }

    /// The [`Outcome`], which keeps the head and tail within the policy's limit on output.
    pub fn capture() -> Self {
        Self(Stream::Capture)
    }
}

impl From<File> for Stdio {
    fn from(file: File) -> Self {
        Self(Stream::File(Arc::new(file)))
    }
}

/// A command to run in a sandbox.
#[derive(Clone)]
pub struct Command {
    pub(crate) target: Target,
    /// The first of these that exists inside is run.
    pub(crate) programs: Vec<OsString>,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) dir: Option<PathBuf>,
    pub(crate) timeout: Option<Duration>,
    streams: [Option<Stream>; 3],
    pub(crate) is_foreground: bool,
    pub(crate) infers_denials: bool,
}

impl Command {
    fn new(target: Target, programs: &[&OsStr]) -> Self {
        Self {
            target,
            programs: programs.iter().map(OsString::from).collect(),
            args: Vec::new(),
            env: Vec::new(),
            dir: None,
            timeout: None,
            streams: [None, None, None],
            is_foreground: false,
            infers_denials: false,
        }
    }

    pub(crate) fn program(target: Target, program: &OsStr) -> Self {
        Self::new(target, &[program])
    }

    pub(crate) fn shell(target: Target, preferred: Option<&OsStr>) -> Self {
        let is_login_shell = |shell: &&OsStr| {
            !["nologin", "false"].iter().any(|name| std::path::Path::new(shell).ends_with(name))
        };
        let shells: Vec<_> = preferred
            .filter(is_login_shell)
            .into_iter()
            .chain(["bash", "sh"].map(OsStr::new))
            .collect();
        Self::new(target, &shells)
    }

    pub(crate) fn script(target: Target, script: &OsStr) -> Self {
        let mut command = Self::shell(target, None);
        command.arg("-c");
        match script.to_str().filter(|text| text.len() > SCRIPT_PIECE) {
            None => command.arg(script),
            Some(mut text) => {
                let pieces: Vec<_> = std::iter::from_fn(|| {
                    let (piece, rest) = text.split_at(text.floor_char_boundary(SCRIPT_PIECE));
                    text = rest;
                    (!piece.is_empty()).then_some(piece)
                })
                .collect();
                let joined: String =
                    (1..=pieces.len()).map(|index| format!("${{{index}}}")).collect();
                command
                    .arg(format!("eval \"shift {}; {joined}\"", pieces.len()))
                    .arg("sh")
                    .args(pieces)
            }
        };
        command
    }

    /// Adds an argument. It arrives byte for byte.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets a variable for this command, on top of the policy's.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Starts the command in `dir`, a path inside the sandbox. A relative one is taken from where
    /// it would otherwise start.
    pub fn current_dir(&mut self, dir: impl Into<PathBuf>) -> &mut Self {
        self.dir = Some(dir.into());
        self
    }

    /// Ends this command after `timeout`, in place of the policy's.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.timeout = Some(timeout);
        self
    }

    /// Connects standard input.
    pub fn stdin(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
        self.streams[0] = Some(stdio.into().0);
        self
    }

    /// Connects standard output.
    pub fn stdout(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
        self.streams[1] = Some(stdio.into().0);
        self
    }

    /// Connects standard error.
    pub fn stderr(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
        self.streams[2] = Some(stdio.into().0);
        self
    }

    /// Says that this process exists to run this one command, as a command-line tool does.
    ///
    /// Its signals then go to the command, Ctrl-Z suspends both, and while it has a single thread
    /// it may be forked to save starting the helper.
    #[doc(hidden)]
    pub fn foreground(&mut self, foreground: bool) -> &mut Self {
        self.is_foreground = foreground;
        self
    }

    /// Also infers file denials from standard error that is passed on, not captured. It then
    /// reaches a file or pipe through this process.
    #[doc(hidden)]
    pub fn infer_denials(&mut self, infer: bool) -> &mut Self {
        self.infers_denials = infer;
        self
    }

    /// Runs the command to its end. Streams are inherited unless set otherwise.
    pub fn status(&mut self) -> Result<Outcome, Error> {
        self.run([Stream::Inherit, Stream::Inherit, Stream::Inherit])
    }

    /// Runs the command to its end. Unless set otherwise, it has no input and its output is captured.
    pub fn output(&mut self) -> Result<Outcome, Error> {
        self.run([Stream::Null, Stream::Capture, Stream::Capture])
    }

    /// Starts the command. Streams are inherited unless set otherwise.
    pub fn spawn(&mut self) -> Result<Child, Error> {
        let streams = self.streams([Stream::Inherit, Stream::Inherit, Stream::Inherit]);
        Child::supervise(self.start(streams)?)
    }

    fn run(&self, defaults: [Stream; 3]) -> Result<Outcome, Error> {
        // Nobody could use the other end of a pipe.
        let streams = self
            .streams(defaults)
            .map(|stream| if let Stream::Piped = stream { Stream::Capture } else { stream });
        self.start(streams)?.wait()
    }

    fn streams(&self, defaults: [Stream; 3]) -> [Stream; 3] {
        std::array::from_fn(|index| {
            self.streams[index].as_ref().unwrap_or(&defaults[index]).clone()
        })
    }

    fn start(&self, streams: [Stream; 3]) -> Result<platform::Running, Error> {
        self.check()?;
        platform::start(self, streams)
    }

    fn check(&self) -> Result<(), Error> {
        if self.timeout.is_some_and(|timeout| timeout.is_zero()) {
            let hint = "give a positive timeout, or leave it out for the policy's";
            return Err(Error::new(ErrorKind::Invalid, "the timeout is zero", hint));
        }
        let has_nul = |text: &OsString| text.as_encoded_bytes().contains(&0);
        let is_bad_name = |name: &OsString| {
            name.is_empty() || has_nul(name) || name.as_encoded_bytes().contains(&b'=')
        };
        if self.programs.iter().chain(&self.args).any(has_nul)
            || self.env.iter().any(|(name, value)| is_bad_name(name) || has_nul(value))
        {
            let message = "an argument or variable holds a NUL byte, or a variable's name is empty or holds `=`";
            return Err(Error::new(
                ErrorKind::Invalid,
                message,
                "pass such data on standard input",
            ));
        }
        Ok(())
    }
}

/// Shows no variable, since a value may be a secret.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("programs", &self.programs)
            .field("args", &self.args)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Policy;

    #[test]
    fn what_a_policy_would_refuse_is_refused_for_one_command_too() {
        let sandbox = Sandbox::new(Policy::builder(".").build().unwrap()).unwrap();
        let command = || sandbox.command("true");
        for result in [
            command().timeout(Duration::ZERO).output(),
            command().arg("a\0b").output(),
            command().env("A=B", "c").output(),
        ] {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::Invalid);
        }
    }
}
