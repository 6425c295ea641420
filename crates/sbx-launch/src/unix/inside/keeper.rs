//! Supervising one command: its terminal, signals, timeout and exit.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, killpg};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;

use super::{Chores, Confinement, Tree, private_dir, spawn};
use crate::unix::failure::{During, Result};
use crate::unix::spec::Job;
use crate::unix::sys::process::{self, Change};
use crate::unix::sys::tty;
use crate::unix::{Channel, Ending, Event, Exit, Request, SignalPipe, Step};

/// How long a command has between a signal to stop and being killed.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Keeper<'a> {
    pub(super) owner: &'a Channel,
    pub(super) chores: Chores<'a>,
    pub(super) confinement: Confinement,
    pub(super) children: SignalPipe,
    pub(super) tree: Tree,
    terminal: Option<OwnedFd>,
}

/// What the owner wants of a sandbox that is ready.
pub(super) enum Next {
    HungUp,
    Run(Job, Vec<OwnedFd>),
    StayUp,
}

/// What becomes of the other processes when a command ends by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Survivors {
    Killed,
    Spared,
}

/// A command that has started.
struct Running {
    pid: Pid,
    timeout: Option<Instant>,
    /// When the grace period ends, once it has begun.
    kill_at: Option<Instant>,
    timed_out: bool,
    relay: Option<crate::unix::spec::Cleanup>,
}

impl Running {
    fn signal(&self, signal: Signal) {
        if let Some(relay) =
            self.relay.as_ref().filter(|_| !matches!(signal, Signal::SIGCONT | Signal::SIGTSTP))
        {
            // It is reaped like any other child.
            let _ = super::host_command(relay).arg(&signal.as_str()[3..]).spawn();
            return;
        }
        // The command may have moved to another group.
        let _ = killpg(self.pid, signal).or_else(|_| nix::sys::signal::kill(self.pid, signal));
    }

    fn stop(&mut self, signal: Signal) {
        self.signal(signal);
        self.signal(Signal::SIGCONT);
        self.timeout = None;
        self.kill_at.get_or_insert(Instant::now() + GRACE);
    }
}

impl<'a> Keeper<'a> {
    pub(super) fn new(
        owner: &'a Channel,
        chores: Chores<'a>,
        confinement: Confinement,
        tree: Tree,
    ) -> Result<Self> {
        let children =
            SignalPipe::catch(&[Signal::SIGCHLD]).during(Step::Supervise, "watch children")?;
        Ok(Self { owner, chores, confinement, children, tree, terminal: None })
    }

    pub(super) fn receive(&self) -> Result<Option<(Request, Vec<OwnedFd>)>> {
        self.owner.receive().during(Step::Supervise, "hear from the owner")
    }

    fn send(&self, event: &Event) -> Result<()> {
        self.owner.send(event, &[]).during(Step::Supervise, "report")
    }

    /// Serves the requests that come before a command, until every guard is in place.
    pub(super) fn await_job(&mut self) -> Result<Next> {
        let mut next = None;
        loop {
            if let Some(next) = next.take_if(|_| self.chores.is_ready()) {
                return Ok(next);
            }
            if !self.chores.wait(self.owner, self.children.as_fd(), None)? {
                self.children.take();
                continue;
            }
            let Some((request, mut fds)) = self.receive()? else { return Ok(Next::HungUp) };
            match request {
                Request::Run(job) => next = Some(Next::Run(job, fds)),
                Request::StayUp => next = Some(Next::StayUp),
                Request::Mended => self.chores.settle(self.owner)?,
                Request::ServeSockets => self.chores.serve_sockets(fds.pop()),
                Request::JoinCgroups => self.confinement.cgroups = fds,
                Request::Copy(guest) => {
                    fds.iter().try_for_each(|source| private_dir::copy(source, &guest))?
                }
                Request::Identify => {
                    let (socket, _peer) =
                        Channel::pair().during(Step::Supervise, "open a channel")?;
                    self.owner
                        .send(&Event::Identity, &[socket.as_fd()])
                        .during(Step::Supervise, "report")?;
                }
                Request::OpenTerminal => {
                    let (master, slave) =
                        tty::open_controlling().during(Step::Supervise, "open a terminal")?;
                    let name = nix::unistd::ttyname(&slave).unwrap_or_default();
                    self.owner
                        .send(&Event::Terminal(name.into()), &[master.as_fd()])
                        .during(Step::Supervise, "report")?;
                    self.terminal = Some(slave);
                }
                _ => {}
            }
        }
    }

    /// Runs the command to its end. `None` means that the owner has gone, and the tree with it.
    pub(super) fn run(
        &mut self,
        job: &Job,
        fds: Vec<OwnedFd>,
        survivors: Survivors,
    ) -> Result<Option<Exit>> {
        let pid = spawn::spawn(job, fds, self.terminal.as_ref(), &self.confinement)?;
        let timeout = job.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let relay = self.confinement.signal_relay.clone();
        let mut running = Running { pid, timeout, kill_at: None, timed_out: false, relay };
        let ending = self.send(&Event::Started).and_then(|()| self.supervise(&mut running));

        let is_spared = survivors == Survivors::Spared
            && running.kill_at.is_none()
            && matches!(ending, Ok(Some(_)));
        let has_survivors = is_spared && process::wait(None, libc::WNOHANG) != Change::NoChildren;
        if !is_spared {
            self.tree.kill(pid);
        }
        let usage =
            getrusage(UsageWho::RUSAGE_CHILDREN).during(Step::Supervise, "measure usage")?;
        let micros = (usage.user_time() + usage.system_time()).num_microseconds();
        let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
        Ok(ending?.map(|ending| Exit {
            ending,
            timed_out: running.timed_out,
            cpu_time: Duration::from_micros(micros as u64),
            peak_memory: usage.max_rss() as u64 * unit,
            has_survivors,
        }))
    }

    fn supervise(&mut self, running: &mut Running) -> Result<Option<Ending>> {
        loop {
            let deadline = running.kill_at.or(running.timeout);
            let has_spoken = self.chores.wait(self.owner, self.children.as_fd(), deadline)?;
            if let Some(ending) = self.reap(running)? {
                return Ok(Some(ending));
            }
            if has_spoken {
                let Some((request, _)) = self.receive()? else { return Ok(None) };
                self.obey(&request, running)?;
            }
            let now = Instant::now();
            if running.kill_at.is_some_and(|time| time <= now) {
                return Ok(Some(Ending::Signal(libc::SIGKILL)));
            }
            if running.timeout.is_some_and(|time| time <= now) {
                running.timed_out = true;
                running.stop(Signal::SIGTERM);
            }
        }
    }

    fn reap(&mut self, running: &Running) -> Result<Option<Ending>> {
        self.children.take();
        // Bounded, so that a stream of dying orphans cannot hold off the timeout.
        for _ in 0..1000 {
            match process::wait(None, libc::WNOHANG | libc::WUNTRACED) {
                Change::Ended(pid, ending) if pid == running.pid => return Ok(Some(ending)),
                Change::Stopped(pid) if pid == running.pid && self.terminal.is_some() => {
                    self.suspend(running)?
                }
                Change::Ended(..) | Change::Stopped(_) => {}
                Change::Nothing | Change::NoChildren => return Ok(None),
            }
        }
        let _ = nix::sys::signal::kill(Pid::this(), Signal::SIGCHLD);
        Ok(None)
    }

    /// Nothing may run while the owner, who puts guards back, is stopped.
    fn suspend(&self, running: &Running) -> Result<()> {
        self.tree.signal(running.pid, Signal::SIGSTOP);
        self.send(&Event::Suspended)
    }

    fn obey(&mut self, request: &Request, running: &mut Running) -> Result<()> {
        match *request {
            Request::Signal(number) => {
                Signal::try_from(number).into_iter().for_each(|signal| running.signal(signal))
            }
            Request::Stop(number) => {
                running.stop(Signal::try_from(number).unwrap_or(Signal::SIGTERM))
            }
            Request::Kill => running.kill_at = Some(Instant::now()),
            Request::Suspend if self.terminal.is_some() => running.signal(Signal::SIGTSTP),
            Request::Suspend => self.suspend(running)?,
            Request::Resume => self.tree.signal(running.pid, Signal::SIGCONT),
            Request::Mended => self.chores.settle(self.owner)?,
            _ => {}
        }
        Ok(())
    }
}
