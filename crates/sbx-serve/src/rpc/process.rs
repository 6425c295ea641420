//! A command that runs while the client does other things. Its output waits for the client to ask,
//! and once enough is waiting, so does the command.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex};

use nix::fcntl::{F_SETFL, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use sbx_exec::{Child, Error, Killer, Outcome};
use schemars::JsonSchema;
use serde::Serialize;

use super::bytes::Bytes;
use super::call::Stoppable;
use super::fault::Fault;
use super::sync::{in_thread, wait_until};
use crate::lock::lock;

const MAX_BACKLOG: usize = 4 << 20;
const MAX_CHUNK: usize = 1 << 20;
/// What Ctrl-D sends.
const END_OF_INPUT: &[u8] = b"\x04";

pub(super) type ProcessId = u64;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub(super) enum Stream {
    Stdout,
    Stderr,
}

/// A piece of output.
#[derive(Serialize, JsonSchema)]
pub(super) struct Chunk {
    pub(super) stream: Stream,
    pub(super) data: Bytes,
}

pub(super) struct Process {
    killer: Killer,
    input: Mutex<Option<File>>,
    pub(super) terminal: Option<File>,
    /// Reaches its end when the command has.
    ended: PipeReader,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    backlog: VecDeque<Chunk>,
    bytes: usize,
    is_read: bool,
    is_awaited: bool,
    is_abandoned: bool,
    has_dropped: bool,
    /// Whether the reader has yet to hear of that.
    has_gap: bool,
    /// Whether the input so far ends within a line.
    has_open_line: bool,
    outcome: Option<Result<Outcome, Error>>,
    has_all_output: bool,
}

impl State {
    /// Whether nobody would make room, so that the oldest output has to go.
    fn is_unread(&self) -> bool {
        self.is_abandoned || self.is_awaited && !self.is_read
    }

    fn pop(&mut self) -> Option<Chunk> {
        self.backlog.pop_front().inspect(|chunk| self.bytes -= chunk.data.0.len())
    }
}

impl Stoppable for Process {
    fn stop(&self) {
        self.killer.kill();
        self.abandon();
    }
}

impl Process {
    /// Takes charge of `child`, whose streams are pipes or else the `terminal`. `held` is dropped
    /// when it has ended.
    pub(super) fn adopt(
        mut child: Child,
        terminal: Option<File>,
        held: impl Send + 'static,
    ) -> Result<Arc<Self>, Fault> {
        let failed = |cause| Fault::system("connect the command", cause);
        let (ended, running) = io::pipe().map_err(failed)?;
        let [input, stdout, stderr] = streams(&mut child, terminal.as_ref()).map_err(failed)?;
        let outputs = [(Stream::Stdout, stdout), (Stream::Stderr, stderr)];
        let outputs = outputs.into_iter().filter_map(|(name, it)| Some((name, it?))).collect();
        let (killer, input, (state, changed)) = (child.killer(), input.into(), <_>::default());
        let process = Arc::new(Self { killer, input, terminal, ended, state, changed });
        let (waiter, pump) = (process.clone(), process.clone());
        in_thread(move || {
            let outcome = child.wait();
            drop((running, held));
            waiter.update(|state| state.outcome = Some(outcome));
        })?;
        in_thread(move || pump.pump(outputs))?;
        Ok(process)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    fn pump(self: Arc<Self>, mut outputs: Vec<(Stream, File)>) {
        let mut buffer = vec![0; 64 << 10];
        while read_ready(&mut outputs, Some(&self.ended), &mut buffer, |stream, bytes| {
            self.push(stream, bytes)
        }) {}
        // Processes that the command left may write on. A terminal has none, and cannot be counted.
        for (stream, output) in &outputs {
            let waiting = sbx_launch::unix::unread_bytes(output).unwrap_or(0) as u64;
            let mut last = output.take(if self.terminal.is_some() { u64::MAX } else { waiting });
            while let Ok(read @ 1..) = last.read(&mut buffer) {
                self.push(*stream, &buffer[..read]);
            }
        }
        self.update(|state| state.has_all_output = true);
        drop(self);
        // So that they get no SIGPIPE.
        while !outputs.is_empty() && read_ready(&mut outputs, None, &mut buffer, |_, _| {}) {}
    }

    fn push(&self, stream: Stream, bytes: &[u8]) {
        let may_go_on = |state: &State| {
            state.bytes < MAX_BACKLOG || state.is_unread() || state.outcome.is_some()
        };
        let mut state = wait_until(&self.changed, lock(&self.state), may_go_on);
        match state.backlog.back_mut() {
            Some(last) if last.stream == stream && last.data.0.len() < MAX_CHUNK => {
                last.data.0.extend(bytes);
            }
            _ => state.backlog.push_back(Chunk { stream, data: Bytes(bytes.into()) }),
        }
        state.bytes += bytes.len();
        while state.is_unread() && state.bytes > MAX_BACKLOG + MAX_CHUNK {
            state.pop();
            (state.has_dropped, state.has_gap) = (true, true);
        }
        self.changed.notify_all();
    }

    /// The next output, or none at its end. Where some is lost, one read fails.
    pub(super) fn read(&self) -> Result<Option<Chunk>, Fault> {
        let mut state = lock(&self.state);
        state.is_read = true;
        if std::mem::take(&mut state.has_gap) {
            let hint = "begin to read before you wait or kill, or read on for the rest";
            return Err(Fault::new("truncated", "output that nobody read was dropped", hint));
        }
        let has_news = |state: &State| state.bytes > 0 || state.has_all_output;
        Ok(wait_until(&self.changed, state, has_news).pop().inspect(|_| self.changed.notify_all()))
    }

    /// Waits until the command has taken all but a pipe's worth, or has ended.
    pub(super) fn write(&self, mut bytes: &[u8]) -> nix::Result<()> {
        let input = lock(&self.input);
        let mut input = input.as_ref().ok_or(nix::Error::EPIPE)?;
        bytes.last().inspect(|last| lock(&self.state).has_open_line = !b"\r\n\x04".contains(last));
        while !bytes.is_empty() {
            let ready = PollFd::new(input.as_fd(), PollFlags::POLLOUT);
            let mut fds = [ready, PollFd::new(self.ended.as_fd(), PollFlags::POLLIN)];
            let _ = poll(&mut fds, PollTimeout::NONE);
            match (fds[1].any() == Some(false)).then(|| input.write(bytes)) {
                Some(Ok(written)) => bytes = &bytes[written..],
                Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => return Err(nix::Error::EPIPE),
            }
        }
        Ok(())
    }

    pub(super) fn close_input(&self) {
        if self.terminal.is_some() {
            // Within a line, the first only sends that.
            let times = 1 + usize::from(lock(&self.state).has_open_line);
            let _ = self.write(&END_OF_INPUT.repeat(times));
        } else {
            lock(&self.input).take();
        }
    }

    pub(super) fn signal(&self, number: i32) {
        self.killer.signal(number);
    }

    /// Lets the command go on though nobody reads.
    pub(super) fn abandon(&self) {
        self.update(|state| state.is_abandoned = true);
    }

    /// Gives the outcome, the output that is unread, and whether some is lost.
    pub(super) fn wait(&self) -> Result<(Outcome, Vec<Chunk>, bool), Fault> {
        self.update(|state| state.is_awaited = true);
        let is_over = |state: &State| state.has_all_output && state.outcome.is_some();
        let state = wait_until(&self.changed, lock(&self.state), is_over);
        let outcome = state.outcome.clone().ok_or_else(Fault::closed)??;
        let unread = state.backlog.iter();
        let copy = |it: &Chunk| Chunk { stream: it.stream, data: Bytes(it.data.0.clone()) };
        Ok((outcome, unread.map(copy).collect(), state.has_dropped))
    }
}

/// The server's ends of the three streams. The first never blocks.
fn streams(child: &mut Child, terminal: Option<&File>) -> io::Result<[Option<File>; 3]> {
    let pipes: [Option<OwnedFd>; 3] = [
        child.stdin.take().map(Into::into),
        child.stdout.take().map(Into::into),
        child.stderr.take().map(Into::into),
    ];
    let ends = match terminal {
        Some(master) => [Some(master.try_clone()?), Some(master.try_clone()?), None],
        None => pipes.map(|pipe| pipe.map(File::from)),
    };
    ends[0].iter().try_for_each(|input| fcntl(input, F_SETFL(OFlag::O_NONBLOCK)).map(drop))?;
    Ok(ends)
}

/// Waits for output, hands it to `take`, and drops the streams that are over. False once `ended` is.
fn read_ready(
    outputs: &mut Vec<(Stream, File)>,
    ended: Option<&PipeReader>,
    buffer: &mut [u8],
    take: impl Fn(Stream, &[u8]),
) -> bool {
    let watched = outputs.iter().map(|(_, it)| it.as_fd()).chain(ended.map(AsFd::as_fd));
    let mut fds: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    let _ = poll(&mut fds, PollTimeout::NONE);
    let ready: Vec<_> = fds.iter().map(|fd| fd.any() != Some(false)).collect();
    let mut ready = ready.into_iter();
    outputs.retain_mut(|(stream, output)| {
        match (ready.next() == Some(true)).then(|| output.read(buffer)) {
            Some(Ok(read @ 1..)) => take(*stream, &buffer[..read]),
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
            Some(_) => return false,
            None => {}
        }
        true
    });
    ready.next() != Some(true)
}
