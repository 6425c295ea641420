//! The owner's side of one command: starting it, relaying for it, and waiting for its end.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::Signal::{
    self, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH,
};
use sbx_launch::job::{Ending, Exit, Job};
use sbx_launch::setup::Account;
use sbx_launch::unix::{Event, Failure, Link, Request, SignalPipe, Step, ToInit};
use sbx_policy::{Error, User};

use super::boot::{Purpose, boot};
use super::holder::Holder;
use super::instance::{Attachment, Handle};
use super::live::{Ended, Kills, Live, SandboxInfo};
use super::streams::{self, Streams};
use super::{failures, questions};
use crate::context::Context;
use crate::invocation::Invocation;
use crate::stdio::{Pipes, Stream};
use crate::{Outcome, capture, engines, os_error};

const FORWARDED: [Signal; 9] =
    [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGWINCH];

/// Where a command is to run.
#[derive(Clone)]
pub(crate) enum Target {
    Fresh(Context),
    Instance(Handle),
}

/// What a command runs in.
enum Session {
    Own(Box<Live>),
    Attached(Box<Attachment>),
}

pub(crate) struct Running {
    streams: Streams,
    session: Session,
    signals: Option<SignalPipe>,
    had_timeout: bool,
    began: Instant,
    span: tracing::Span,
}

/// Ends a command from another thread.
#[derive(Debug)]
pub(crate) struct Control(ToInit);

impl Control {
    pub(crate) fn kill(&self) {
        let _ = self.0.send(&Request::Kill, &[]);
    }

    pub(crate) fn signal(&self, number: i32) {
        let _ = self.0.send(&Request::Signal(number), &[]);
    }

    pub(crate) fn terminate(&self) {
        let _ = self.0.send(&Request::Stop(SIGTERM as i32), &[]);
    }
}

pub(crate) fn start(
    target: &Target,
    command: &Invocation,
    wanted: [Stream; 3],
) -> Result<Running, Error> {
    let began = Instant::now();
    let empty = tracing::field::Empty;
    let span = tracing::info_span!("sbx.exec", sandbox = empty, engine = empty, exit_code = empty);
    let asks = matches!(target, Target::Fresh(context) if context.policy.egress().asks());
    let channel =
        (asks && command.is_foreground && streams::has_terminal(&wanted)).then(questions::channel);
    let (asker, questions) =
        channel.transpose().map_err(|cause| os_error("ask about hosts", cause))?.unzip();
    let session = span.in_scope(|| match target {
        Target::Fresh(context) => {
            let context = &asker.map_or_else(|| context.clone(), |it| it.answering_for(context));
            boot(context, Purpose::Run { may_fork: command.is_foreground }, command.timeout)
                .map(|live| Session::Own(Box::new(live)))
        }
        Target::Instance(instance) => instance.attach().map(Box::new).map(Session::Attached),
    })?;
    let SandboxInfo { name, max_output, has_image } = session.info();
    span.record("sandbox", name.as_str());
    let signals = command.is_foreground.then(|| SignalPipe::catch(&FORWARDED)).transpose();
    let signals = signals.map_err(|cause| os_error("catch signals", cause))?;

    let options = streams::Options {
        max_output: max_output.unwrap_or(capture::DEFAULT_LIMIT),
        observes_stderr: command.infers_denials,
        // An instance's Landlock rules are fixed, so a file could not be opened as /dev/stdout.
        // Without any, it could be opened for reading too.
        relays_files: session.own().is_none_or(|live| {
            live.plan.engine().capabilities().overlays && !engines::has_file_rules(&live.plan)
        }),
        relays_pipes: questions.is_some(),
        merges_output: command.merges_output,
    };
    let (mut streams, passed) = Streams::open(wanted, options)?;
    let failed = |failure: Failure| failures::of_start(&failure, &command.programs, has_image);
    let mut terminal = None;
    if streams.needs_terminal() {
        session.link().request(&Request::OpenTerminal, &[]).map_err(failed)?;
        let (Event::Terminal(name), Some(master)) = session.reply().map_err(failed)? else {
            return Err(failed(Failure::unexpected_message()));
        };
        streams.attach_terminal(master, questions)?;
        terminal = Some(name);
    }
    let job = Job {
        programs: command.programs.clone(),
        args: command.args.clone(),
        env: command.env.clone(),
        dir: command.dir.clone().unwrap_or_default().into(),
        streams: streams.kinds(),
        timeout: command.timeout,
    };
    let job = session.complete(job, terminal.as_deref().map(Path::new))?;
    if let Some(User { uid, gid, groups, .. }) = command.user.clone() {
        session
            .link()
            .request(&Request::RunAs(Account { uid, gid, groups }), &[])
            .map_err(failed)?;
    }
    let fds: Vec<_> = passed.iter().map(AsFd::as_fd).collect();
    session.link().request(&Request::Run(job), &fds).map_err(failed)?;
    drop(passed);
    match session.reply() {
        Ok((Event::Started, _)) => {}
        Ok(_) => return Err(failed(Failure::unexpected_message())),
        // A command can kill its keeper first, and must not pass for one that never ran.
        Err(failure) if failure.step == Step::Silence && session.was_killed(&failure) => {}
        Err(failure) => return Err(failed(failure)),
    }
    Ok(Running { streams, session, signals, had_timeout: command.timeout.is_some(), began, span })
}

impl Session {
    fn link(&self) -> &Link {
        match self {
            Self::Own(live) => &live.link,
            Self::Attached(attachment) => &attachment.link,
        }
    }

    fn info(&self) -> SandboxInfo {
        match self {
            Self::Own(live) => SandboxInfo::of(&live.plan),
            Self::Attached(attachment) => attachment.info.clone(),
        }
    }

    fn receive(&self) -> Result<(Event, Option<OwnedFd>), Failure> {
        let received = self.link().receive()?;
        if let (Self::Own(live), (Event::GuardsDown(places), _)) = (self, &received) {
            live.note_restored(places);
        }
        Ok(received)
    }

    /// The answer to a request.
    fn reply(&self) -> Result<(Event, Option<OwnedFd>), Failure> {
        loop {
            match self.receive()? {
                (Event::GuardsDown(_), _) => {}
                reply => return Ok(reply),
            }
        }
    }

    fn complete(&self, job: Job, terminal: Option<&Path>) -> Result<Job, Error> {
        match self {
            Self::Own(live) => live.complete(job, None, terminal),
            Self::Attached(attachment) => attachment.complete(job, terminal),
        }
    }

    fn own(&self) -> Option<&Live> {
        if let Self::Own(live) = self { Some(live) } else { None }
    }

    /// If it is due, brings the copies of protected paths up to date and looks for new servers.
    /// Gives when it next is. The owner of an instance attends to that itself.
    fn refresh_if_due(&self, last: &mut Instant, has_terminal: bool) -> Option<Duration> {
        let live = self.own().filter(|live| live.holder.is_some() || has_terminal)?;
        if last.elapsed() >= Holder::REFRESH {
            live.holder.iter().for_each(|holder| holder.refresh(None));
            has_terminal.then(|| live.hint_at_ports());
            *last = Instant::now();
        }
        Some(Holder::REFRESH.saturating_sub(last.elapsed()) + Duration::from_millis(1))
    }

    /// Whether `failure` means that the command was killed together with init.
    fn was_killed(&self, failure: &Failure) -> bool {
        self.own().map_or(failure.step == Step::Silence, Live::ran_out_of_memory)
    }
}

impl Running {
    pub(crate) fn take_pipes(&mut self) -> Pipes {
        self.streams.take_pipes()
    }

    pub(crate) fn control(&self) -> Result<Control, Error> {
        self.session
            .link()
            .sender()
            .map(Control)
            .map_err(|cause| os_error("keep a handle on the command", cause))
    }

    pub(crate) fn wait(mut self) -> Result<Outcome, Error> {
        let exit = self.supervise()?;
        let (output, unread) = self.streams.finish();
        if exit.has_survivors {
            let _ = self
                .session
                .link()
                .send(&Request::Drain, &unread.iter().map(AsFd::as_fd).collect::<Vec<_>>());
        }
        let ended = Ended { exit, stderr: output.last_errors, had_timeout: self.had_timeout };
        let mut outcome = match &self.session {
            Session::Own(live) => live.conclude(
                &ended,
                None,
                (SystemTime::now() - self.began.elapsed(), Kills::default()),
            ),
            Session::Attached(attachment) => attachment.conclude(ended),
        }?;
        (outcome.stdout, outcome.stderr, outcome.truncated) =
            (output.stdout, output.stderr, output.truncated);
        outcome.duration = self.began.elapsed();
        self.span
            .record("engine", outcome.engine.as_str())
            .record("exit_code", outcome.exit_code());
        Ok(outcome)
    }

    fn supervise(&mut self) -> Result<Exit, Error> {
        let mut refreshed = Instant::now();
        let has_terminal = self.streams.kinds()[2] == sbx_launch::job::Stream::Terminal;
        let mut stderr_lock = None;
        loop {
            // A command can cause notices, which must not scroll a question away.
            let is_asking = self.streams.is_asking();
            stderr_lock =
                is_asking.then(|| stderr_lock.take().unwrap_or_else(|| std::io::stderr().lock()));
            let until_refresh =
                self.session.refresh_if_due(&mut refreshed, has_terminal && !is_asking);
            let mut fds = vec![PollFd::new(self.session.link().as_fd(), PollFlags::POLLIN)];
            fds.extend(
                self.signals
                    .as_ref()
                    .map(|signals| PollFd::new(signals.as_fd(), PollFlags::POLLIN)),
            );
            let lookups = self.session.own().and_then(|live| live.network_watch.lookups());
            fds.extend(lookups.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
            let (own, has_lookups) = (fds.len(), lookups.is_some());
            let tick = self.streams.watch(&mut fds).into_iter().chain(until_refresh).min();
            let ready = streams::ready::wait(&mut fds, tick)
                .map_err(|errno| os_error("wait for the command", errno))?;
            if self.streams.pump(&mut ready[own..].iter().copied()) == streams::Line::HungUp {
                self.send(&Request::Stop(SIGHUP as i32));
            }
            if has_lookups && ready[own - 1] {
                self.session.own().iter().for_each(|live| live.network_watch.answer());
            }
            if self.signals.is_some() && ready[1] {
                self.signals
                    .iter()
                    .flat_map(SignalPipe::take)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|signal| self.forward(signal));
            }
            if !ready[0] {
                continue;
            }
            match self.session.receive() {
                Ok((Event::Exited(exit), _)) => return Ok(exit),
                Ok((Event::Suspended, _)) => self.suspend(),
                Ok((Event::GuardsDown(_), _)) => {}
                Ok(_) => return Err(failures::of_command(&Failure::unexpected_message())),
                Err(failure) if self.session.was_killed(&failure) => {
                    let ending = Ending::Signal(Signal::SIGKILL as i32);
                    return Ok(Exit {
                        ending,
                        timed_out: false,
                        cpu_time: Duration::ZERO,
                        peak_memory: 0,
                        has_survivors: false,
                    });
                }
                Err(failure) => return Err(failures::of_command(&failure)),
            }
        }
    }

    fn send(&self, request: &Request) {
        let _ = self.session.link().send(request, &[]);
    }

    fn forward(&mut self, signal: Signal) {
        match signal {
            SIGTERM | SIGINT | SIGHUP => self.send(&Request::Stop(signal as i32)),
            SIGTSTP => self.send(&Request::Suspend),
            SIGCONT | SIGWINCH => self.streams.refresh_terminal(),
            _ => self.send(&Request::Signal(signal as i32)),
        }
    }

    /// The command has stopped, so the user gets the shell back until the job is continued.
    fn suspend(&mut self) {
        if let Some(signals) = &self.signals {
            self.streams.release_terminal();
            let _ = signals.suspend();
            self.streams.refresh_terminal();
        }
        self.send(&Request::Resume);
    }
}
