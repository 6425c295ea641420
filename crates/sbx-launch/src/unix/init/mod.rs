//! Init: the trusted process beside the command, which starts it, supervises it and ends its tree.

mod event_loop;
mod file_tool;
mod hooks;
mod instance;
mod keeper;
pub(crate) mod private_dir;
mod spawn;
mod thrown_away;
mod tree;

use std::io::PipeWriter;

use event_loop::EventLoop;
use keeper::{Keeper, Next, Survivors};
use spawn::Confinement;

use super::failure::{Failure, Result};
#[cfg(target_os = "linux")]
use super::linux::{cores, file_system, lending, owners, privileges, seccomp};
use super::message::{Event, Request, ToOwner};
use super::sys::process::SingleThreaded;
use crate::job::Exit;
use crate::setup::Setup;

/// The life of every init, on every engine.
pub(super) fn run(owner: &ToOwner, single: SingleThreaded) -> Result<()> {
    #[cfg(target_os = "linux")]
    privileges::conceal()?;
    let Some(setup) = await_setup(owner)? else { return Ok(()) };
    #[cfg(target_os = "linux")]
    let refusals = {
        let owners = owners::Table::read(setup.users.as_ref())?;
        let writes = file_system::build(&setup.file_system, setup.users.is_some())?;
        owners.as_ref().map_or(Ok(()), owners::Table::apply)?;
        let refusals = lending::lend(&setup.lent, writes, owner)?;
        cores::pin(setup.rlimits.cores)?;
        lock_down(&setup)?;
        refusals
    };
    #[cfg(not(target_os = "linux"))]
    let refusals = None;
    let private_dir = setup.private_dir.as_ref().map(private_dir::create).transpose()?;
    let before = thrown_away::list(&setup.thrown_away);
    let exit = serve(&setup, owner, refusals, single);
    if exit.is_ok() && !setup.thrown_away.is_empty() {
        let left = thrown_away::list(&setup.thrown_away).difference(&before).cloned().collect();
        let _ = owner.report(&Event::Over(left), &[]);
    }
    hooks::clean_up(&setup.cleanup, exit.as_ref().ok().and_then(Option::as_ref));
    let _freed_after_the_report = private_dir.map(private_dir::Created::remove);
    exit?.map_or(Ok(()), |exit| owner.report(&Event::Exited(exit), &[]))
}

/// `None` if the owner has thought better of it.
fn await_setup(owner: &ToOwner) -> Result<Option<Box<Setup>>> {
    match owner.request()? {
        Some((Request::SetUp(setup), _)) => Ok(Some(setup)),
        Some(_) => Err(Failure::unexpected_message()),
        None => Ok(None),
    }
}

/// What binds init as it binds the command. The rest is the command's [`Confinement`].
#[cfg(target_os = "linux")]
fn lock_down(setup: &Setup) -> Result<()> {
    if let Some(kept) = &setup.capabilities {
        privileges::drop_all_but(kept, setup.users.is_some())?;
    }
    setup.seccomp.as_ref().map_or(Ok(()), seccomp::install)
}

/// Runs one command and gives its exit, or stays up as an instance. Nothing is left running.
#[cfg_attr(not(target_os = "linux"), allow(unused_mut, unused_variables))]
fn serve(
    setup: &Setup,
    owner: &ToOwner,
    refusals: Option<PipeWriter>,
    single: SingleThreaded,
) -> Result<Option<Exit>> {
    let mut confinement = Confinement::of(setup)?;
    let mut events = EventLoop::new(owner, &setup.guards)?;
    #[cfg(target_os = "linux")]
    {
        events.broker = confinement.start_broker(setup, refusals)?;
    }
    let mut keeper = Keeper::ready(events)?;
    loop {
        match keeper.await_job()? {
            Next::JoinCgroups(cgroups) => confinement.cgroups = cgroups,
            Next::HungUp => return Ok(None),
            Next::Run(job, fds) => return keeper.run(&job, fds, &confinement, Survivors::Killed),
            Next::StayUp => return instance::serve(keeper, confinement, single).map(|()| None),
        }
    }
}
