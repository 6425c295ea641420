//! Bringing a sandbox up, on the first engine that starts.

use std::fs::File;
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use sbx_caches::RunDir;
use sbx_launch::setup::{Setup, Start};
use sbx_launch::unix::{Failure, Link, Request, Spawner};
use sbx_policy::{Engine, Error, ErrorKind, Features, MountKind, Plan};

use super::disk::DiskLimit;
use super::holder::Holder;
use super::kept::KeptCaches;
use super::limits::Limits;
use super::live::{Live, Parts};
use super::{failures, network};
use crate::context::Context;
use crate::diagnosis::Retry;
use crate::engines::{self, Prepared, Run};
use crate::https::Https;
use crate::planner::Accepted;
use crate::selection::{self, StartError};
use crate::stall::unless_stalled;
use crate::{IS_OWN_HELPER, caches, certificates, os_error, planner, variables};

/// How often a set-up is tried that the user's own saves keep racing with.
const MAX_ATTEMPTS: usize = 8;

/// How a sandbox will be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// For one command; `may_fork` if the process exists for that command.
    Run {
        may_fork: bool,
    },
    Instance,
}

pub(super) fn spawner(context: &Context, may_fork: bool) -> Result<Spawner, Error> {
    let helper = match &context.helper {
        Some(path) => context.caller.cwd.join(path),
        None if !IS_OWN_HELPER.load(Ordering::Relaxed) => {
            let hint = "call sbx_exec::init() first thing in main, or name an sbx program with Sandbox::helper";
            return Err(Error::new(
                ErrorKind::Invalid,
                "there is no helper to start the sandbox with",
                hint,
            ));
        }
        // This stays the running program even if its file is replaced, as a sandbox may do.
        None if cfg!(target_os = "linux") => "/proc/self/exe".into(),
        None => std::env::current_exe().map_err(|cause| os_error("find this program", cause))?,
    };
    Ok(Spawner { helper, may_fork })
}

/// `timeout` is the command's own, if it has one.
pub(super) fn boot(
    context: &Context,
    purpose: Purpose,
    timeout: Option<Duration>,
) -> Result<Live, Error> {
    unless_stalled(context, timeout, move |context| boot_first(context, purpose))
}

fn boot_first(context: &Context, purpose: Purpose) -> Result<Live, Error> {
    let spawner = spawner(context, purpose == Purpose::Run { may_fork: true })?;
    let start = |engine: Engine| {
        let (sandbox, name) = (context.policy.name(), engine.as_str());
        let _span = tracing::info_span!("sbx.start", sandbox, engine = name).entered();
        boot_engine(context, engine, &spawner, purpose)
    };
    let ((live, notices), fallback) = selection::first_that_starts(context, start)?;
    let fallback = fallback.map(|why| selection::fallback_notice(&live.plan, &why));
    live.announce(fallback.into_iter().chain(notices));
    Ok(live)
}

/// Gives the sandbox, and what the user must be told about it.
fn boot_engine(
    context: &Context,
    engine: Engine,
    spawner: &Spawner,
    purpose: Purpose,
) -> Result<(Live, Vec<String>), StartError> {
    let (caller, egress, can) = (&*context.caller, context.policy.egress(), engine.capabilities());
    let mut features = Features::default();
    let driver = engines::find(engine, context, &mut features)?;
    let is_instance = purpose == Purpose::Instance;
    if is_instance && !can.instances {
        let message = format!("the {engine} engine cannot keep a sandbox up between commands");
        let hint = "use the native, bwrap, landlock, docker or podman engine";
        return Err(Error::new(ErrorKind::Unenforceable, message, hint).into());
    }
    // To make a cgroup this process may have to move, and a child would stay behind.
    let limits = Limits::create(context, engine, &mut features);
    let begin = |start| Link::start(&start, spawner).map(|link| (start, link));
    let early = driver.early_start(context).map(begin).transpose();
    let mut early = early.map_err(|failure| failures::of_clone(&failure, caller))?;

    // While init is busy, and so that a fork of this process has no key.
    let https = (can.egress && certificates::are_needed(&context.policy))
        .then(|| Https::new(&context.policy, caller, &context.rotations, is_instance));
    let context = &Context { https: https.transpose()?.map(Arc::new), ..context.clone() };

    let is_explicit = egress.allows_connections() && !can.own_mounts;
    let (mut proxy, mut endpoint) = (None, None);
    let mut is_contested = false;
    let mut attempts = 1..MAX_ATTEMPTS;
    loop {
        let Accepted { plan, mut notices, git } = planner::accepted(context, engine, &features)?;
        certificates::check_placed(&plan, &caller.user.home)?;
        let holder = Holder::new(context, &plan, git, is_instance)?;
        let ready = |features: &mut _| holder.as_ref().map_or(Ok(true), |it| it.ready(features));
        let overlaps = Holder::can_overlap(&plan);
        if !overlaps && !ready(&mut features)? {
            continue;
        }
        if is_explicit && endpoint.is_none() {
            (proxy, endpoint) = Some(network::start_explicit(context)?).unzip();
        }
        let kept = KeptCaches::prepare(&plan, caller, &mut notices);
        let (lasting, writes) = (&kept.lasting[..], kept.run_dir.as_ref().map(RunDir::path));
        let run = Run {
            plan: &plan,
            caller,
            proxy: endpoint.as_ref(),
            is_contested,
            is_instance,
            lasting,
            writes,
        };
        let Prepared { setup, mut variables, wrapper } = driver.prepare(&run)?;
        variables::announce_memory_limit(&mut variables, setup.rlimits.data);
        let wanted = setup.lent.clone();
        let started = set_up(setup, early.take(), spawner);
        if overlaps && !ready(&mut features)? {
            continue;
        }
        // The proxy's thread starts while init is busy.
        let standby = (can.own_mounts && !egress.is_empty()).then(|| network::stand_by(context));
        match started.and_then(|link| link.await_ready().map(|()| link)) {
            Ok(link) => {
                copy_caches(&plan, &link)?;
                limits.join(&link)?;
                if let Some(standby) = standby {
                    proxy = Some(network::start_transparent(standby?, &link)?);
                }
                wrapper.bring_up(is_instance)?;
                notices.extend(holder.iter().flat_map(Holder::take_notices));
                let lent = wanted.into_iter().zip(link.take_lent());
                let lent = lent.filter_map(|(wanted, fd)| Some((wanted, fd?))).collect();
                let disk = DiskLimit::watch(&plan, &link)?;
                let parts = Parts {
                    link,
                    plan,
                    holder,
                    kept,
                    lent,
                    variables,
                    wrapper,
                    proxy,
                    limits,
                    disk,
                };
                let live = Live::new(context, parts);
                return Ok((live, notices));
            }
            Err(failure) => {
                let may_retry = attempts.next().is_some();
                is_contested = recover(&failure, &plan, may_retry, context, &mut features)?;
            }
        }
    }
}

/// Sends `setup` to the init that was started early if that one fits, else to a new one.
pub(super) fn set_up(
    setup: Setup,
    early: Option<(Start, Link)>,
    spawner: &Spawner,
) -> Result<Link, Failure> {
    let mut link = match early.filter(|(start, _)| *start == setup.start) {
        Some((_, link)) => link,
        None => Link::start(&setup.start, spawner)?,
    };
    link.set_up(setup);
    Ok(link)
}

fn copy_caches(plan: &Plan, link: &Link) -> Result<(), Error> {
    for mount in plan.mounts() {
        let MountKind::Copy { source } = &mount.kind else { continue };
        match File::open(source) {
            // A cache that has gone, or is another user's, is an empty one.
            Err(cause) if matches!(cause.kind(), NotFound | PermissionDenied) => {}
            opened => {
                let folder = opened.map_err(|cause| os_error("copy a cache", cause))?;
                link.request(&Request::Copy(mount.guest.clone().into()), &[folder.as_fd()])
                    .map_err(|failure| failures::of_command(&failure))?;
            }
        }
    }
    Ok(())
}

/// If another attempt may work, notes in `features` what the failure showed, and gives whether it
/// was a race for a guarded file.
fn recover(
    failure: &Failure,
    plan: &Plan,
    may_retry: bool,
    context: &Context,
    features: &mut Features,
) -> Result<bool, Error> {
    let bwrap = failures::of_bwrap(failure, plan);
    match failures::retry(failure, bwrap.as_ref()).filter(|_| may_retry) {
        Some(Retry::PathRaced) => return Ok(true),
        Some(Retry::OverlayRefused) => {
            let suspects = caches::suspects(plan);
            if !suspects.is_empty() {
                features.unlayerable.extend(suspects);
                return Ok(false);
            }
        }
        None => {}
    }
    Err(failures::of_setup(failure, bwrap.as_ref(), &context.caller))
}
