//! Supervising one command: its terminal, signals, timeout and exit.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, killpg};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;

use super::event_loop::{EventLoop, Wake};
use super::spawn::{self, Confinement};
use super::tree::Tree;
use super::{hooks, private_dir};
use crate::job::{Ending, Exit, Job};
use crate::setup::{Account, Hook};
use crate::unix::failure::{During, Failure, Result, Step};
use crate::unix::message::{Event, Request};
use crate::unix::sys::process::{self, Change};
use crate::unix::sys::tty;

/// How long a command has between a signal to stop and being killed.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Keeper<'a> {
    pub(super) events: EventLoop<'a>,
    pub(super) tree: Tree,
    terminal: Option<OwnedFd>,
    account: Option<Account>,
}

/// What the owner wants of a sandbox that is ready.
pub(super) enum Next {
    HungUp,
    Run(Job, Vec<OwnedFd>),
    StayUp,
    JoinCgroups(Vec<OwnedFd>),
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
    relay: Option<Hook>,
}

impl Running {
    fn signal(&self, signal: Signal) {
        if let Some(relay) =
            self.relay.as_ref().filter(|_| !matches!(signal, Signal::SIGCONT | Signal::SIGTSTP))
        {
            // It is reaped like any other child.
            let _ = hooks::command(relay).arg(&signal.as_str()[3..]).spawn();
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
    /// Takes charge of this process's children, and tells the owner that it may send a command.
    pub(super) fn ready(mut events: EventLoop<'a>) -> Result<Self> {
        let tree = Tree::adopt()?;
        events.settle()?;
        Ok(Self { events, tree, terminal: None, account: None })
    }

    fn send(&self, event: &Event) -> Result<()> {
        self.events.owner.report(event, &[])
    }

    /// Serves the requests that come before a command. It gives none while a guard is down.
    pub(super) fn await_job(&mut self) -> Result<Next> {
        let mut job = None;
        loop {
            if let Some((job, fds)) = job.take_if(|_| self.events.is_ready()) {
                return Ok(Next::Run(job, fds));
            }
            let (request, fds) = match self.events.next(None)? {
                Wake::HungUp => return Ok(Next::HungUp),
                Wake::Request(request, fds) => (request, fds),
                Wake::Other => continue,
            };
            match request {
                Request::Run(asked) => job = Some((asked, fds)),
                Request::RunAs(account) => self.account = Some(account),
                Request::StayUp => return Ok(Next::StayUp),
                Request::JoinCgroups => return Ok(Next::JoinCgroups(fds)),
                Request::Copy(guest) => {
                    fds.iter().try_for_each(|source| private_dir::copy(source, &guest))?
                }
                Request::Identify => {
                    let (socket, _peer) =
                        UnixStream::pair().during(Step::Supervise, "open a channel")?;
                    self.events.owner.report(&Event::Identity, &[socket.as_fd()])?;
                }
                Request::OpenTerminal => {
                    let (master, slave) =
                        tty::open_controlling().during(Step::Supervise, "open a terminal")?;
                    let name = nix::unistd::ttyname(&slave).unwrap_or_default();
                    self.events.owner.report(&Event::Terminal(name.into()), &[master.as_fd()])?;
                    self.terminal = Some(slave);
                }
                // There is nothing to kill yet.
                Request::Kill => {}
                _ => return Err(Failure::unexpected_message()),
            }
        }
    }

    /// Runs the command to its end. `None` means that the owner has gone, and the tree with it.
    pub(super) fn run(
        &mut self,
        job: &Job,
        fds: Vec<OwnedFd>,
        confinement: &Confinement,
        survivors: Survivors,
    ) -> Result<Option<Exit>> {
        let account = confinement.account(self.account.as_ref())?;
        let pid = spawn::spawn(job, fds, self.terminal.as_ref(), account, confinement)?;
        let timeout = job.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let relay = confinement.signal_relay.clone();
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
            let wake = self.events.next(running.kill_at.or(running.timeout))?;
            if let Some(ending) = self.reap(running)? {
                return Ok(Some(ending));
            }
            match wake {
                Wake::HungUp => return Ok(None),
                Wake::Request(request, _) => self.obey(&request, running)?,
                Wake::Other => {}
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
            _ => return Err(Failure::unexpected_message()),
        }
        Ok(())
    }
}
