//! What every run of one sandbox starts from.

use std::path::PathBuf;
use std::sync::Arc;

use sbx_policy::Policy;

use crate::host::Caller;

pub(crate) type Notify = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) policy: Arc<Policy>,
    pub(crate) caller: Arc<Caller>,
    #[cfg_attr(windows, allow(dead_code))]
    pub(crate) helper: Option<PathBuf>,
    pub(crate) notify: Notify,
}

impl Context {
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
