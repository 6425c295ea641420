//! A policy on this host, from which commands are made.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use sbx_policy::{Engine, EngineChoice, Error, ErrorKind, Origin, Plan, Policy};

use crate::command::Target;
use crate::host::Caller;
use crate::platform::{self, Prepared};
use crate::{Command, selection, variables};

/// How long the plan that checked the policy may serve the first command. The files that it guards
/// can change, so any later command plans again.
const PLAN_STAYS_FRESH: Duration = Duration::from_millis(20);

pub(crate) type Notify = Arc<dyn Fn(&str) + Send + Sync>;

/// A policy on this host. Each command that it makes runs in a sandbox of its own.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) policy: Arc<Policy>,
    pub(crate) caller: Arc<Caller>,
    #[cfg_attr(windows, allow(dead_code))]
    pub(crate) helper: Option<PathBuf>,
    pub(crate) notify: Notify,
    first: Arc<Mutex<Option<(Instant, Prepared)>>>,
}

impl Sandbox {
    /// Checks `policy` against this host, and refuses a missing path or a forbidden grant.
    ///
    /// The caller's variables and current directory are read now, not at each command.
    pub fn new(policy: Policy) -> Result<Self, Error> {
        let sandbox = Self::unchecked(policy, Caller::current()?);
        match platform::prepare(&sandbox, sandbox.first_engine()) {
            Ok(prepared) => {
                *sandbox.first.lock().unwrap_or_else(PoisonError::into_inner) =
                    Some((Instant::now(), prepared))
            }
            // Another engine may do, which the first command will show.
            Err(error) if error.kind() == ErrorKind::Unenforceable => {}
            Err(error) if error.kind() == ErrorKind::EngineUnavailable => sandbox.check_policy()?,
            Err(error) => return Err(error),
        }
        Ok(sandbox)
    }

    /// Leaves the check to the first command, whose sandbox can then begin while it is planned.
    #[doc(hidden)]
    pub fn unchecked(policy: Policy, caller: Caller) -> Self {
        Self {
            policy: Arc::new(policy),
            caller: Arc::new(caller),
            helper: None,
            notify: Arc::new(|_| {}),
            first: Arc::default(),
        }
    }

    /// Uses the `sbx` program at `path` as the helper, in place of this program after [`init`].
    ///
    /// [`init`]: crate::init
    #[must_use]
    pub fn helper(self, path: impl Into<PathBuf>) -> Self {
        Self { helper: Some(path.into()), ..self }
    }

    /// Calls `notify` with each warning and network denial as it happens. They are in the
    /// [`Outcome`](crate::Outcome) in any case.
    #[must_use]
    pub fn on_notice(self, notify: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { notify: Arc::new(notify), ..self }
    }

    /// A command that runs `program`, which is looked for on the `PATH` inside.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Command::program(Target::Fresh(self.clone()), program.as_ref())
    }

    /// A command that runs `script` with bash, or with sh where there is no bash.
    pub fn script(&self, script: impl AsRef<OsStr>) -> Command {
        Command::script(Target::Fresh(self.clone()), script.as_ref())
    }

    /// A command that runs the user's shell if it exists inside, else bash, else sh.
    pub fn shell(&self) -> Command {
        Command::shell(Target::Fresh(self.clone()), self.caller.env.get("SHELL"))
    }

    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The engine that a command would run on. Where the policy leaves a choice, this starts empty
    /// sandboxes to find out; if none starts, it is the first that would be tried.
    #[doc(hidden)]
    pub fn working_engine(&self) -> Engine {
        if let [EngineChoice::Named(engine)] = self.policy.engines() {
            return *engine;
        }
        let probe = || {
            let engines = self.policy.engines().iter().copied();
            let policy = Policy::builder(self.policy.project())
                .engines(engines)
                .toolchains(false)
                .build()?;
            let empty = Self {
                policy: Arc::new(policy),
                notify: Arc::new(|_| {}),
                first: Arc::default(),
                ..self.clone()
            };
            empty.script(":").output()
        };
        probe().map_or_else(|_| self.first_engine(), |outcome| outcome.engine())
    }

    /// Refuses what no engine would accept, whether or not the first one is installed.
    pub(crate) fn check_policy(&self) -> Result<(), Error> {
        let refusal = self.plan(self.first_engine()).err();
        refusal.filter(|error| error.kind() != ErrorKind::Unenforceable).map_or(Ok(()), Err)
    }

    fn first_engine(&self) -> Engine {
        match self.policy.engines().first() {
            Some(EngineChoice::Named(engine)) => *engine,
            _ => selection::AUTO.first().copied().unwrap_or(Engine::CleanEnv),
        }
    }

    /// What `engine` would do. No command is run, and the engine need not exist on this host.
    pub fn plan(&self, engine: Engine) -> Result<Plan, Error> {
        platform::plan(self, engine)
    }

    /// The plan's engine in its own terms: bubblewrap's or Docker's command line, or Seatbelt's
    /// profile. `None` for an engine that has no such form.
    pub fn render(&self, plan: &Plan) -> Result<Option<String>, Error> {
        crate::render::render(self, plan)
    }

    /// The environment that a command gets under `plan`, apart from the paths of private folders
    /// and proxies, which are made at each run.
    #[doc(hidden)]
    pub fn variables(&self, plan: &Plan) -> BTreeMap<OsString, OsString> {
        variables::for_plan(plan, &self.caller, |_| {})
    }

    /// The rule by which the variable `name` is among the [`variables`](Self::variables).
    #[doc(hidden)]
    pub fn variable_origin(&self, name: &OsStr) -> Origin {
        variables::origin(&self.policy, name)
    }

    /// Plans a run on `engine`.
    pub(crate) fn prepare(&self, engine: Engine) -> Result<Prepared, Error> {
        let first = self.first.lock().unwrap_or_else(PoisonError::into_inner).take();
        match first {
            Some((made, prepared))
                if engine == self.first_engine() && made.elapsed() < PLAN_STAYS_FRESH =>
            {
                Ok(prepared)
            }
            _ => platform::prepare(self, engine),
        }
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").field("policy", &self.policy).finish_non_exhaustive()
    }
}
