//! A sandbox that stays up. Each command has a keeper of its own, forked from init, so it is
//! exactly as confined as the first and its tree can be told from the others.

use std::fs::File;
use std::os::fd::OwnedFd;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::event_loop::{EventLoop, Wake};
use super::keeper::{Keeper, Next, Survivors};
use super::spawn::Confinement;
use super::tree;
use crate::job::Ending;
use crate::unix::failure::{During, Failure, Result, Step};
use crate::unix::helper::detached;
use crate::unix::message::{Event, Request, ToOwner};
use crate::unix::sys::fds::{readable, wait_for};
use crate::unix::sys::process::{self, Change, SingleThreaded};

#[cfg_attr(not(target_os = "linux"), allow(unused_mut))]
pub(super) fn serve(
    mut init: Keeper<'_>,
    mut confinement: Confinement,
    single: SingleThreaded,
) -> Result<()> {
    // One domain for all commands, so that they can signal and connect to each other. Init joins it
    // only as process 1, which they cannot kill. Elsewhere the broker goes between them.
    #[cfg(target_os = "linux")]
    if let Some(rules) = confinement.ruleset.take_if(|_| matches!(init.tree, tree::Tree::Namespace))
    {
        rules.restrict_self().during(Step::Landlock, "apply Landlock")?;
    }
    let served = serve_requests(&mut init.events, &confinement, single);
    init.tree.kill(Pid::this());
    served
}

fn serve_requests(
    events: &mut EventLoop<'_>,
    confinement: &Confinement,
    single: SingleThreaded,
) -> Result<()> {
    let (mut keepers, mut waiting) = (Vec::new(), Vec::new());
    loop {
        match events.next(None)? {
            Wake::HungUp => return Ok(()),
            Wake::Request(Request::Attach, fds) => {
                waiting.extend(fds.into_iter().map(ToOwner::from))
            }
            // What they leave is then killed as strays.
            Wake::Request(Request::Kill, _) => {
                keepers.iter().for_each(|keeper| _ = kill(*keeper, Signal::SIGKILL))
            }
            Wake::Request(..) => return Err(Failure::unexpected_message()),
            Wake::Other => {}
        }
        reap(&mut keepers);
        // No command starts while a guard is down.
        if events.is_ready() {
            for client in waiting.drain(..) {
                match fork_keeper(confinement, &client, single) {
                    Ok(keeper) => keepers.push(keeper),
                    Err(failure) => _ = client.send(&Event::Failed(failure), &[]),
                }
            }
        }
    }
}

/// A command can signal its keeper, but gains nothing by it.
fn reap(keepers: &mut Vec<Pid>) {
    let mut has_strays = false;
    loop {
        match process::wait(None, libc::WNOHANG | libc::WUNTRACED) {
            Change::Ended(pid, ending) => {
                has_strays |= !keepers.contains(&pid) || ending != Ending::Code(0);
                keepers.retain(|keeper| *keeper != pid);
            }
            Change::Stopped(pid) => drop(kill(pid, Signal::SIGKILL)),
            Change::Nothing | Change::NoChildren => break,
        }
    }
    if has_strays {
        for stray in tree::children().into_iter().filter(|child| !keepers.contains(child)) {
            let _ = kill(stray, Signal::SIGKILL);
        }
    }
}

fn fork_keeper(confinement: &Confinement, client: &ToOwner, single: SingleThreaded) -> Result<Pid> {
    let keeper = |_| {
        detached(client, &confinement.descriptors(), || keep(client, confinement));
    };
    single.fork(0, keeper).during(Step::Supervise, "start a keeper")
}

fn keep(client: &ToOwner, confinement: &Confinement) -> Result<()> {
    let mut keeper = Keeper::ready(EventLoop::new(client, &[])?)?;
    let (job, fds) = match keeper.await_job()? {
        Next::HungUp => return Ok(()),
        Next::Run(job, fds) => (job, fds),
        Next::StayUp | Next::JoinCgroups(_) => return Err(Failure::unexpected_message()),
    };
    let Some(exit) = keeper.run(&job, fds, confinement, Survivors::Spared)? else { return Ok(()) };
    let _ = client.send(&Event::Exited(exit), &[]);
    if exit.has_survivors { stay_with_survivors(&keeper.events) } else { Ok(()) }
}

/// Reaps what the command left running, and reads its output so that it gets no SIGPIPE.
fn stay_with_survivors(events: &EventLoop<'_>) -> Result<()> {
    let mut client = Some(events.owner);
    let mut pipes: [Option<File>; 2] = [None, None];
    loop {
        events.children.take();
        match process::wait(None, libc::WNOHANG) {
            Change::NoChildren => return Ok(()),
            Change::Nothing => {}
            _ => continue,
        }
        let [first, second] = pipes.each_ref().map(|pipe| pipe.as_ref().and_then(readable));
        let watched = [readable(&events.children), client.and_then(readable), first, second];
        let [_, has_spoken, ready @ ..] =
            wait_for(watched, None).during(Step::Supervise, "wait")?;
        for (pipe, _) in pipes.iter_mut().zip(ready).filter(|(_, is_ready)| *is_ready) {
            pipe.take_if(|pipe| matches!(nix::unistd::read(&*pipe, &mut [0; 16384]), Ok(0)));
        }
        if has_spoken {
            match events.owner.request() {
                Ok(Some((Request::Drain, fds))) => {
                    let mut fds = fds.into_iter().map(<File as From<OwnedFd>>::from);
                    pipes = [fds.next(), fds.next()];
                }
                // A signal may have been on its way when the command ended.
                Ok(Some(_)) => {}
                _ => client = None,
            }
        }
    }
}
