//! The job-object engine: a clean environment, in a Windows job that keeps the limits.

#[cfg(windows)]
use sbx_launch::windows::{Limits, is_wine};
use sbx_policy::Plan;
#[cfg(windows)]
use sbx_policy::{Error, Features, Rating};

use super::driver::Driver;
#[cfg(windows)]
use super::driver::Launch;
use crate::host::Caller;
use crate::variables::{self, Variables};
#[cfg(windows)]
use crate::{context::Context, invocation::Invocation, stdio::Stream, windows::programs};

pub(super) struct JobObject;

impl Driver for JobObject {
    #[cfg(windows)]
    fn probe(&mut self, _: &Context, features: &mut Features) -> Result<(), Error> {
        if is_wine() {
            let ignored = |&limit| (limit, Rating::none("Wine ignores a job's limits"));
            features.gaps = features.cgroup_limits.iter().map(ignored).collect();
        }
        Ok(())
    }

    fn set_variables(&self, variables: &mut Variables, _: &Plan, caller: &Caller) {
        variables::keep_host_folders(variables, caller);
    }

    #[cfg(windows)]
    fn launch(
        &self,
        plan: &Plan,
        caller: &Caller,
        command: &Invocation,
        _: &[Stream; 3],
    ) -> Result<Launch, Error> {
        let process = programs::on_host(command, plan, caller, self.variables(plan, caller))?;
        let set = plan.policy().limits();
        let limits = Limits { memory: set.memory, processes: set.pids, cpus: set.cpus };
        // A limit that Wine would ignore has been waived, and it refuses some of them.
        let job = Some(if is_wine() { Limits::default() } else { limits });
        Ok(Launch { process, job, linux_run: None })
    }
}
