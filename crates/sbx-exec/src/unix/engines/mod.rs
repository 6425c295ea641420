//! What each engine needs to know of the host, and the set-up that it makes of a plan.

mod caches;
mod namespaces;
pub(crate) mod oci;
mod on_host;
mod private_dir;

use std::path::{Path, PathBuf};

use sbx_detect::Bwrap;
use sbx_launch::unix::Exit;
use sbx_launch::unix::spec::{Groundwork, Job, Setup};
use sbx_policy::{Engine, Error, ErrorKind, Features, Plan};

use super::limits::Limits;
use crate::host::Survey;
use crate::variables::Variables;
use crate::{Sandbox, selection};

/// A run that is planned and accepted, and has not touched anything yet.
pub(crate) struct Prepared {
    pub(super) plan: Plan,
    pub(super) notices: Vec<String>,
    tool: Tool,
    /// Whether an earlier attempt met the user replacing a guarded file.
    pub(super) is_contested: bool,
}

/// The program behind an engine.
enum Tool {
    None,
    Bwrap(Bwrap),
    Oci(oci::Client),
}

/// What an engine has made of a plan.
pub(super) struct Blueprint {
    pub(super) setup: Setup,
    pub(super) variables: Variables,
    pub(super) wrapper: Box<dyn Wrapper>,
}

/// Which command of an instance this is; `None` for the only command of a plain run.
pub(super) type CommandId = Option<u64>;

/// How an engine that is a program, such as `sandbox-exec` or `docker`, gets between init and the
/// command.
pub(super) trait Wrapper: Send + Sync {
    /// Called once init is ready, and so sure to run the set-up's clean-up.
    fn bring_up(&self, _is_instance: bool) -> Result<(), Error> {
        Ok(())
    }

    /// The set-up of a separate init for one command of an instance, if the engine needs one.
    fn command_setup(&self, _id: u64) -> Option<Setup> {
        None
    }

    /// What init runs for `job`, which is on the named terminal if it has one.
    fn wrap(&self, job: Job, _id: CommandId, _terminal: Option<&Path>) -> Result<Job, Error> {
        Ok(job)
    }

    /// How the command itself ended, given how the wrapping program did and the end of its
    /// standard error if that was seen, and whether it ran out of memory.
    fn conclude(&self, exit: Exit, _id: CommandId, _stderr: &[u8]) -> Result<(Exit, bool), Error> {
        Ok((exit, false))
    }
}

/// Init runs the command itself.
struct Direct;

impl Wrapper for Direct {}

fn unavailable(message: &str, hint: &str) -> Error {
    Error::new(ErrorKind::EngineUnavailable, message, hint)
}

/// Checks what can be checked without starting anything.
fn find_tool(sandbox: &Sandbox, survey: &Survey<'_>, engine: Engine) -> Result<Tool, Error> {
    let is_linux = cfg!(target_os = "linux");
    match engine {
        Engine::Native | Engine::Userns if is_linux => Ok(Tool::None),
        Engine::Bwrap if is_linux => match survey.trusted_program(&sandbox.caller, "bwrap") {
            Some(path) => Bwrap::inspect(&path).map(Tool::Bwrap).map_err(|cause| {
                let hint = "repair it, or put the real bwrap first on PATH";
                unavailable(&format!("{path:?} does not work: {cause}"), hint)
            }),
            None => Err(unavailable("bwrap is not on PATH", "install the bubblewrap package")),
        },
        Engine::Landlock if is_linux => match sbx_launch::landlock_abi() {
            0 => Err(unavailable(
                "this kernel has no Landlock, or a seccomp profile blocks it",
                "use Linux 5.13 or later with landlock in its lsm= list, and Docker 23 or later",
            )),
            _ => Ok(Tool::None),
        },
        Engine::Seatbelt if cfg!(target_os = "macos") => Ok(Tool::None),
        Engine::Container => match sbx_detect::host::container(Path::new("/"), &sandbox.caller.env)
        {
            Some(_) => Ok(Tool::None),
            None => Err(unavailable(
                "no container was detected around this process",
                "use --engine auto",
            )),
        },
        Engine::Docker | Engine::Podman => {
            oci::Client::find(engine, &sandbox.caller, survey).map(Tool::Oci)
        }
        Engine::CleanEnv => Ok(Tool::None),
        _ => Err(selection::wrong_system(engine)),
    }
}

fn features(engine: Engine, tool: &Tool) -> Features {
    let mut features = Features::default();
    if cfg!(target_os = "linux") && engine != Engine::Seatbelt {
        features.landlock_abi = sbx_launch::landlock_abi();
    }
    if let Tool::Bwrap(bwrap) = tool {
        features.overlays = bwrap.overlays;
        features.sized_tmpfs = bwrap.sized_tmpfs;
    }
    features
}

/// What init can do for `engine` before there is a plan.
pub(super) fn groundwork(sandbox: &Sandbox, engine: Engine) -> Option<Groundwork> {
    let (policy, user) = (&sandbox.policy, &sandbox.caller.user);
    // As the plan will have it. A wrong guess only wastes the head start.
    let (uid, gid) = if policy.has_root() { (0, 0) } else { (user.uid, user.gid) };

    match engine {
        // To make a cgroup this process may have to move, and a child would stay behind.
        _ if Limits::need_cgroup(policy, engine) => None,
        // Only planning tells whether it has caches, and so needs a stage.
        Engine::Native if policy.is_workspace() => None,
        Engine::Native => Some(Groundwork {
            namespaces: Some(namespaces::namespaces(policy, uid, gid)),
            syscalls: namespaces::syscalls(policy),
            meeting_point: policy.layer_store().map(Into::into),
        }),
        Engine::Landlock => Some(Groundwork {
            namespaces: None,
            syscalls: on_host::landlock_syscalls(policy),
            meeting_point: None,
        }),
        _ => None,
    }
}

/// Plans for `engine`. Where it is missing, it is taken to have every feature.
pub(crate) fn plan(sandbox: &Sandbox, engine: Engine) -> Result<Plan, Error> {
    let survey = sandbox.caller.survey(&sandbox.policy);
    let tool = find_tool(sandbox, &survey, engine).unwrap_or(Tool::None);
    let mut features = features(engine, &tool);
    match &tool {
        Tool::Oci(client) => {
            features.gaps = client.weak_limits(&sandbox.policy).unwrap_or_default()
        }
        _ if engine.capabilities().oci => {}
        _ => {
            let limits = Limits::forecast(&sandbox.policy, engine, &sandbox.caller);
            (features.gaps, features.cgroup_limits) = (limits.weak, limits.by_cgroup);
        }
    }
    caches::plan(&survey, engine, features)
}

pub(crate) fn prepare(sandbox: &Sandbox, engine: Engine) -> Result<Prepared, Error> {
    let survey = sandbox.caller.survey(&sandbox.policy);
    let tool = find_tool(sandbox, &survey, engine)?;
    let plan = caches::plan(&survey, engine, features(engine, &tool))?;
    Prepared::accept(&survey, plan, tool)
}

impl Prepared {
    fn accept(survey: &Survey<'_>, plan: Plan, tool: Tool) -> Result<Self, Error> {
        let mut notices = plan.accept()?;
        notices.extend(survey.notices());
        Ok(Self { plan, notices, tool, is_contested: false })
    }

    /// Plans again if a limit is kept less than fully, which may refuse the run.
    pub(super) fn with_limits(self, sandbox: &Sandbox, limits: &Limits) -> Result<Self, Error> {
        let weak = match &self.tool {
            Tool::Oci(client) => client.weak_limits(&sandbox.policy)?,
            _ => limits.weak.clone(),
        };
        let is_oci = self.plan.engine().capabilities().oci;
        if weak.is_empty() {
            return Ok(self);
        }
        self.revise(sandbox, |features| {
            features.gaps = weak;
            if !is_oci {
                features.cgroup_limits = limits.by_cgroup.clone();
            }
        })
    }

    /// Plans again, knowing more of the host.
    pub(super) fn revise(
        self,
        sandbox: &Sandbox,
        learn: impl FnOnce(&mut Features),
    ) -> Result<Self, Error> {
        let mut features = self.plan.features().clone();
        learn(&mut features);
        let survey = sandbox.caller.survey(&sandbox.policy);
        Self::accept(&survey, caches::plan(&survey, self.plan.engine(), features)?, self.tool)
    }

    /// The caches to give up overlaying after a set-up failed on an overlay.
    pub(super) fn suspect_caches(&self) -> Vec<PathBuf> {
        caches::suspects(&self.plan)
    }

    /// `proxy` is the way out, for an engine that shares the host's network namespace.
    pub(super) fn blueprint(
        &self,
        sandbox: &Sandbox,
        proxy: Option<&sbx_proxy::Endpoint>,
    ) -> Result<Blueprint, Error> {
        let plan = &self.plan;
        match (plan.engine(), &self.tool) {
            (_, Tool::Bwrap(bwrap)) => namespaces::bwrap(plan, sandbox, bwrap, self.is_contested),
            (_, Tool::Oci(client)) => oci::blueprint(plan, sandbox, client),
            (Engine::Native, _) => namespaces::native(plan, sandbox),
            _ => on_host::blueprint(plan, sandbox, proxy),
        }
    }
}
