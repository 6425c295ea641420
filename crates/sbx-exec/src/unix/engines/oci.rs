//! The docker and podman engines, whose client is `sbx-docker`.

use std::path::Path;

use sbx_docker::Container;
use sbx_launch::unix::Exit;
use sbx_launch::unix::spec::{Job, Setup};
use sbx_policy::{Engine, Error, Guarantee, Plan, Policy, Rating};

use super::{Blueprint, CommandId, Wrapper};
use crate::host::{Caller, Survey};
use crate::unix::limits::cgroup_limits;
use crate::{Sandbox, variables};

pub(super) struct Client {
    client: sbx_docker::Client,
    branch: Option<String>,
}

impl Client {
    pub(super) fn find(
        engine: Engine,
        caller: &Caller,
        survey: &Survey<'_>,
    ) -> Result<Self, Error> {
        let find_program = |name: &str| survey.trusted_program(caller, name);
        let client = sbx_docker::Client::find(engine, &caller.env, &survey.project, find_program)?;
        Ok(Self { client, branch: survey.git.branch() })
    }

    pub(super) fn weak_limits(&self, policy: &Policy) -> Result<Vec<(Guarantee, Rating)>, Error> {
        self.client.weak_limits(policy, &Vec::from_iter(cgroup_limits(policy)))
    }
}

pub(super) fn blueprint(
    plan: &Plan,
    sandbox: &Sandbox,
    found: &Client,
) -> Result<Blueprint, Error> {
    let container = Container::new(found.client.clone(), plan.clone(), found.branch.as_deref())?;
    let variables = variables::for_plan(plan, &sandbox.caller, |_| {});
    Ok(Blueprint { setup: container.setup(), variables, wrapper: Box::new(container) })
}

pub(crate) fn render(plan: &Plan, sandbox: &Sandbox) -> Result<String, Error> {
    sbx_docker::explain(plan, sandbox.caller.survey(plan.policy()).git.branch().as_deref())
}

impl Wrapper for Container {
    fn bring_up(&self, is_instance: bool) -> Result<(), Error> {
        self.start(is_instance)
    }

    fn command_setup(&self, id: u64) -> Option<Setup> {
        Container::command_setup(self, id)
    }

    fn wrap(&self, job: Job, id: CommandId, _: Option<&Path>) -> Result<Job, Error> {
        Container::wrap(self, job, id)
    }

    fn conclude(&self, exit: Exit, id: CommandId, stderr: &[u8]) -> Result<(Exit, bool), Error> {
        Ok((exit, Container::conclude(self, exit, id, stderr)?))
    }
}
