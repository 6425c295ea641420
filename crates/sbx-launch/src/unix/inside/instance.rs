//! A sandbox that stays up. Each command has a keeper of its own, forked from init, so it is
//! exactly as confined as the first and its tree can be told from the others.

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::keeper::{Keeper, Next, Survivors};
use super::{Chores, Confinement, Tree, tree};
use crate::unix::entry::{detach, report};
use crate::unix::failure::{During, Result};
use crate::unix::sys::fds::{readable, wait_for};
use crate::unix::sys::process::{self, Change, SingleThreaded};
use crate::unix::{Channel, Ending, Event, Request, Step};

pub(super) fn serve(mut init: Keeper<'_>, single: SingleThreaded) -> Result<()> {
    // One domain for all commands, so that they can signal and connect to each other.
    #[cfg(target_os = "linux")]
    if let Some(rules) = init.confinement.ruleset.take() {
        rules.restrict_self().during(Step::Landlock, "apply Landlock")?;
    }
    let mut keepers = Vec::new();
    let served = serve_requests(&mut init, &mut keepers, single);
    init.tree.kill(Pid::this());
    served
}

fn serve_requests(
    init: &mut Keeper<'_>,
    keepers: &mut Vec<Pid>,
    single: SingleThreaded,
) -> Result<()> {
    // The next command's keeper is forked ahead of time, off that command's clock.
    let mut spare = fork_keeper(init, keepers, single).ok();
    let mut waiting = VecDeque::<Channel>::new();
    loop {
        // No command starts while a guard is down.
        while init.chores.is_ready()
            && let Some(client) = waiting.pop_front()
        {
            let hand_over = |keeper: &Channel| {
                keeper.send(&(), &[client.as_fd()]).during(Step::Supervise, "start a keeper")
            };
            if spare.as_ref().is_none_or(|keeper| hand_over(keeper).is_err()) {
                report(&client, || hand_over(&fork_keeper(init, keepers, single)?));
            }
            drop(client);
            spare = fork_keeper(init, keepers, single).ok();
        }
        let has_spoken = init.chores.wait(init.owner, init.children.as_fd(), None)?;
        init.children.take();
        reap(keepers);
        if !has_spoken {
            continue;
        }
        match init.receive()? {
            None => return Ok(()),
            Some((Request::Mended, _)) => init.chores.settle(init.owner)?,
            Some((Request::Attach, fds)) => waiting.extend(fds.into_iter().map(Channel::from)),
            Some(_) => {}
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

/// Starts a keeper that waits to be sent its client's channel.
fn fork_keeper(
    init: &mut Keeper<'_>,
    keepers: &mut Vec<Pid>,
    single: SingleThreaded,
) -> Result<Channel> {
    let (near, far) = Channel::pair().during(Step::Supervise, "open a channel")?;
    let pid = single.fork(0, |_| {
        let confinement = std::mem::take(&mut init.confinement);
        let kept: Vec<_> =
            confinement.cgroups.iter().map(AsFd::as_fd).chain([far.as_fd()]).collect();
        if detach(&kept).is_ok()
            && let Ok(Some(((), mut fds))) = far.receive()
            && let Some(client) = fds.pop().map(Channel::from)
        {
            report(&client, || keep(&client, confinement));
        }
    });
    keepers.push(pid.during(Step::Supervise, "start a keeper")?);
    Ok(near)
}

fn keep(client: &Channel, confinement: Confinement) -> Result<()> {
    let mut keeper = Keeper::new(client, Chores::default(), confinement, Tree::descendants()?)?;
    keeper.chores.settle(client)?;
    let Next::Run(job, fds) = keeper.await_job()? else { return Ok(()) };
    let Some(exit) = keeper.run(&job, fds, Survivors::Spared)? else { return Ok(()) };
    let _ = client.send(&Event::Exited(exit), &[]);
    if exit.has_survivors { stay_with_survivors(&keeper) } else { Ok(()) }
}

/// Reaps what the command left running, and reads its output so that it gets no SIGPIPE.
fn stay_with_survivors(keeper: &Keeper<'_>) -> Result<()> {
    let mut client = Some(keeper.owner);
    let mut pipes: [Option<File>; 2] = [None, None];
    loop {
        keeper.children.take();
        match process::wait(None, libc::WNOHANG) {
            Change::NoChildren => return Ok(()),
            Change::Nothing => {}
            _ => continue,
        }
        let [first, second] = pipes.each_ref().map(|pipe| pipe.as_ref().and_then(readable));
        let watched = [readable(&keeper.children), client.and_then(readable), first, second];
        let [_, has_spoken, ready @ ..] =
            wait_for(watched, None).during(Step::Supervise, "wait")?;
        for (pipe, _) in pipes.iter_mut().zip(ready).filter(|(_, is_ready)| *is_ready) {
            pipe.take_if(|pipe| matches!(nix::unistd::read(&*pipe, &mut [0; 16384]), Ok(0)));
        }
        if has_spoken {
            match keeper.receive() {
                Ok(Some((Request::Drain, fds))) => {
                    let mut fds = fds.into_iter().map(<File as From<OwnedFd>>::from);
                    pipes = [fds.next(), fds.next()];
                }
                Ok(Some(_)) => {}
                _ => client = None,
            }
        }
    }
}
