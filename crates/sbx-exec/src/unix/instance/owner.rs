//! An instance in the process that started it.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::SystemTime;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use sbx_launch::job::Job;
use sbx_launch::unix::{Event, Link, Request, Spawner};
use sbx_policy::egress::AllowRule;
use sbx_policy::{Error, ErrorKind, Plan};

use crate::context::Context;
use crate::unix::boot::{Purpose, boot, set_up, spawner};
use crate::unix::failures;
use crate::unix::holder::Holder;
use crate::unix::live::{Ended, Kills, Live};
use crate::{Outcome, os_error};

pub(crate) struct Owner {
    live: Arc<Live>,
    spawner: Spawner,
    commands: AtomicU64,
    watcher: Option<JoinHandle<()>>,
    /// Reaches its end when the instance has.
    pub(super) lifeline: PipeReader,
}

/// One command of an instance.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    id: u64,
    began: SystemTime,
    /// The kills that came before it, and so are not its own.
    earlier_kills: Kills,
}

impl Owner {
    pub(crate) fn start(context: &Context) -> Result<Self, Error> {
        let live = Arc::new(boot(context, Purpose::Instance, None)?);
        let failed = |cause| os_error("start the instance", cause);
        if !live.plan.engine().capabilities().oci {
            live.link.send(&Request::StayUp, &[]).map_err(failed)?;
        }
        let (lifeline, alive) = io::pipe().map_err(failed)?;
        let watched = live.clone();
        let watcher = std::thread::Builder::new().name("sbx".into()).spawn(move || {
            watch(&watched);
            drop(alive);
        });
        let watcher = Some(watcher.map_err(failed)?);
        Ok(Self {
            live,
            spawner: spawner(context, false)?,
            commands: AtomicU64::new(0),
            watcher,
            lifeline,
        })
    }

    pub(super) fn complete(
        &self,
        ticket: Ticket,
        job: Job,
        terminal: Option<&Path>,
    ) -> Result<Job, Error> {
        self.live.complete(job, Some(ticket.id), terminal)
    }

    pub(super) fn conclude(&self, ticket: Ticket, ended: &Ended) -> Result<Outcome, Error> {
        self.live.conclude(ended, Some(ticket.id), (ticket.began, ticket.earlier_kills))
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        self.live.warnings()
    }

    pub(super) fn change_hosts(
        &self,
        allowed: &[AllowRule],
        withdrawn: &[AllowRule],
    ) -> Result<Vec<AllowRule>, Error> {
        self.live.change_hosts(allowed, withdrawn)
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.live.plan
    }

    /// Gives the ticket of a new command, and the link to its keeper.
    pub(super) fn open(&self) -> Result<(Ticket, Link), Error> {
        let id = self.commands.fetch_add(1, Ordering::Relaxed);
        let ended = || Error::new(ErrorKind::Setup, "the instance has ended", "start it again");
        if self.watcher.as_ref().is_none_or(JoinHandle::is_finished) {
            return Err(ended());
        }
        let link = match self.live.wrapper.command_setup(id) {
            Some(setup) => set_up(setup, None, &self.spawner)
                .map_err(|failure| failures::of_command(&failure))?,
            None => match self.live.link.attach() {
                Ok(channel) => channel.into(),
                Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => return Err(ended()),
                Err(cause) => return Err(os_error("reach the instance", cause)),
            },
        };
        self.live.holder.iter().try_for_each(|holder| holder.begin(id, &link))?;
        Ok((Ticket { id, began: SystemTime::now(), earlier_kills: self.live.kills() }, link))
    }

    pub(super) fn stop(&self) {
        self.live.link.hang_up();
        let _ = (&self.lifeline).read_to_end(&mut Vec::new());
    }
}

/// Answers lookups, and puts guards back, until init has gone. If one cannot be, the instance ends.
fn watch(live: &Live) {
    loop {
        let watched = [live.link.as_fd()].into_iter().chain(live.network_watch.lookups());
        let mut fds: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let _ = poll(&mut fds, PollTimeout::NONE);
        live.network_watch.answer();
        if fds[0].any() == Some(false) {
            continue;
        }
        match live.link.receive() {
            Ok((Event::GuardsDown(places), _)) => live.note_restored(&places),
            Err(failure) if failure.step != sbx_launch::unix::Step::Silence => {
                break live.warn(format!("the instance was ended: {failure}"));
            }
            _ => break,
        }
    }
    live.link.hang_up();
    // A process that a command left behind had no outcome of its own.
    live.holder.iter().for_each(Holder::end_all);
    live.check_watched();
    live.save_caches_and_report_losses();
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.live.link.hang_up();
        let _ = self.watcher.take().map(JoinHandle::join);
    }
}
