//! Connecting a command's standard streams.

use std::io::{self, PipeReader, Read};
use std::process::{self, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sbx_policy::Error;

use crate::capture::Capture;
use crate::lock::lock;
use crate::os_error;
use crate::stdio::{Pipes, Stream};

/// How long a pipe is read once the tree is dead. Only a process that escaped keeps it open.
const DRAIN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Streams {
    pub(super) pipes: Pipes,
    collectors: [Option<Collector>; 2],
}

pub(super) struct Output {
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: Vec<u8>,
    pub(super) truncated: bool,
}

impl Streams {
    pub(super) fn connect(
        process: &mut process::Command,
        wanted: &[Stream; 3],
        limit: u64,
    ) -> Result<Self, Error> {
        let mut streams = Self::default();
        let mut connect = || {
            process.stdin(streams.input(&wanted[0])?);
            let (stdout, stderr);
            (stdout, streams.pipes.stdout, streams.collectors[0]) = output(&wanted[1], limit)?;
            (stderr, streams.pipes.stderr, streams.collectors[1]) = output(&wanted[2], limit)?;
            process.stdout(stdout).stderr(stderr);
            io::Result::Ok(())
        };
        connect().map_err(|cause| os_error("connect the command's streams", cause))?;
        Ok(streams)
    }

    fn input(&mut self, wanted: &Stream) -> io::Result<Stdio> {
        if !matches!(wanted, Stream::Piped) {
            return direct(wanted);
        }
        let (reader, writer) = io::pipe()?;
        self.pipes.stdin = Some(writer);
        Ok(reader.into())
    }

    pub(super) fn finish(self) -> Output {
        let [(stdout, cut_out), (stderr, cut_errors)] =
            self.collectors.map(|collector| collector.map(Collector::finish).unwrap_or_default());
        Output { stdout, stderr, truncated: cut_out || cut_errors }
    }
}

fn direct(wanted: &Stream) -> io::Result<Stdio> {
    Ok(match wanted {
        Stream::Inherit => Stdio::inherit(),
        Stream::File(file) => file.try_clone()?.into(),
        _ => Stdio::null(),
    })
}

/// The command's end, and the other end: for the caller, or being captured.
fn output(
    wanted: &Stream,
    limit: u64,
) -> io::Result<(Stdio, Option<PipeReader>, Option<Collector>)> {
    if !matches!(wanted, Stream::Piped | Stream::Capture) {
        return Ok((direct(wanted)?, None, None));
    }
    let (reader, writer) = io::pipe()?;
    Ok(match wanted {
        Stream::Piped => (writer.into(), Some(reader), None),
        _ => (writer.into(), None, Some(Collector::start(reader, limit)?)),
    })
}

/// A thread that reads one pipe, since an anonymous one cannot be polled.
struct Collector {
    capture: Arc<Mutex<Capture>>,
    ended: Receiver<()>,
}

impl Collector {
    fn start(mut pipe: PipeReader, limit: u64) -> io::Result<Self> {
        let capture = Arc::new(Mutex::new(Capture::new(limit)));
        let (shared, (end, ended)) = (capture.clone(), channel());
        std::thread::Builder::new().name("sbx-capture".into()).spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                lock(&shared).push(&buffer[..count]);
            }
            let _ = end.send(());
        })?;
        Ok(Self { capture, ended })
    }

    fn finish(self) -> (Vec<u8>, bool) {
        let _ = self.ended.recv_timeout(DRAIN);
        let mut capture = lock(&self.capture);
        std::mem::replace(&mut *capture, Capture::new(0)).finish()
    }
}
