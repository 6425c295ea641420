//! Planning a policy on the real host. Files change, so nothing is kept from one run to the next.

use sbx_detect::git;
use sbx_policy::{Engine, Error, Features, HostFs, Plan};

use crate::caches;
use crate::context::Context;
use crate::real_fs::RealFs;

/// A plan that a run accepts, and what the user must be told about it.
pub(crate) fn accepted(
    context: &Context,
    engine: Engine,
    features: &Features,
) -> Result<(Plan, Vec<String>), Error> {
    let (plan, git) = plan_with_git(context, engine, features)?;
    let mut notices = plan.accept()?;
    notices.extend(git.unfollowed.map(|target| {
        format!("the project's .git leads to {target:?}, which does not point back, so it is not shared; if it is yours, grant it with --write")
    }));
    Ok((plan, notices))
}

pub(crate) fn plan(context: &Context, engine: Engine, features: &Features) -> Result<Plan, Error> {
    plan_with_git(context, engine, features).map(|(plan, _)| plan)
}

fn plan_with_git(
    context: &Context,
    engine: Engine,
    features: &Features,
) -> Result<(Plan, git::Layout), Error> {
    let (policy, project) = (&context.policy, context.project());
    let git = git::Layout::detect_with(&context.caller.env, &project, &context.caller.user.home);
    let plan_on = |fs: &dyn HostFs| {
        let host = context.caller.host(policy, fs, &git);
        caches::with_copies(features, |features| policy.plan(&host, engine, features))
    };
    #[cfg(target_os = "linux")]
    if let Some(upper) = policy.cow_layer().map(|layer| layer.join("upper"))
        && upper.exists()
    {
        return Ok((plan_on(&crate::held_view::HeldView { project: &project, upper })?, git));
    }
    Ok((plan_on(&RealFs)?, git))
}
