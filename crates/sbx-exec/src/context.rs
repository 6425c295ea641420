//! What every run of one sandbox starts from.

use std::path::PathBuf;
use std::sync::Arc;

use sbx_policy::Policy;
use sbx_policy::egress::AllowRule;

use crate::host::Caller;
use crate::https::Https;
use crate::rotation::Rotations;

pub(crate) type Notify = Arc<dyn Fn(&str) + Send + Sync>;
/// Gives whether a host may be reached.
pub(crate) type Ask = Arc<dyn Fn(&AllowRule) -> bool + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) policy: Arc<Policy>,
    pub(crate) caller: Arc<Caller>,
    #[cfg_attr(windows, allow(dead_code))]
    pub(crate) helper: Option<PathBuf>,
    pub(crate) notify: Notify,
    pub(crate) rotations: Rotations,
    #[cfg_attr(windows, allow(dead_code))]
    pub(crate) on_always: Arc<dyn Fn(&AllowRule) + Send + Sync>,
    #[cfg_attr(windows, allow(dead_code))]
    pub(crate) ask: Option<Ask>,
    /// It is made for each run that needs it.
    pub(crate) https: Option<Arc<Https>>,
}

impl Context {
    pub(crate) fn new(policy: Policy, caller: Caller) -> Self {
        Self {
            policy: Arc::new(policy),
            caller: Arc::new(caller),
            helper: None,
            notify: Arc::new(|_| {}),
            rotations: Rotations::new(),
            on_always: Arc::new(|_| {}),
            ask: None,
            https: None,
        }
    }

    /// The project's real path.
    pub(crate) fn project(&self) -> PathBuf {
        let project = self.caller.cwd.join(self.policy.project());
        project.canonicalize().unwrap_or(project)
    }

    /// The limits that are set, of those that a cgroup can keep.
    #[cfg(unix)]
    pub(crate) fn cgroup_limits(&self) -> Vec<sbx_policy::Guarantee> {
        use sbx_policy::Guarantee::{Cpus, Memory, Pids};
        let limits = self.policy.limits();
        let all = [
            limits.memory.and(Some(Memory)),
            limits.cpus.and(Some(Cpus)),
            limits.pids.and(Some(Pids)),
        ];
        all.into_iter().flatten().collect()
    }

    /// Finds a program for sbx itself to run on the host. One in the project does not count, even
    /// if `PATH` leads there, since a sandbox may have written it.
    pub(crate) fn trusted_program(&self, name: &str) -> Option<PathBuf> {
        let project = self.project();
        let is_outside =
            |path: &PathBuf| path.canonicalize().is_ok_and(|real| !real.starts_with(&project));
        self.caller.env.outside(&project).programs(name).find(is_outside)
    }
}
