//! The command's standard streams. Pipes and Unix connections are passed straight through; a
//! terminal, another socket, and a file given as input, never are.

mod dialog;
mod feeder;
pub(super) mod ready;
mod sink;
mod terminal;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::time::Duration;

use feeder::Feeder;
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{SockType, UnixAddr, getpeername, getsockopt, sockopt};
use sbx_launch::job;
use sbx_policy::{Error, ErrorKind};
use sink::Sink;
use terminal::Relay;

use super::questions::Questions;
use crate::capture::Capture;
use crate::stdio::{Pipes, Stream};
use crate::{denials, os_error};

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) max_output: u64,
    /// Whether standard error is read on its way to wherever it goes.
    pub(super) observes_stderr: bool,
    /// Whether output reaches a file through this process.
    pub(super) relays_files: bool,
    /// Whether it reaches a pipe so too, since that may lead to the terminal.
    pub(super) relays_pipes: bool,
    pub(super) merges_output: bool,
}

#[derive(Default)]
pub(super) struct Output {
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: Vec<u8>,
    pub(super) truncated: bool,
    /// The end of standard error, captured or observed.
    pub(super) last_errors: Vec<u8>,
}

/// Whether the user's terminal is still there.
#[derive(PartialEq, Eq)]
pub(super) enum Line {
    Open,
    HungUp,
}

#[derive(Default)]
pub(super) struct Streams {
    kinds: [Option<job::Stream>; 3],
    pipes: Pipes,
    feeder: Option<Feeder>,
    /// For standard output and standard error.
    sinks: [Option<Sink>; 2],
    /// The user's terminal, until the sandbox's own is there to relay to.
    terminal: Option<File>,
    relay: Option<Relay>,
    observes_stderr: bool,
    merges_output: bool,
    /// The file that standard error goes to, and its length at the start.
    log: Option<(File, u64)>,
}

/// What one of the caller's descriptors is.
enum Endpoint {
    Null,
    Terminal(File),
    Storage(File),
    /// A socket of the host's network that could be given another peer.
    Socket(File),
    Other(File),
}

impl Endpoint {
    fn of(file: File) -> io::Result<Self> {
        let found = file.metadata()?;
        let kind = found.file_type();
        Ok(match () {
            () if kind.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            () if kind.is_file() || kind.is_block_device() => Self::Storage(file),
            () if kind.is_socket() && !is_unix_connection(&file) => Self::Socket(file),
            () if !kind.is_char_device() => Self::Other(file),
            // The host's own node could be given to fchmod.
            () if std::fs::metadata("/dev/null").is_ok_and(|null| null.rdev() == found.rdev()) => {
                Self::Null
            }
            () if file.is_terminal() => Self::Terminal(file),
            () => Self::Storage(file),
        })
    }
}

fn is_unix_connection(socket: &File) -> bool {
    getpeername::<UnixAddr>(socket.as_raw_fd()).is_ok()
        && getsockopt(socket, sockopt::SockType).is_ok_and(|kind| kind != SockType::Datagram)
}

fn callers_file(index: usize, stream: &Stream) -> io::Result<Option<File>> {
    let fd = match (stream, index) {
        (Stream::File(file), _) => file.as_fd().try_clone_to_owned(),
        (Stream::Inherit, 0) => io::stdin().as_fd().try_clone_to_owned(),
        (Stream::Inherit, 1) => io::stdout().as_fd().try_clone_to_owned(),
        (Stream::Inherit, _) => io::stderr().as_fd().try_clone_to_owned(),
        _ => return Ok(None),
    };
    fd.map(|fd| Some(fd.into()))
}

pub(super) fn has_terminal(wanted: &[Stream; 3]) -> bool {
    let files = wanted.iter().enumerate().filter_map(|(index, it)| callers_file(index, it).ok()?);
    files.into_iter().any(|file| file.is_terminal())
}

impl Streams {
    /// Gives the streams, and the descriptors to pass to the command.
    pub(super) fn open(
        wanted: [Stream; 3],
        options: Options,
    ) -> Result<(Self, Vec<OwnedFd>), Error> {
        Self::connect(&wanted, options).map_err(|cause| match cause.kind() {
            io::ErrorKind::IsADirectory => Error::new(
                ErrorKind::Invalid,
                "a standard stream is a folder, which would lead out of the sandbox",
                "grant the folder with --read instead",
            ),
            _ => os_error("connect the standard streams", cause),
        })
    }

    fn connect(wanted: &[Stream; 3], options: Options) -> io::Result<(Self, Vec<OwnedFd>)> {
        let [stdin, stdout, stderr] = [0, 1, 2].map(|index| callers_file(index, &wanted[index]));
        let files = [stdin?, stdout?, stderr?];
        let identity = |file: &Option<File>| {
            file.as_ref()?.metadata().ok().map(|found| (found.dev(), found.ino()))
        };
        // Two relays to one place would mix up the order, so they share one pipe.
        let Options { observes_stderr, merges_output, .. } = options;
        let is_merged = merges_output
            || (observes_stderr || options.relays_files || options.relays_pipes)
                && identity(&files[1]).is_some_and(|one| Some(one) == identity(&files[2]));

        let mut streams = Self { observes_stderr, merges_output, ..Self::default() };
        let mut passed: Vec<OwnedFd> = Vec::new();
        for (index, file) in files.into_iter().enumerate() {
            let is_observed = options.observes_stderr && (index == 2 || index == 1 && is_merged);
            let fd = match (file.map(Endpoint::of).transpose()?, &wanted[index]) {
                _ if index == 2 && merges_output => {
                    streams.kinds[2] = streams.kinds[1];
                    let Some(job::Stream::Passed) = streams.kinds[1] else { continue };
                    passed[passed.len() - 1].try_clone()?
                }
                (Some(Endpoint::Terminal(file)), _) => {
                    streams.kinds[index] = Some(job::Stream::Terminal);
                    // Output is the likelier to be open for writing.
                    streams.terminal = Some(file);
                    continue;
                }
                (Some(_), _) if index == 2 && is_merged && streams.sinks[0].is_some() => {
                    passed[passed.len() - 1].try_clone()?
                }
                (Some(Endpoint::Storage(file) | Endpoint::Socket(file)), _) if index == 0 => {
                    streams.feed_from(file)?
                }
                (Some(Endpoint::Socket(file)), _) => streams.sink(index, Some(file), options)?,
                (Some(Endpoint::Storage(file)), _)
                    if is_observed && !options.relays_files && streams.read_back(&file) =>
                {
                    file.into()
                }
                (Some(Endpoint::Storage(file) | Endpoint::Other(file)), _) if is_observed => {
                    streams.sink(index, Some(file), options)?
                }
                (Some(Endpoint::Other(file)), _) if options.relays_pipes && index > 0 => {
                    streams.sink(index, Some(file), options)?
                }
                (Some(Endpoint::Storage(file)), _) if options.relays_files => {
                    streams.sink(index, Some(file), options)?
                }
                (Some(Endpoint::Storage(file) | Endpoint::Other(file)), _) => file.into(),
                (Some(Endpoint::Null), _) if is_observed => {
                    streams.sink(index, Some(File::create("/dev/null")?), options)?
                }
                (None, Stream::Piped) => streams.pipe(index)?,
                (None, Stream::Capture) if index > 0 => streams.sink(index, None, options)?,
                (Some(Endpoint::Null) | None, _) => continue,
            };
            streams.kinds[index] = Some(job::Stream::Passed);
            passed.push(fd);
        }
        Ok((streams, passed))
    }

    /// Whether `file` can be read afterwards, so that the command can be given it as it is.
    fn read_back(&mut self, file: &File) -> bool {
        let length = file.metadata().ok().filter(|found| found.is_file()).map(|found| found.len());
        let reopened = || File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
        self.log = length.and_then(|length| Some((reopened()?, length)));
        self.log.is_some()
    }

    fn feed_from(&mut self, file: File) -> io::Result<OwnedFd> {
        let (feeder, commands_end) = Feeder::new(file)?;
        self.feeder = Some(feeder);
        Ok(commands_end)
    }

    fn sink(
        &mut self,
        index: usize,
        onward: Option<File>,
        options: Options,
    ) -> io::Result<OwnedFd> {
        let limit =
            if onward.is_some() { denials::SEARCHED_BYTES as u64 } else { options.max_output };
        let (sink, commands_end) = Sink::new(Capture::new(limit), onward)?;
        self.sinks[index - 1] = Some(sink);
        Ok(commands_end)
    }

    fn pipe(&mut self, index: usize) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        if index == 0 {
            self.pipes.stdin = Some(writer);
            return Ok(reader.into());
        }
        *(if index == 1 { &mut self.pipes.stdout } else { &mut self.pipes.stderr }) = Some(reader);
        Ok(writer.into())
    }

    pub(super) fn kinds(&self) -> [job::Stream; 3] {
        self.kinds.map(|kind| kind.unwrap_or(job::Stream::Null))
    }

    pub(super) fn take_pipes(&mut self) -> Pipes {
        std::mem::take(&mut self.pipes)
    }

    pub(super) fn needs_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    pub(super) fn attach_terminal(
        &mut self,
        master: OwnedFd,
        questions: Option<Questions>,
    ) -> Result<(), Error> {
        let on_terminal = self.kinds().map(|kind| kind == job::Stream::Terminal);
        let relay = self.terminal.take().map(|outer| {
            Relay::new(outer, master.into(), on_terminal, self.observes_stderr, questions)
        });
        self.relay = relay.transpose().map_err(|cause| os_error("set up the terminal", cause))?;
        Ok(())
    }

    pub(super) fn is_asking(&self) -> bool {
        self.relay.as_ref().is_some_and(Relay::is_asking)
    }

    pub(super) fn refresh_terminal(&mut self) {
        self.relay.iter_mut().for_each(Relay::refresh);
    }

    pub(super) fn release_terminal(&mut self) {
        self.relay.iter_mut().for_each(Relay::release);
    }

    /// Adds what to wait for, and says after how long to look again in any case.
    pub(super) fn watch<'s>(&'s self, fds: &mut Vec<PollFd<'s>>) -> Option<Duration> {
        fds.extend(self.feeder.as_ref().and_then(Feeder::interest));
        fds.extend(
            self.sinks.iter().flatten().filter_map(Sink::interest).filter(|_| !self.is_asking()),
        );
        self.relay.as_ref().and_then(|relay| relay.watch(fds))
    }

    /// Moves what can be moved. `ready` answers [`watch`](Self::watch), in order.
    pub(super) fn pump(&mut self, ready: &mut impl Iterator<Item = bool>) -> Line {
        if let Some(feeder) = self
            .feeder
            .as_mut()
            .filter(|feeder| feeder.interest().is_some() && ready.next() == Some(true))
        {
            feeder.pump();
        }
        let is_asking = self.is_asking();
        for sink in self.sinks.iter_mut().flatten().filter(|_| !is_asking) {
            if sink.interest().is_some() && ready.next() == Some(true) {
                sink.pump();
            }
        }
        self.relay.as_mut().map_or(Line::Open, |relay| relay.pump(ready))
    }

    /// Collects the last output. Also gives the pipes that a surviving process may still write to.
    pub(super) fn finish(&mut self) -> (Output, Vec<OwnedFd>) {
        self.feeder = None;
        let mut output = Output {
            last_errors: self.relay.take().map(Relay::finish).unwrap_or_default(),
            ..Output::default()
        };
        if let Some((log, start)) = self.log.take() {
            let end = log.metadata().map_or(0, |found| found.len());
            let start = start.max(end.saturating_sub(denials::SEARCHED_BYTES as u64));
            output.last_errors = vec![0; end.saturating_sub(start) as usize];
            let _ = log.read_exact_at(&mut output.last_errors, start);
        }
        let mut unread = Vec::new();
        for (sink, captured) in self.sinks.iter_mut().zip([Some(&mut output.stdout), None]) {
            let Some(sink) = sink.take() else { continue };
            let is_captured = sink.is_captured();
            let (bytes, truncated, pipe) = sink.finish();
            unread.extend(pipe);
            if captured.is_none() || self.merges_output || !is_captured && self.observes_stderr {
                output.last_errors =
                    bytes[bytes.len().saturating_sub(denials::SEARCHED_BYTES)..].to_vec();
            }
            if is_captured {
                output.truncated |= truncated;
                *captured.unwrap_or(&mut output.stderr) = bytes;
            }
        }
        (output, unread)
    }
}

fn set_nonblocking(fd: impl AsFd) -> io::Result<()> {
    nix::fcntl::fcntl(fd, nix::fcntl::F_SETFL(nix::fcntl::OFlag::O_NONBLOCK))?;
    Ok(())
}

/// Writes everything, even to a descriptor that somebody else has made non-blocking.
fn write_all(mut to: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match io::Write::write(&mut to, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if is_transient(&error) => {
                let _ = ready::wait(&mut [PollFd::new(to.as_fd(), PollFlags::POLLOUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}
