//! Planning a policy on the real host. Files change, so nothing is kept from one run to the next.

use sbx_git::{Global, Repositories};
use sbx_policy::{Engine, Error, Features, HostFs, Plan};
use sbx_protected::Usage;

use crate::caches;
use crate::context::Context;
use crate::host::Git;
use crate::real_fs::RealFs;

/// A plan that a run accepts.
pub(crate) struct Accepted {
    pub(crate) plan: Plan,
    /// What the user must be told about it.
    pub(crate) notices: Vec<String>,
    #[cfg_attr(windows, expect(dead_code))]
    pub(crate) git: Git,
}

pub(crate) fn accepted(
    context: &Context,
    engine: Engine,
    features: &Features,
) -> Result<Accepted, Error> {
    let (plan, git) = plan_with_git(context, engine, features)?;
    let mut notices = plan.accept()?;
    notices.extend(git.repositories.dot_git.unfollowed.as_ref().map(|target| {
        format!("the project's .git leads to {target:?}, which does not point back, so it is not shared; run `git worktree repair` if you moved the project, or else grant that folder with --write if it is yours")
    }));
    Ok(Accepted { plan, notices, git })
}

pub(crate) fn plan(context: &Context, engine: Engine, features: &Features) -> Result<Plan, Error> {
    plan_with_git(context, engine, features).map(|(plan, _)| plan)
}

fn plan_with_git(
    context: &Context,
    engine: Engine,
    features: &Features,
) -> Result<(Plan, Git), Error> {
    let (policy, project) = (&context.policy, context.project());
    let global = Global::read(|name| context.caller.env.get(name), &context.caller.user.home);
    let notes =
        policy.protected_store().map(|store| context.caller.cwd.join(store).join("indexes"));
    let repositories = Repositories::find_noting(&project, notes);
    let mut guarded = repositories.guarded(&global);
    // A guard that refuses would stop a rebase half way.
    let is_held = policy.protected_store().is_some() && engine != Engine::Seatbelt;
    guarded.retain(|guarded| is_held || guarded.usage != Usage::Transient);
    let git = Git { global, repositories, guarded, is_held };
    let plan_on = |fs: &dyn HostFs| {
        let host = context.caller.host(policy, fs, &git);
        let host = crate::python::provide(host, policy, engine, &context.caller.user.home);
        let host = crate::certificates::provide(host, context, engine);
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
