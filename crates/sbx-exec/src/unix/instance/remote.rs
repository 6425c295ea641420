//! Using an instance from another process. The client is handed its command's own channel, and
//! supervises it with its own terminal and signals; the owner completes the job and the outcome.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use sbx_launch::job::Job;
use sbx_launch::unix::{Channel, Link, ToInit};
use sbx_policy::egress::AllowRule;
use sbx_policy::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use super::owner::Owner;
use crate::lock::lock;
use crate::unix::live::{Ended, SandboxInfo};
use crate::{Outcome, error_to_json, os_error, report};

/// Calls are in the order of a command's life. `Stop` and `Open` stay first, so that any version
/// of sbx can stop an instance, or learn that it cannot use it.
#[derive(Serialize, Deserialize)]
enum Call {
    Stop,
    Open { version: String },
    Complete { job: Job, terminal: Option<OsString> },
    Conclude(Ended),
    Warnings,
    ChangeHosts { allowed: Vec<String>, withdrawn: Vec<String> },
}

#[derive(Serialize, Deserialize)]
enum Reply {
    /// An outcome or an error, as JSON.
    Result(String),
    /// The command's channel comes with this.
    Opened(SandboxInfo),
    Job(Job),
    Warnings(Vec<String>),
    Hosts(Vec<String>),
}

type ToClient = Channel<Reply, Call>;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How many commands are running, and when the last one ended.
type Activity = Mutex<(usize, Instant)>;

pub(crate) fn serve(
    owner: &Arc<Owner>,
    listener: &UnixListener,
    idle_timeout: Option<Duration>,
) -> Result<(), Error> {
    let activity: Arc<Activity> = Arc::new(Mutex::new((0, Instant::now())));
    listener.set_nonblocking(true).map_err(|cause| os_error("listen for commands", cause))?;
    loop {
        let (running, since) = *lock(&activity);
        let left = idle_timeout
            .map(|idle| if running > 0 { idle } else { idle.saturating_sub(since.elapsed()) });
        let mut fds =
            [listener.as_fd(), owner.lifeline.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let wait = left.map(|left| {
            PollTimeout::try_from(left + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX)
        });
        if left.is_some_and(|left| left.is_zero())
            || poll(&mut fds, wait).is_ok() && fds[1].any() != Some(false)
        {
            owner.stop();
            return Ok(());
        }
        match listener.accept() {
            Ok((stream, _)) => attend_in_thread(owner.clone(), stream, activity.clone()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // Out of descriptors, most likely, until a command ends.
            Err(_) => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

fn attend_in_thread(owner: Arc<Owner>, stream: UnixStream, activity: Arc<Activity>) {
    let _ = stream.set_nonblocking(false);
    let channel = Arc::new(ToClient::from(OwnedFd::from(stream)));
    let unattended = channel.clone();
    let started = std::thread::Builder::new().name("sbx".into()).spawn(move || {
        // A connection that only checks for life does not count as use.
        let Ok(Some((call, _))) = channel.receive() else { return };
        if is_sandboxed(&channel) {
            let message = "an instance cannot be used from inside a sandbox or another container";
            let error = Error::new(ErrorKind::Invalid, message, "use it where it was started");
            return refuse(&channel, &error);
        }
        // Nor does this count as use.
        if let Call::Warnings = call {
            let _ = channel.send(&Reply::Warnings(owner.warnings()), &[]);
            return;
        }
        lock(&activity).0 += 1;
        if let Err(error) = attend(&owner, &channel, call) {
            refuse(&channel, &error);
        }
        let mut activity = lock(&activity);
        *activity = (activity.0 - 1, Instant::now());
    });
    // To `stop`, silence would mean that the instance has ended.
    if let Err(cause) = started {
        refuse(&unattended, &os_error("start a thread", cause));
    }
}

fn refuse(channel: &ToClient, error: &Error) {
    let _ = channel.send(&Reply::Result(error_to_json(error)), &[]);
}

/// A sandbox hides only the state folders that exist when it starts, so an older one with a wide
/// grant could see the socket.
#[cfg(target_os = "linux")]
fn is_sandboxed(peer: &ToClient) -> bool {
    use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
    let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/pid")).ok();
    let theirs =
        getsockopt(peer, PeerCredentials).ok().and_then(|peer| namespace(&peer.pid().to_string()));
    theirs != namespace("self")
}

#[cfg(not(target_os = "linux"))]
fn is_sandboxed(_: &ToClient) -> bool {
    false
}

fn attend(owner: &Owner, channel: &ToClient, first: Call) -> Result<(), Error> {
    match first {
        Call::Stop => {
            owner.stop();
            return Ok(());
        }
        Call::ChangeHosts { allowed, withdrawn } => {
            let hosts = owner.change_hosts(&rules(&allowed)?, &rules(&withdrawn)?)?;
            let _ = channel.send(&Reply::Hosts(texts(&hosts)), &[]);
            return Ok(());
        }
        Call::Open { version } if version == VERSION => {}
        _ => {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("the instance was started by sbx {VERSION}"),
                "stop it and start it again",
            ));
        }
    }
    // The link is dropped when the client goes, however it goes, which ends its command.
    let (ticket, link) = owner.open()?;
    let mut sent = channel.send(&Reply::Opened(SandboxInfo::of(owner.plan())), &[link.as_fd()]);
    while sent.is_ok() {
        let reply = match channel.receive() {
            Ok(Some((Call::Complete { job, terminal }, _))) => {
                Reply::Job(owner.complete(ticket, job, terminal.as_deref().map(Path::new))?)
            }
            Ok(Some((Call::Conclude(ended), _))) => {
                Reply::Result(owner.conclude(ticket, &ended)?.to_json())
            }
            _ => break,
        };
        sent = channel.send(&reply, &[]);
    }
    Ok(())
}

fn texts(rules: &[AllowRule]) -> Vec<String> {
    rules.iter().map(ToString::to_string).collect()
}

fn rules(texts: &[String]) -> Result<Vec<AllowRule>, Error> {
    texts.iter().map(|text| text.parse()).collect()
}

pub(super) struct Client {
    channel: Channel<Call, Reply>,
}

impl Client {
    pub(super) fn connect(socket: &Path) -> Result<Self, Error> {
        let stream = UnixStream::connect(socket).map_err(|cause| {
            let (kind, hint) = match cause.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
                    (ErrorKind::MissingPath, "start it first")
                }
                _ => (ErrorKind::Setup, "use it as the user who started it, outside any sandbox"),
            };
            Error::new(kind, format!("cannot reach the instance at {socket:?}: {cause}"), hint)
        })?;
        Ok(Self { channel: OwnedFd::from(stream).into() })
    }

    fn call(&self, call: &Call) -> Result<(Reply, Vec<OwnedFd>), Error> {
        // A refusal may have come before the call.
        self.channel.send_or_hang_up(call);
        let reply =
            self.channel.receive().map_err(|cause| os_error("reach the instance", cause))?;
        reply
            .ok_or_else(|| Error::new(ErrorKind::Setup, "the instance has ended", "start it again"))
    }

    pub(super) fn stop(&self) -> Result<(), Error> {
        // The owner closes the connection once everything has gone, and only answers to refuse.
        self.call(&Call::Stop).map_or(Ok(()), |(reply, _)| Err(refusal(reply)))
    }

    pub(super) fn warnings(&self) -> Result<Vec<String>, Error> {
        // Whoever lists instances must not hang on one whose owner is suspended.
        let patience = nix::sys::time::TimeVal::new(2, 0);
        nix::sys::socket::setsockopt(
            &self.channel,
            nix::sys::socket::sockopt::ReceiveTimeout,
            &patience,
        )
        .map_err(|cause| os_error("reach the instance", cause))?;
        match self.call(&Call::Warnings)?.0 {
            Reply::Warnings(warnings) => Ok(warnings),
            other => Err(refusal(other)),
        }
    }

    pub(super) fn change_hosts(
        &self,
        allowed: &[AllowRule],
        withdrawn: &[AllowRule],
    ) -> Result<Vec<AllowRule>, Error> {
        match self
            .call(&Call::ChangeHosts { allowed: texts(allowed), withdrawn: texts(withdrawn) })?
            .0
        {
            Reply::Hosts(hosts) => rules(&hosts),
            other => Err(refusal(other)),
        }
    }

    pub(super) fn open(&self) -> Result<(SandboxInfo, Link), Error> {
        match self.call(&Call::Open { version: VERSION.into() })? {
            (Reply::Opened(info), mut fds) if fds.len() == 1 => {
                Ok((info, ToInit::from(fds.remove(0)).into()))
            }
            (other, _) => Err(refusal(other)),
        }
    }

    pub(super) fn complete(&self, job: Job, terminal: Option<&Path>) -> Result<Job, Error> {
        match self.call(&Call::Complete { job, terminal: terminal.map(Into::into) })?.0 {
            Reply::Job(job) => Ok(job),
            other => Err(refusal(other)),
        }
    }

    pub(super) fn conclude(&self, ended: Ended) -> Result<Outcome, Error> {
        match self.call(&Call::Conclude(ended))?.0 {
            Reply::Result(json) => report::from_json(&json),
            other => Err(refusal(other)),
        }
    }
}

fn refusal(reply: Reply) -> Error {
    let error = if let Reply::Result(json) = reply { report::from_json(&json).err() } else { None };
    error.unwrap_or_else(|| {
        Error::new(
            ErrorKind::Setup,
            "the instance gave an answer out of turn",
            "stop it and start it again",
        )
    })
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(bytes: &[u8]) {
    use sbx_launch::unix::decode;
    let _ = decode::<Call>(bytes);
    let _ = decode::<Reply>(bytes).map(refusal);
    let _ = report::from_json(&String::from_utf8_lossy(bytes)).map(|outcome| outcome.to_json());
}
