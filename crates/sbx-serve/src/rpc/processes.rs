//! The methods on a command that runs in the background.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::signal::Signal;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use sbx_exec::Stdio;
use schemars::JsonSchema;
use serde::Deserialize;

use super::bytes::Bytes;
use super::call::{Call, Stoppable};
use super::client::SandboxId;
use super::command::{CommandLine, CommandOptions};
use super::fault::Fault;
use super::file_tool::Inside;
use super::outcome::RunResult;
use super::process::{Chunk, Process, ProcessId, Stream};
use super::sandboxes::{Method, Sandboxes};
use super::session::Session;
use crate::lock::lock;

/// The size of a terminal.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TerminalSize {
    rows: u16,
    columns: u16,
}

impl TerminalSize {
    fn set(&self, terminal: &File) -> std::io::Result<()> {
        let size = Winsize { ws_row: self.rows, ws_col: self.columns, ws_xpixel: 0, ws_ypixel: 0 };
        Ok(tcsetwinsize(terminal, size)?)
    }

    /// Gives the master and the slave of a new terminal.
    fn open(&self) -> std::io::Result<(File, File)> {
        use rustix::fs::{Mode, OFlags, open};
        let master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?);
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
        grantpt(&master).and_then(|()| unlockpt(&master))?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = open(ptsname(&master, [])?, flags, Mode::empty())?;
        self.set(&master).map(|()| (master, slave.into()))
    }
}

fn find(session: &Session, id: ProcessId) -> Result<Arc<Process>, Fault> {
    let unknown = || Fault::invalid(format_args!("there is no process {id}"), "spawn one");
    lock(&session.processes).get(&id).cloned().ok_or_else(unknown)
}

/// Starts a command, and gives its number. Once 4 MiB of its output are unread, it has to wait.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Spawn {
    sandbox: SandboxId,
    command: CommandLine,
    options: Option<CommandOptions>,
    /// Give it a terminal. All its output is then standard output.
    terminal: Option<TerminalSize>,
}

impl Method for Spawn {
    type Output = ProcessId;

    fn perform(self, sandboxes: &Sandboxes, call: &Arc<Call>) -> Result<ProcessId, Fault> {
        static SPAWNED: AtomicU64 = AtomicU64::new(0);
        let session = sandboxes.get(self.sandbox)?;
        let inside = Inside::new(&session, call)?;
        let options = self.options.unwrap_or_default();
        let mut command = self.command.make(&options, &inside)?;
        let opened = self.terminal.as_ref().map(TerminalSize::open).transpose();
        let (master, slave) =
            opened.map_err(|cause| Fault::system("open a terminal", cause))?.unzip();
        let stdio = slave.map_or_else(Stdio::piped, Stdio::from);
        command.stdin(stdio.clone()).stdout(stdio.clone()).stderr(stdio);
        let child = inside.spawn(&mut command, options.cwd.as_deref())?;
        // It has the slave, whose closing ends the output.
        drop(command);
        let killer = child.killer();
        let process =
            Process::adopt(child, master, inside.live.clone()).inspect_err(|_| killer.kill())?;
        inside.live.enlist(&process);
        let id = SPAWNED.fetch_add(1, Ordering::Relaxed);
        lock(&session.processes).insert(id, process);
        Ok(id)
    }
}

/// Waits for output. `null` follows the last that was written before the command ended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadOutput {
    sandbox: SandboxId,
    process: ProcessId,
}

impl Method for ReadOutput {
    type Output = Option<Chunk>;

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<Option<Chunk>, Fault> {
        find(&*sandboxes.get(self.sandbox)?, self.process)?.read()
    }
}

/// Writes to standard input, and answers when the command has made room for it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WriteInput {
    sandbox: SandboxId,
    process: ProcessId,
    data: Option<Bytes>,
    /// Then close it. On a terminal that is Ctrl-D.
    close: Option<bool>,
}

impl Method for WriteInput {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<(), Fault> {
        let process = find(&*sandboxes.get(self.sandbox)?, self.process)?;
        if let Some(Bytes(data)) = self.data {
            process.write(&data).map_err(|errno| Fault::file(errno, "/dev/stdin"))?;
        }
        if self.close == Some(true) {
            process.close_input();
        }
        Ok(())
    }
}

/// Changes the size of the command's terminal.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Resize {
    sandbox: SandboxId,
    process: ProcessId,
    terminal: TerminalSize,
}

impl Method for Resize {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<(), Fault> {
        let process = find(&*sandboxes.get(self.sandbox)?, self.process)?;
        let none = || Fault::invalid("the process has no terminal", "spawn it with one");
        let resized = self.terminal.set(process.terminal.as_ref().ok_or_else(none)?);
        resized.map_err(|cause| Fault::system("resize the terminal", cause))
    }
}

/// Kills the command and all that it has started. Once it has ended, this does nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Kill {
    sandbox: SandboxId,
    process: ProcessId,
    /// Only send the signal of this number to the command's process group.
    signal: Option<i32>,
}

impl Method for Kill {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<(), Fault> {
        let process = find(&*sandboxes.get(self.sandbox)?, self.process)?;
        match self.signal.map(|number| (number, Signal::try_from(number))) {
            None => process.stop(),
            Some((number, Ok(_))) => process.signal(number),
            Some((number, Err(_))) => {
                return Err(Fault::invalid(format_args!("{number} is no signal"), "see `kill -l`"));
            }
        }
        Ok(())
    }
}

/// Answers when the command has ended, with the output that is unread then. Until the first read,
/// it lets the command go on and keeps only the last 4 MiB.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    sandbox: SandboxId,
    process: ProcessId,
}

impl Method for Wait {
    type Output = RunResult;

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<RunResult, Fault> {
        let session = sandboxes.get(self.sandbox)?;
        let (outcome, unread, has_dropped) = find(&session, self.process)?.wait()?;
        let mut result = session.result(&outcome);
        for Chunk { stream, data } in unread {
            let kept =
                if stream == Stream::Stdout { &mut result.stdout } else { &mut result.stderr };
            kept.0.extend(data.0);
        }
        result.truncated = has_dropped;
        Ok(result)
    }
}

/// Forgets a process, and frees what is kept of it. If it is running it goes on, with no input.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Release {
    sandbox: SandboxId,
    process: ProcessId,
    /// Kill it first.
    kill: Option<bool>,
}

impl Method for Release {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<(), Fault> {
        let released = lock(&sandboxes.get(self.sandbox)?.processes).remove(&self.process);
        if let Some(process) = released {
            if self.kill == Some(true) {
                process.stop()
            } else {
                process.abandon()
            }
            process.close_input();
        }
        Ok(())
    }
}
