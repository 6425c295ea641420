//! From flags and configuration to a sandbox, with the stored things that it needs.

use std::ffi::{OsStr, OsString};

use sbx_config::{Config, SecretResolver, SecretSource, Selection};
use sbx_env_filter::{Decision, EnvFilter};
use sbx_exec::{Engine, Error, Outcome, Policy, Sandbox};
use sbx_policy::{EngineChoice, Origin, PolicyBuilder};

use crate::context::Context;
use crate::options::SandboxOptions;
use crate::storage::{self, Stored};
use crate::{output, telemetry};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Run,
    /// Only to look at, perhaps as another engine's. No secret is fetched and nothing is built.
    Describe(Option<Engine>),
}

pub(crate) struct Assembled {
    pub(crate) sandbox: Sandbox,
    /// Keeps the sandbox's image, workspace and pending changes from being removed under it.
    stored: Stored,
}

/// Loads the configuration. A workspace is opened, since it holds part of it.
pub(crate) fn load(context: &Context, options: &SandboxOptions) -> Result<(Config, Stored), Error> {
    let stored = Stored::open(context, options.source.workspace.as_deref())?;
    let project =
        stored.workspace_files().unwrap_or_else(|| context.project(options.source.dir.as_deref()));
    let sources = stored.add_policy(context.sources(&project, &options.source));
    let config = sources.flags(options.policy.settings(&context.user.home)?).load()?;
    config.notices().iter().for_each(|notice| output::say(notice));
    if config.is_visor() {
        telemetry::use_visor_names();
    }
    Ok((config, stored))
}

pub(crate) fn from_options(
    context: &Context,
    options: &SandboxOptions,
    purpose: Purpose,
) -> Result<Assembled, Error> {
    let (config, stored) = load(context, options)?;
    from_selection(
        context,
        &config.select(options.source.sandbox.as_deref())?,
        stored,
        purpose,
        |builder| builder,
    )
}

/// `adjust` has the last word on the policy.
pub(crate) fn from_selection(
    context: &Context,
    selection: &Selection<'_>,
    mut stored: Stored,
    purpose: Purpose,
    adjust: impl FnOnce(PolicyBuilder) -> PolicyBuilder,
) -> Result<Assembled, Error> {
    let policy = adjust(builder(context, selection, &mut stored, purpose)?).build()?;
    Ok(Assembled { sandbox: Sandbox::new(policy)?.on_notice(output::say), stored })
}

/// For one command that starts at once, and that gives the errors of planning itself.
pub(crate) fn for_one_command(
    context: Context,
    options: &SandboxOptions,
) -> Result<Assembled, Error> {
    let (config, mut stored) = load(&context, options)?;
    let selection = config.select(options.source.sandbox.as_deref())?;
    let policy = builder(&context, &selection, &mut stored, Purpose::Run)?.build()?;
    let sandbox = Sandbox::unchecked(policy, context.into_caller());
    Ok(Assembled { sandbox: sandbox.on_notice(output::say), stored })
}

fn builder(
    context: &Context,
    selection: &Selection<'_>,
    stored: &mut Stored,
    purpose: Purpose,
) -> Result<PolicyBuilder, Error> {
    let mut builder = selection.builder()?;
    if let Purpose::Describe(Some(engine)) = purpose {
        let policy = builder.clone().engine(engine).build()?;
        // So that the format can be seen without naming an image.
        let lacks_image = engine.capabilities().oci
            && policy.image().is_none()
            && policy.container_source().is_none();
        builder =
            if lacks_image { policy.to_builder().image("IMAGE") } else { policy.to_builder() };
    }
    builder = with_trace(selection, with_own_binary(selection, builder)?)?;
    builder = with_secrets(context, selection, builder, purpose)?;
    stored.apply(context, selection, builder, purpose)
}

/// Puts this program at a Visor sandbox's `visor_path`, where it can run and paths can be remapped.
fn with_own_binary(
    selection: &Selection<'_>,
    builder: PolicyBuilder,
) -> Result<PolicyBuilder, Error> {
    let Some((place, origin)) = selection.visor_path().filter(|_| cfg!(target_os = "linux")) else {
        return Ok(builder);
    };
    let policy = builder.build()?;
    let remaps = |choice: &_| !matches!(choice, EngineChoice::Named(engine) if !engine.capabilities().own_mounts);
    // An upgrade may have removed the file since this process started.
    Ok(match std::env::current_exe().ok().filter(|program| program.is_file()) {
        Some(program) if origin.is_explicit() || policy.engines().iter().any(remaps) => {
            policy.to_builder().origin(origin).bind(program, place).origin(Origin::Caller)
        }
        _ => policy.to_builder(),
    })
}

/// Lets the command continue sbx's trace, unless the user gives it another.
fn with_trace(
    selection: &Selection<'_>,
    mut builder: PolicyBuilder,
) -> Result<PolicyBuilder, Error> {
    for (name, value) in telemetry::variables() {
        if selection.get(&format!("env.{name}"))?.is_empty() {
            builder = builder.origin(Origin::Default("telemetry")).env(name, value);
        }
    }
    Ok(builder.origin(Origin::Caller))
}

fn with_secrets(
    context: &Context,
    selection: &Selection<'_>,
    builder: PolicyBuilder,
    purpose: Purpose,
) -> Result<PolicyBuilder, Error> {
    if selection.secrets().next().is_none() && selection.github_token().is_none() {
        return Ok(builder);
    }
    let policy = builder.build()?;
    let variables: Vec<(OsString, OsString)> =
        context.env.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let resolver = SecretResolver::new(policy.project(), &variables);
    let fetch = |source: &SecretSource, origin: &Origin| match purpose {
        Purpose::Run => resolver.resolve(source, origin, |name| storage::secret(context, name)),
        Purpose::Describe(_) => Ok("unresolved".into()),
    };
    let mut builder = policy.to_builder();
    for (secret, origin) in selection.secrets() {
        builder =
            builder.origin(origin.clone()).env(secret.variable(), fetch(secret.source(), &origin)?);
    }
    if let Some((source, origin)) = selection.github_token() {
        let count = value_inside(context, &policy, "GIT_CONFIG_COUNT");
        let variables = sbx_config::github_variables(&fetch(source, &origin)?, count.as_deref())?;
        builder = variables
            .into_iter()
            .fold(builder.origin(origin), |builder, (name, value)| builder.env(name, value));
    }
    Ok(builder.origin(Origin::Caller))
}

/// The value that the user's own rules give a variable.
fn value_inside(context: &Context, policy: &Policy, name: &str) -> Option<OsString> {
    let is_matched = policy
        .pass_env()
        .any(|(pattern, _)| EnvFilter::default().pass(pattern).decide(name) != Decision::Dropped);
    match policy.env().filter(|(named, ..)| *named == name).last() {
        Some((_, Some(value), _)) => Some(value.into()),
        named => {
            context.env.get(name).filter(|_| named.is_some() || is_matched).map(OsStr::to_owned)
        }
    }
}

impl Assembled {
    /// Settles the stored state once the last command has ended.
    pub(crate) fn finish(self, outcome: Result<Outcome, Error>) -> Result<Outcome, Error> {
        self.stored.finish(outcome, Some(&self.sandbox))
    }

    /// As [`finish`](Self::finish), for an outcome of which only the status is wanted.
    pub(crate) fn finish_unreported(
        self,
        outcome: Result<Outcome, Error>,
    ) -> Result<Outcome, Error> {
        self.stored.finish(outcome, None)
    }
}
