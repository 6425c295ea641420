//! The docker and podman engines, whose client is `sbx-docker`.

#[cfg(unix)]
use sbx_docker::{Client, Container};
#[cfg(unix)]
use sbx_launch::{job::Exit, job::Job, setup::Setup};
use sbx_policy::{Engine, Error, Plan};

use super::driver::Driver;
#[cfg(unix)]
use super::driver::{CommandId, Prepared, Run, Wrapper, cannot_run};
use crate::context::Context;
#[cfg(unix)]
use crate::host::Caller;

pub(super) struct Oci {
    engine: Engine,
    #[cfg(unix)]
    client: Option<Client>,
}

impl Oci {
    pub(super) fn new(engine: Engine) -> Self {
        Self {
            engine,
            #[cfg(unix)]
            client: None,
        }
    }
}

#[cfg(windows)]
impl Driver for Oci {
    fn render(&self, plan: &Plan, _: &Context) -> Result<Option<String>, Error> {
        Ok(Some(sbx_docker::RunOptions::new(plan, &Default::default())?.to_string()))
    }
}

#[cfg(unix)]
impl Driver for Oci {
    fn probe(
        &mut self,
        context: &Context,
        features: &mut sbx_policy::Features,
    ) -> Result<(), Error> {
        let find_program = |name: &str| context.trusted_program(name);
        let client =
            Client::find(self.engine, &context.caller.env, &context.project(), find_program)?;
        features.gaps = client.weak_limits(&context.policy, &context.cgroup_limits())?;
        self.client = Some(client);
        Ok(())
    }

    fn prepare(&self, &Run { plan, caller, .. }: &Run<'_>) -> Result<Prepared, Error> {
        let client = self.client.clone().ok_or_else(|| cannot_run(plan))?;
        let container = Container::new(client, plan.clone(), branch(plan, caller).as_deref())?;
        let variables = self.variables(plan, caller);
        Ok(Prepared { setup: container.setup(), variables, wrapper: Box::new(container) })
    }

    fn render(&self, plan: &Plan, context: &Context) -> Result<Option<String>, Error> {
        sbx_docker::explain(plan, self.client.as_ref(), branch(plan, &context.caller).as_deref())
            .map(Some)
    }
}

#[cfg(unix)]
fn branch(plan: &Plan, caller: &Caller) -> Option<String> {
    sbx_detect::git::Layout::detect(plan.project(), &caller.user.home).branch()
}

#[cfg(unix)]
impl Wrapper for Container {
    fn bring_up(&self, is_instance: bool) -> Result<(), Error> {
        self.start(is_instance)
    }

    fn command_setup(&self, id: u64) -> Option<Setup> {
        Container::command_setup(self, id)
    }

    fn wrap(&self, job: Job, id: CommandId, _: Option<&std::path::Path>) -> Result<Job, Error> {
        Container::wrap(self, job, id)
    }

    fn conclude(&self, exit: Exit, id: CommandId, stderr: &[u8]) -> Result<bool, Error> {
        Container::conclude(self, exit, id, stderr)
    }
}
