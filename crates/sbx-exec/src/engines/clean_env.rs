//! The clean-env engine: a clean environment, and nothing more.

use sbx_launch::setup::Setup;
use sbx_policy::{Error, Plan};

use super::driver::{Driver, Prepared, Run};
use super::rlimits;
use crate::host::Caller;
use crate::variables::{self, Variables};

pub(super) struct CleanEnv;

impl Driver for CleanEnv {
    #[cfg(windows)]
    fn probe(
        &mut self,
        _: &crate::context::Context,
        features: &mut sbx_policy::Features,
    ) -> Result<(), Error> {
        use sbx_policy::Guarantee::{Cleanup, MaxFileSize, Timeout};
        use sbx_policy::Rating;

        let unkept = |limit| (limit, Rating::none("this engine sets no limits"));
        features.gaps = features.cgroup_limits.drain(..).map(unkept).collect();
        let escapes = Rating::partial("a process started through a system service is not ended");
        features.gaps.extend([(Timeout, escapes.clone()), (Cleanup, escapes)]);
        features.gaps.push((MaxFileSize, Rating::none("Windows has no such limit")));
        Ok(())
    }

    #[cfg(target_os = "macos")]
    fn probe(
        &mut self,
        _: &crate::context::Context,
        features: &mut sbx_policy::Features,
    ) -> Result<(), Error> {
        use sbx_policy::Guarantee::{Cleanup, Timeout};

        let escapes = sbx_policy::Rating::partial("so does a process that calls setsid");
        features.gaps.extend([(Timeout, escapes.clone()), (Cleanup, escapes)]);
        Ok(())
    }

    fn set_variables(&self, variables: &mut Variables, _: &Plan, caller: &Caller) {
        variables::keep_host_folders(variables, caller);
    }

    fn prepare(&self, run: &Run<'_>) -> Result<Prepared, Error> {
        let setup = Setup { rlimits: rlimits::of(run.plan), ..Setup::default() };
        Ok(Prepared::direct(setup, self.variables(run.plan, run.caller)))
    }

    #[cfg(windows)]
    fn launch(
        &self,
        plan: &Plan,
        caller: &Caller,
        command: &crate::invocation::Invocation,
        _: &[crate::stdio::Stream; 3],
    ) -> Result<super::Launch, Error> {
        let variables = self.variables(plan, caller);
        let process = crate::windows::programs::on_host(command, plan, caller, variables)?;
        Ok(super::Launch { process, job: None, linux_run: None })
    }
}
