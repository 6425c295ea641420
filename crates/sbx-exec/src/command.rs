//! A command to run in a sandbox, shaped like `std::process::Command`.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use sbx_policy::Error;

use crate::invocation::Invocation;
use crate::platform::{self, Target};
use crate::stdio::{Stdio, Stream};
use crate::{Child, Outcome};

/// Linux refuses a single argument of 128 KiB, so a longer script travels in pieces.
const SCRIPT_PIECE: usize = 100 << 10;

/// A command to run in a sandbox.
#[derive(Clone)]
pub struct Command {
    target: Target,
    invocation: Invocation,
    streams: [Option<Stream>; 3],
}

impl Command {
    fn new(target: Target, programs: &[&OsStr]) -> Self {
        let programs = programs.iter().map(OsString::from).collect();
        let invocation = Invocation { programs, ..Invocation::default() };
        Self { target, invocation, streams: [None, None, None] }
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
        self.invocation.args.push(arg.as_ref().to_owned());
        self
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.invocation.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Sets a variable for this command, on top of the policy's.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.invocation.env.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Starts the command in `dir`, a path inside the sandbox. A relative one is taken from where
    /// it would otherwise start.
    pub fn current_dir(&mut self, dir: impl Into<PathBuf>) -> &mut Self {
        self.invocation.dir = Some(dir.into());
        self
    }

    /// Ends this command after `timeout`, in place of the policy's.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.invocation.timeout = Some(timeout);
        self
    }

    /// Runs it with the ids and groups of `user`. The policy must map users.
    #[cfg(unix)]
    pub fn user(&mut self, user: sbx_policy::User) -> &mut Self {
        self.invocation.user = Some(user);
        self
    }

    /// Sends standard error wherever standard output goes, in the order in which they are written.
    #[cfg(unix)]
    pub fn merge_output(&mut self, merge: bool) -> &mut Self {
        self.invocation.merges_output = merge;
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
    pub fn foreground(&mut self, foreground: bool) -> &mut Self {
        self.invocation.is_foreground = foreground;
        self
    }

    /// Also infers denials from standard error that is passed on, not captured. It then reaches a
    /// pipe through this process.
    pub fn infer_denials(&mut self, infer: bool) -> &mut Self {
        self.invocation.infers_denials = infer;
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
        self.invocation.check()?;
        platform::start(&self.target, &self.invocation, streams)
    }
}

/// Shows no variable, since a value may be a secret.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("programs", &self.invocation.programs)
            .field("args", &self.invocation.args)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ErrorKind, Policy, Sandbox};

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
