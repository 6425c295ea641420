//! Planning for the engines of Windows, with the gaps that they have here.

use std::path::{Component, PathBuf, Prefix};

use sbx_policy::Guarantee::{Cleanup, Cpus, MaxFileSize, Memory, Pids, ProtectedPaths, Timeout};
use sbx_policy::{Engine, Error, ErrorKind, Features, Guarantee, Plan, Rating};

use crate::host::Survey;
use crate::{Sandbox, selection};

/// A run that is planned and accepted, and has not touched anything yet.
pub(crate) struct Prepared {
    pub(super) plan: Plan,
    pub(super) notices: Vec<String>,
    /// `wsl.exe`, for the engine that needs it.
    pub(super) wsl: Option<PathBuf>,
}

fn gaps(survey: &Survey<'_>, engine: Engine) -> Vec<(Guarantee, Rating)> {
    let unkept = |why| [Memory, Cpus, Pids].map(|limit| (limit, Rating::none(why))).to_vec();
    let mut gaps = match engine {
        Engine::JobObject if sbx_launch::windows::is_wine() => {
            unkept("Wine ignores a job's limits")
        }
        Engine::CleanEnv => unkept("this engine sets no limits"),
        _ => Vec::new(),
    };
    let is_on_drive = matches!(
        survey.project.components().next(),
        Some(Component::Prefix(prefix)) if matches!(prefix.kind(), Prefix::Disk(_) | Prefix::VerbatimDisk(_))
    );
    let escapes = Rating::partial("a process started through a system service is not ended");
    match engine {
        Engine::CleanEnv => {
            gaps.extend([(Timeout, escapes.clone()), (Cleanup, escapes)]);
            gaps.push((MaxFileSize, Rating::none("Windows has no such limit")));
        }
        Engine::Wsl if is_on_drive => gaps.push((
            ProtectedPaths,
            Rating::partial(
                "on a Windows drive, a file can be reached under another spelling of its name",
            ),
        )),
        _ => {}
    }
    gaps
}

fn plan_on(survey: &Survey<'_>, engine: Engine) -> Result<Plan, Error> {
    let mut features = Features::default();
    features.gaps = gaps(survey, engine);
    if engine == Engine::CleanEnv {
        features.cgroup_limits.clear();
    }
    survey.plan(engine, &features)
}

/// Plans for `engine`. WSL is taken to have every feature until the Linux sbx reports.
pub(crate) fn plan(sandbox: &Sandbox, engine: Engine) -> Result<Plan, Error> {
    plan_on(&sandbox.caller.survey(&sandbox.policy), engine)
}

pub(crate) fn prepare(sandbox: &Sandbox, engine: Engine) -> Result<Prepared, Error> {
    let survey = sandbox.caller.survey(&sandbox.policy);
    let wsl = match engine {
        Engine::JobObject | Engine::CleanEnv => None,
        Engine::Wsl => Some(survey.trusted_program(&sandbox.caller, "wsl").ok_or_else(|| {
            Error::new(
                ErrorKind::EngineUnavailable,
                "wsl.exe is not on PATH",
                "install WSL with `wsl --install`, or run without confinement by --engine job-object",
            )
        })?),
        _ => return Err(selection::wrong_system(engine)),
    };
    let plan = plan_on(&survey, engine)?;
    Ok(Prepared { notices: plan.accept()?, plan, wsl })
}
