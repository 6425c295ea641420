//! A policy on this host, from which commands are made.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sbx_policy::egress::AllowRule;
use sbx_policy::{Engine, EngineChoice, Error, Features, Origin, Plan, Policy};

use crate::context::Context;
use crate::engines::{self, Driver};
use crate::host::Caller;
use crate::platform::Target;
use crate::stall::unless_stalled;
use crate::{Command, planner, selection, variables};

/// A policy on this host. Each command that it makes runs in a sandbox of its own.
#[derive(Clone)]
pub struct Sandbox(pub(crate) Context);

impl Sandbox {
    /// Checks `policy` against this host, and refuses a missing path or a forbidden grant.
    ///
    /// The caller's variables and current directory are read now, not at each command.
    pub fn new(policy: Policy) -> Result<Self, Error> {
        let sandbox = Self::unchecked(policy, Caller::current()?);
        unless_stalled(&sandbox.0, None, selection::check_policy)?;
        Ok(sandbox)
    }

    /// As [`new`](Self::new), but each command gives the check's errors. That spares a program
    /// with one command a round of planning.
    pub fn unchecked(policy: Policy, caller: Caller) -> Self {
        Self(Context::new(policy, caller))
    }

    /// Uses the `sbx` program at `path` as the helper, in place of this program after [`init`].
    ///
    /// [`init`]: crate::init
    #[must_use]
    pub fn helper(self, path: impl Into<PathBuf>) -> Self {
        Self(Context { helper: Some(path.into()), ..self.0 })
    }

    /// Calls `notify` with each warning and network denial as it happens. They are in the
    /// [`Outcome`](crate::Outcome) in any case.
    #[must_use]
    pub fn on_notice(self, notify: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self(Context { notify: Arc::new(notify), ..self.0 })
    }

    /// Calls `keep` with each host that the user allows always, when a
    /// [`foreground`](Command::foreground) command's policy asks them at its terminal.
    #[must_use]
    pub fn on_allow_always(self, keep: impl Fn(&AllowRule) + Send + Sync + 'static) -> Self {
        Self(Context { on_always: Arc::new(keep), ..self.0 })
    }

    /// Where the policy asks about a host and no terminal does, `ask` answers while the connection
    /// waits. It is called once for each host, and for one at a time.
    #[must_use]
    pub fn on_ask(self, ask: impl Fn(&AllowRule) -> bool + Send + Sync + 'static) -> Self {
        Self(Context { ask: Some(Arc::new(ask)), ..self.0 })
    }

    /// Keeps the secret in `variable`, which has a [host](sbx_policy::egress::SecretHost), up to
    /// date. A request that needs it calls `fetch` if the value is older than `max_age`, or if a
    /// server has answered 401 to it. An error must hold no value; the last one then stays.
    #[must_use]
    pub fn rotate_secret(
        mut self,
        variable: &str,
        max_age: Duration,
        fetch: impl Fn() -> Result<OsString, Error> + Send + Sync + 'static,
    ) -> Self {
        self.0.rotations.insert(variable.into(), (max_age, Arc::new(fetch)));
        self
    }

    /// A command that runs `program`, which is looked for on the `PATH` inside.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Command::program(Target::Fresh(self.0.clone()), program.as_ref())
    }

    /// A command that runs `script` with bash, or with sh where there is no bash.
    pub fn script(&self, script: impl AsRef<OsStr>) -> Command {
        Command::script(Target::Fresh(self.0.clone()), script.as_ref())
    }

    /// A command that runs the user's shell if it exists inside, else bash, else sh.
    pub fn shell(&self) -> Command {
        Command::shell(Target::Fresh(self.0.clone()), self.0.caller.env.get("SHELL"))
    }

    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// The engine that a command would run on. Where the policy leaves a choice, this starts empty
    /// sandboxes to find out; if none starts, it is the first that would be tried.
    pub fn working_engine(&self) -> Engine {
        if let [EngineChoice::Named(engine)] = self.0.policy.engines() {
            return *engine;
        }
        let probe = || {
            let engines = self.0.policy.engines().iter().copied();
            let policy = Policy::builder(self.0.policy.project())
                .engines(engines)
                .toolchains(false)
                .build()?;
            let empty = Self(Context { policy: Arc::new(policy), ..self.0.clone() });
            empty.on_notice(|_| {}).script(":").output()
        };
        probe().map_or_else(|_| selection::first_engine(&self.0), |outcome| outcome.engine())
    }

    /// What `engine` would do. No command is run, and the engine need not exist on this host.
    pub fn plan(&self, engine: Engine) -> Result<Plan, Error> {
        let mut features = Features::default();
        self.driver(engine, &mut features);
        #[cfg(unix)]
        crate::unix::forecast_limits(&self.0, engine, &mut features);
        planner::plan(&self.0, engine, &features)
    }

    /// The plan's engine in its own terms: the set-up of `native` or `landlock`, bubblewrap's or
    /// Docker's command line, or Seatbelt's profile. `None` for an engine that has no such form.
    pub fn render(&self, plan: &Plan) -> Result<Option<String>, Error> {
        self.driver(plan.engine(), &mut Features::default()).render(plan, &self.0)
    }

    /// The environment that a command gets under `plan`, apart from the paths of private folders
    /// and proxies, and the stand-ins of secrets, which are made at each run.
    pub fn variables(&self, plan: &Plan) -> BTreeMap<OsString, OsString> {
        engines::driver(plan.engine()).variables(plan, &self.0.caller)
    }

    /// The rule by which the variable `name` is among the [`variables`](Self::variables).
    pub fn variable_origin(&self, name: &OsStr) -> Origin {
        variables::origin(&self.0.policy, name)
    }

    /// The caller's settings that a command lacks under `plan`, each with what would let it in.
    pub fn left_out(&self, plan: &Plan) -> Vec<(String, String)> {
        crate::left_out::all(plan, &self.0.caller)
    }

    /// An engine that this host lacks is taken to have every feature.
    fn driver(&self, engine: Engine, features: &mut Features) -> Box<dyn Driver> {
        engines::find(engine, &self.0, features).unwrap_or_else(|_| engines::driver(engine))
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").field("policy", &self.0.policy).finish_non_exhaustive()
    }
}
