//! Bringing a sandbox up, on the first engine that starts.

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering;

use sbx_launch::unix::{Event, Failure, HeadStart, Link, Request, Spawner};
use sbx_policy::{Engine, Error, ErrorKind, MountKind, Plan};

use super::engines::{self, Blueprint, Prepared};
use super::limits::Limits;
use super::live::Live;
use super::{failures, network};
use crate::diagnosis::Retry;
use crate::{IS_OWN_HELPER, Sandbox, os_error, selection};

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

pub(super) fn spawner(sandbox: &Sandbox, may_fork: bool) -> Result<Spawner, Error> {
    let helper = match &sandbox.helper {
        Some(path) => sandbox.caller.cwd.join(path),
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

pub(super) fn boot(sandbox: &Sandbox, purpose: Purpose) -> Result<Live, Error> {
    let spawner = spawner(sandbox, purpose == Purpose::Run { may_fork: true })?;

    let start = |engine: Engine| {
        let _span = tracing::info_span!(
            "sbx.start",
            sandbox = sandbox.policy.name(),
            engine = engine.as_str()
        )
        .entered();
        let begin = |groundwork| HeadStart::begin(groundwork, &spawner).transpose();
        let head_start = engines::groundwork(sandbox, engine).and_then(begin).transpose();
        let head_start =
            head_start.map_err(|failure| failures::of_head_start(&failure, &sandbox.caller))?;
        Ok(boot_engine(sandbox, engine, &spawner, purpose, head_start)?)
    };
    let (live, fallback) = selection::first_that_starts(sandbox, start)?;
    let (live, notices) = live;
    fallback.into_iter().chain(notices).for_each(|notice| live.warn(notice));
    Ok(live)
}

/// Gives the sandbox, and what the user must be told about it.
fn boot_engine(
    sandbox: &Sandbox,
    engine: Engine,
    spawner: &Spawner,
    purpose: Purpose,
    mut head_start: Option<HeadStart>,
) -> Result<(Live, Vec<String>), Error> {
    let mut prepared = sandbox.prepare(engine)?;
    if purpose == Purpose::Instance && !engine.capabilities().own_mounts {
        let message = format!("the {engine} engine cannot keep a sandbox up between commands");
        return Err(Error::new(
            ErrorKind::Unenforceable,
            message,
            "use the native, bwrap or docker engine",
        ));
    }
    let limits = Limits::create(&sandbox.policy, engine, &sandbox.caller);
    prepared = prepared.with_limits(sandbox, &limits)?;
    let is_transparent =
        !sandbox.policy.egress().is_empty() && matches!(engine, Engine::Native | Engine::Bwrap);
    let explicit = (sandbox.policy.egress().allows_connections()
        && !engine.capabilities().own_mounts)
        .then(|| network::start_explicit(sandbox))
        .transpose()?;
    let (mut proxy, endpoint) = explicit.unzip();

    let mut attempt = 0;
    let ((link, standby), blueprint) = loop {
        let mut blueprint = prepared.blueprint(sandbox, endpoint.as_ref())?;
        blueprint.setup.rlimits = limits.rlimits;
        limits.tell_runtimes(&mut blueprint.variables);
        attempt += 1;
        let meanwhile = || is_transparent.then(|| network::stand_by(sandbox));
        match set_up(&blueprint, &prepared.plan, spawner, head_start.take(), meanwhile) {
            Ok(ready) => break (ready, blueprint),
            Err(failure) => prepared = recover(sandbox, prepared, &failure, attempt)?,
        }
    };
    limits.join(&link)?;
    if let Some(standby) = standby {
        proxy = Some(network::start_transparent(standby?, &link)?);
    }
    blueprint.wrapper.bring_up(purpose == Purpose::Instance)?;
    let Prepared { plan, notices, .. } = prepared;
    Ok((Live::new(sandbox, link, plan, blueprint, proxy, limits), notices))
}

/// Does `meanwhile` while init is busy.
fn set_up<T>(
    blueprint: &Blueprint,
    plan: &Plan,
    spawner: &Spawner,
    head_start: Option<HeadStart>,
    meanwhile: impl FnOnce() -> T,
) -> Result<(Link, T), Failure> {
    let link = Link::start(&blueprint.setup, spawner, head_start)?;
    let done = meanwhile();
    while !matches!(link.receive()?, (Event::Ready, _)) {}
    for mount in plan.mounts() {
        // A cache that has gone is an empty one.
        if let MountKind::Copy { source } = &mount.kind
            && let Ok(folder) = File::open(source)
        {
            let _ = link.send(&Request::Copy(mount.guest.clone().into()), &[folder.as_fd()]);
        }
    }
    Ok((link, done))
}

/// A plan to try next, if the failure calls for one.
fn recover(
    sandbox: &Sandbox,
    prepared: Prepared,
    failure: &Failure,
    attempt: usize,
) -> Result<Prepared, Error> {
    let bwrap = failures::of_bwrap(failure, &prepared.plan);
    let retry = failures::retry(failure, bwrap.as_ref(), &prepared.plan);
    let suspects =
        if retry == Some(Retry::OverlayRefused) { prepared.suspect_caches() } else { Vec::new() };
    let is_race = retry == Some(Retry::PathRaced);
    if attempt < MAX_ATTEMPTS && (is_race || !suspects.is_empty()) {
        let mut revised =
            prepared.revise(sandbox, |features| features.unlayerable.extend(suspects))?;
        revised.is_contested = is_race;
        return Ok(revised);
    }
    Err(failures::of_setup(failure, bwrap.as_ref(), &sandbox.caller))
}
