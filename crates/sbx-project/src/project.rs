//! From options and configuration to a sandbox, with the stored things that it needs.

use std::path::PathBuf;

use sbx_config::{Config, Selection, Setting, Step};
use sbx_exec::{Caller, Engine, Error, Outcome, Policy, Sandbox};
use sbx_policy::{EngineChoice, Origin, PolicyBuilder};

use crate::context::Context;
use crate::options::{ConfigFiles, Options, Purpose};
use crate::resolver::StoredState;
use crate::roots::Roots;
use crate::rotation;

/// A folder or workspace, with its configuration.
pub struct Project {
    context: Context,
    config: Config,
    sandbox: Option<String>,
    roots: Roots,
    history: Option<PathBuf>,
}

/// A sandbox, whose image, workspace and held changes cannot be removed while this exists.
pub struct Prepared {
    sandbox: Sandbox,
    context: Context,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    in_use: InUse,
}

struct InUse {
    _roots: Roots,
    #[cfg(target_os = "linux")]
    held: Option<sbx_changes::Run>,
}

impl Project {
    /// Loads the configuration. An untrusted `sbx.toml` that widens the policy is refused.
    pub fn open(context: Context, options: &Options) -> Result<Self, Error> {
        let roots = Roots::open(&context, options.workspace.as_deref())?;
        let files = match &options.files {
            // A workspace's files are its agent's, who must not configure the next run.
            ConfigFiles::UserAndProject if options.workspace.is_some() => &ConfigFiles::User,
            files => files,
        };
        let sources = roots
            .workspace_sources(&context, files)
            .unwrap_or_else(|| context.project_sources(options.dir.as_deref(), files));
        let config =
            sources.defaults(options.defaults.clone()).flags(options.flags.clone()).load()?;
        config.notices().iter().for_each(|notice| context.notice(notice));
        let selection = config.select(options.sandbox.as_deref());
        let context = context.with_changes(selection.ok().and_then(|it| it.changes()))?;
        Ok(Self { context, config, sandbox: options.sandbox.clone(), roots, history: None })
    }

    /// The caller.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Makes [`held_changes`](Self::held_changes) those of this name, whatever is configured.
    #[cfg(target_os = "linux")]
    pub(crate) fn with_changes(self, name: Option<&str>) -> Result<Self, Error> {
        Ok(Self { context: self.context.with_changes(name)?, ..self })
    }

    /// The configuration.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The sandbox that the options name, or else the default one.
    pub fn selection(&self) -> Result<Selection<'_>, Error> {
        self.config.select(self.sandbox.as_deref())
    }

    /// The sandbox in which `step` runs.
    pub fn step_selection<'a>(&'a self, step: &'a Step) -> Result<Selection<'a>, Error> {
        self.config.select_step(step, self.sandbox.as_deref())
    }

    /// Whether this is a named workspace.
    pub fn is_workspace(&self) -> bool {
        self.roots.is_workspace()
    }

    /// Lets its sandboxes write a folder for a shell's history, and gives that if it can be made.
    #[cfg(unix)]
    pub fn keep_history(&mut self) -> Option<PathBuf> {
        self.history = crate::caches::history(&self.context, self.config.project()).ok();
        self.history.clone()
    }

    /// The sandbox of [`selection`](Self::selection).
    pub fn prepare(&self, purpose: Purpose) -> Result<Prepared, Error> {
        self.prepare_selection(&self.selection()?, purpose)
    }

    /// Another sandbox of the configuration, such as a step's.
    pub fn prepare_selection(
        &self,
        selection: &Selection<'_>,
        purpose: Purpose,
    ) -> Result<Prepared, Error> {
        let (policy, in_use) = self.policy(selection, purpose)?;
        let sandbox = self.with_callbacks(selection, Sandbox::new(policy)?);
        Ok(Prepared { sandbox, context: self.context.clone(), in_use })
    }

    /// As [`prepare`](Self::prepare), for one command or instance that starts at once. That gives
    /// the errors of planning, so the policy is planned only once.
    pub fn prepare_one_command(self) -> Result<Prepared, Error> {
        let selection = self.selection()?;
        let (policy, in_use) = self.policy(&selection, Purpose::Run)?;
        let Context { env, user, cwd, .. } = self.context.clone();
        let sandbox = self
            .with_callbacks(&selection, Sandbox::unchecked(policy, Caller::new(env, user, cwd)));
        Ok(Prepared { sandbox, context: self.context, in_use })
    }

    /// Gives `sandbox` what it calls on while it runs.
    fn with_callbacks(&self, selection: &Selection<'_>, mut sandbox: Sandbox) -> Sandbox {
        if sandbox.policy().egress().asks() {
            let (grants, notify) =
                (self.context.grants(Some(self.config.project())), self.context.notifier());
            sandbox = sandbox.on_allow_always(move |rule| {
                let added = grants.add(&[Setting::AllowHost(rule.clone())], "/".as_ref());
                added.unwrap_or_else(|error| notify(&error.to_string()));
            });
        }
        rotation::keep_fresh(&self.context, selection, sandbox).on_notice(self.context.notifier())
    }

    /// The changes that are held for the project, with all that its sandbox guards protected.
    #[cfg(target_os = "linux")]
    pub fn held_changes(&self) -> Result<crate::held::Held, Error> {
        let plan = self.prepare(Purpose::Describe(None))?.sandbox.plan(Engine::Native)?;
        crate::held::Held::guarded(&self.context, &plan)
    }

    fn policy(
        &self,
        selection: &Selection<'_>,
        purpose: Purpose,
    ) -> Result<(Policy, InUse), Error> {
        let (context, mut roots) = (
            &self.context.clone().with_changes(selection.changes())?,
            self.roots.for_another_sandbox(),
        );
        if selection.cow() {
            roots.check_cow()?;
        }
        let mut builder = selection.builder(&StoredState { context, purpose })?;
        if let Purpose::Describe(Some(engine)) = purpose {
            builder = on_engine(builder, engine)?;
        }
        builder = self.history.iter().fold(builder, PolicyBuilder::state_folder);
        builder = self.with_home_and_caches((context, selection), builder, purpose)?;
        let mut policy = with_own_binary(selection, builder)?.build()?;
        policy = with_trace(context, policy)?;
        policy = roots.apply(context, policy, purpose)?;
        #[cfg(target_os = "linux")]
        let policy = crate::held::holding(context, policy, purpose == Purpose::Run)?;
        let in_use = InUse {
            _roots: roots,
            #[cfg(target_os = "linux")]
            held: (selection.cow() && purpose == Purpose::Run)
                .then(|| crate::held::begin(context, policy.project()))
                .transpose()?,
        };
        Ok((policy, in_use))
    }

    #[cfg(unix)]
    fn with_home_and_caches(
        &self,
        (context, selection): (&Context, &Selection<'_>),
        mut builder: PolicyBuilder,
        purpose: Purpose,
    ) -> Result<PolicyBuilder, Error> {
        use crate::caches;
        if let Some(name) = selection.home() {
            builder = builder.keep_home(caches::home(context, name)?);
        }
        (purpose == Purpose::Run).then(|| caches::expire(context));
        let stores = || caches::for_run(context, self.config.project(), selection.cow());
        Ok(if selection.has_fresh_caches() { builder } else { builder.keep_caches(stores()) })
    }

    /// The sbx inside WSL has folders of its own, and only asks whether there are any.
    #[cfg(not(unix))]
    fn with_home_and_caches(
        &self,
        (context, selection): (&Context, &Selection<'_>),
        builder: PolicyBuilder,
        _: Purpose,
    ) -> Result<PolicyBuilder, Error> {
        let stores = (!selection.has_fresh_caches()).then_some(&context.dirs.cache);
        Ok(selection.home().into_iter().fold(builder.keep_caches(stores), PolicyBuilder::keep_home))
    }
}

/// A container engine gets a made-up image, so that its form can be seen without naming one.
fn on_engine(builder: PolicyBuilder, engine: Engine) -> Result<PolicyBuilder, Error> {
    let policy = builder.engine(engine).build()?;
    let lacks_image = engine.capabilities().oci
        && policy.image().is_none()
        && policy.container_source().is_none();
    Ok(if lacks_image { policy.to_builder().image("IMAGE") } else { policy.to_builder() })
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
            policy.to_builder().origin(origin).bind(program, place)
        }
        _ => policy.to_builder(),
    })
}

/// Lets the command continue the caller's trace, unless the user gives it another.
fn with_trace(context: &Context, mut policy: Policy) -> Result<Policy, Error> {
    for (name, value) in context.observer.trace_variables() {
        if !policy.env().any(|(named, value, _)| named == name && value.is_some()) {
            policy = policy
                .to_builder()
                .origin(Origin::Default("telemetry"))
                .env(name, value)
                .build()?;
        }
    }
    Ok(policy)
}

impl Prepared {
    /// The sandbox, from which commands are made.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// The caller.
    pub fn context(&self) -> &Context {
        &self.context
    }

    fn record_denials(&self, outcome: &Result<Outcome, Error>) {
        if let Ok(outcome) = outcome {
            crate::denied::record(
                &self.context,
                self.sandbox.policy().project(),
                outcome.denials(),
            );
        }
    }

    /// Settles the stored state once the last command has ended, and lists the held changes in
    /// its outcome.
    pub fn finish(self, outcome: Result<Outcome, Error>) -> Result<Outcome, Error> {
        self.record_denials(&outcome);
        #[cfg(target_os = "linux")]
        if let Some(run) = self.in_use.held {
            return crate::held::finish(&self.context, run, &self.sandbox, outcome);
        }
        outcome
    }

    /// As [`finish`](Self::finish) with no list, which saves planning again.
    pub fn finish_unreported(self, outcome: Result<Outcome, Error>) -> Result<Outcome, Error> {
        self.record_denials(&outcome);
        #[cfg(target_os = "linux")]
        if let Some(Err(error)) = self.in_use.held.map(sbx_changes::Run::finish_unlisted) {
            return crate::held::unrecorded(&self.context, outcome, &error);
        }
        outcome
    }
}
