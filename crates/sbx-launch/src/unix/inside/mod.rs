//! Init: the trusted process beside the command, which starts it, supervises it and ends its tree.

mod chores;
mod instance;
mod keeper;
mod private_dir;
mod spawn;
mod tree;

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

pub(super) use chores::Chores;
use keeper::{Keeper, Next};
use tree::Tree;

use super::failure::{During, Result};
use super::spec::Setup;
use super::sys::process::SingleThreaded;
use super::{Channel, Event, Step};

/// What each command gets just before it is executed.
#[derive(Default)]
struct Confinement {
    #[cfg(target_os = "linux")]
    ruleset: Option<super::linux::landlock::Rules>,
    cgroups: Vec<OwnedFd>,
    rlimits: super::spec::Rlimits,
    signal_relay: Option<super::spec::Cleanup>,
}

/// Serves as process 1 of a sandbox that is set up and has no privileges left.
#[cfg(target_os = "linux")]
pub(super) fn run_as_init(
    setup: &Setup,
    channel: &Channel,
    chores: Chores<'_>,
    single: SingleThreaded,
) -> Result<()> {
    let exit = serve(setup, channel, chores, Tree::Namespace, single)?;
    exit.map_or(Ok(()), |exit| channel.send(&Event::Exited(exit), &[]))
        .during(Step::Supervise, "report")
}

/// Serves as an ordinary process, for the engines that have no namespaces.
pub(super) fn run_on_host(setup: &Setup, channel: &Channel, single: SingleThreaded) -> Result<()> {
    let private_dir = setup.private_dir.as_ref().map(private_dir::create).transpose()?;
    let exit = serve(setup, channel, Chores::default(), Tree::descendants()?, single);

    for cleanup in &setup.cleanup {
        let mut command = host_command(cleanup);
        if let Ok(Some(super::Exit {
            ending: super::Ending::Code(code), timed_out: false, ..
        })) = exit
        {
            command.env("SBX_EXIT_CODE", code.to_string());
        }
        let _ = command.status();
    }
    let _freed_after_the_report = private_dir.map(private_dir::Created::remove);
    exit?
        .map_or(Ok(()), |exit| channel.send(&Event::Exited(exit), &[]))
        .during(Step::Supervise, "report")
}

fn host_command(program: &super::spec::Cleanup) -> Command {
    let mut command = Command::new(&program.program);
    command.args(&program.args).env_clear().envs(program.env.iter().cloned());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: the closure only calls sigprocmask, which is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(nix::sys::signal::SigSet::empty().thread_set_mask()?)) };
    command
}

/// Runs one command and gives its exit, or stays up as an instance. Nothing is left running.
fn serve(
    setup: &Setup,
    channel: &Channel,
    chores: Chores<'_>,
    tree: Tree,
    single: SingleThreaded,
) -> Result<Option<super::Exit>> {
    #[cfg(target_os = "linux")]
    setup
        .rlimits
        .cores
        .map_or(Ok(()), super::linux::cores::keep)
        .during(Step::Supervise, "pin the sandbox to its cores")?;
    let confinement = Confinement {
        #[cfg(target_os = "linux")]
        ruleset: setup.landlock.as_ref().map(super::linux::landlock::Rules::new).transpose()?,
        cgroups: Vec::new(),
        rlimits: setup.rlimits,
        signal_relay: setup.signal_relay.clone(),
    };
    let mut keeper = Keeper::new(channel, chores, confinement, tree)?;
    keeper.chores.settle(channel)?;
    // After the report that the sandbox is ready, since the owner takes as long to send the job.
    #[cfg(target_os = "linux")]
    if let Some((rules, spec)) = keeper.confinement.ruleset.as_ref().zip(setup.landlock.as_ref()) {
        rules.allow_paths(spec)?;
    }
    match keeper.await_job()? {
        Next::HungUp => Ok(None),
        Next::Run(job, fds) => keeper.run(&job, fds, keeper::Survivors::Killed),
        Next::StayUp => instance::serve(keeper, single).map(|()| None),
    }
}
