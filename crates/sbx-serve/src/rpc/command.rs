//! A command as the client describes it, and running one to its end.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use sbx_exec::{Command, Stdio};
use schemars::JsonSchema;
use serde::Deserialize;

use super::bytes::Bytes;
use super::call::Call;
use super::client::SandboxId;
use super::fault::Fault;
use super::file_tool::Inside;
use super::outcome::RunResult;
use super::sandboxes::{Method, Sandboxes};
use super::sync::in_thread;

/// A script for bash, or for sh where there is no bash; or a program and its arguments.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a script, or a list of strings")]
pub(super) enum CommandLine {
    Script(String),
    Words(Vec<String>),
}

/// How a command runs.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CommandOptions {
    /// The folder to start in, which may be relative to the usual one
    #[schemars(extend("format" = "path"))]
    pub(super) cwd: Option<String>,
    /// Variables on top of the sandbox's
    env: Option<BTreeMap<String, String>>,
    /// The seconds after which it is ended, in place of the sandbox's timeout
    timeout: Option<f64>,
    /// NAME[:GROUP] to run as; any but the sandbox's own needs map_users
    user: Option<String>,
    /// Send standard error to standard output
    merge_output: Option<bool>,
}

impl CommandLine {
    pub(super) fn make(
        self,
        options: &CommandOptions,
        inside: &Inside<'_>,
    ) -> Result<Command, Fault> {
        let mut command = match self {
            Self::Script(script) => inside.live.instance.script(script),
            Self::Words(words) => {
                let empty = || Fault::invalid("the command is empty", "name a program");
                let (program, args) = words.split_first().ok_or_else(empty)?;
                let mut command = inside.live.instance.command(program);
                command.args(args);
                command
            }
        };
        let CommandOptions { cwd, env, timeout, user, merge_output } = options;
        if let Some(user) = inside.other_user(user.as_deref())? {
            command.env("HOME", &user.home).env("USER", &user.name).env("LOGNAME", &user.name);
            command.user(user);
        }
        for (name, value) in env.iter().flatten() {
            command.env(name, value);
        }
        if let Some(dir) = cwd {
            command.current_dir(dir);
        }
        if let Some(seconds) = *timeout {
            command.timeout(Duration::try_from_secs_f64(seconds).map_err(|_| {
                Fault::invalid(format_args!("{seconds:e} is no timeout"), "give it in seconds")
            })?);
        }
        command.merge_output(*merge_output == Some(true));
        Ok(command)
    }
}

/// Runs a command, and answers when it has ended, whatever it has left running. Past `max_output`,
/// the middle of a stream is left out.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Run {
    sandbox: SandboxId,
    command: CommandLine,
    options: Option<CommandOptions>,
    /// All of its standard input.
    stdin: Option<Bytes>,
}

impl Method for Run {
    type Output = RunResult;

    fn perform(self, sandboxes: &Sandboxes, call: &Arc<Call>) -> Result<RunResult, Fault> {
        let session = sandboxes.get(self.sandbox)?;
        let inside = Inside::new(&session, call)?;
        let options = self.options.unwrap_or_default();
        let mut command = self.command.make(&options, &inside)?;
        let Bytes(input) = self.stdin.unwrap_or_default();
        command.stdin(if input.is_empty() { Stdio::null() } else { Stdio::piped() });
        command.stdout(Stdio::capture()).stderr(Stdio::capture());
        let mut child = inside.spawn(&mut command, options.cwd.as_deref())?;
        // A process that is left running may keep the pipe, and never read it.
        if let Some(mut stdin) = child.stdin.take() {
            in_thread(move || _ = stdin.write_all(&input)).inspect_err(|_| child.kill())?;
        }
        let outcome = child.wait();
        call.check()?;
        Ok(session.result(&outcome?))
    }
}
