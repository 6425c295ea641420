//! Which limits a container engine can keep. Without the cgroup controller for one, it only prints
//! a warning and runs the command all the same.

use sbx_policy::{ContainerSource, Error, Guarantee, Plan, Rating};
use serde_json::Value;

use super::Client;
use crate::Sandbox;
use crate::unix::engines::{Prepared, Tool};

/// Plans again if the engine would ignore a limit, which refuses the run unless that is waived.
pub(crate) fn confirm(prepared: Prepared, sandbox: &Sandbox) -> Result<Prepared, Error> {
    let wanted = wanted(&prepared.plan);
    let weak = match &prepared.tool {
        Tool::Oci(client) if !wanted.is_empty() => weak(&client.info()?, &wanted),
        _ => Vec::new(),
    };
    if weak.is_empty() {
        return Ok(prepared);
    }
    prepared.revise(sandbox, |features| features.weak_limits = weak)
}

/// The same for a plan that is only shown. An engine that is away is taken to keep every limit.
pub(crate) fn forecast(plan: Plan, sandbox: &Sandbox) -> Result<Plan, Error> {
    let wanted = wanted(&plan);
    if wanted.is_empty() {
        return Ok(plan);
    }
    let survey = sandbox.caller.survey(&sandbox.policy);
    let client = Client::find(plan.engine(), &sandbox.caller, &survey);
    let Ok(info) = client.and_then(|client| client.info()) else { return Ok(plan) };
    let mut features = plan.features().clone();
    features.weak_limits = weak(&info, &wanted);
    survey.plan(plan.engine(), &features)
}

/// The limits that the plan leaves to a container engine's cgroup.
fn wanted(plan: &Plan) -> Vec<Guarantee> {
    let is_compose =
        matches!(plan.policy().container_source(), Some(ContainerSource::Compose { .. }));
    let is_wanted = |limit: &Guarantee| {
        plan.engine().is_oci() && !is_compose && plan.enforcement().get(*limit).is_some()
    };
    [Guarantee::Memory, Guarantee::Cpus, Guarantee::Pids].into_iter().filter(is_wanted).collect()
}

/// `info` may be in either engine's form, since `docker` is often Podman under another name.
fn weak(info: &Value, wanted: &[Guarantee]) -> Vec<(Guarantee, Rating)> {
    let rate = |&limit: &Guarantee| {
        let (docker_key, controller) = match limit {
            Guarantee::Memory => ("MemoryLimit", "memory"),
            Guarantee::Cpus => ("CpuCfsQuota", "cpu"),
            _ => ("PidsLimit", "pids"),
        };
        let is_kept = match info["host"]["cgroupControllers"].as_array() {
            Some(controllers) => controllers.iter().any(|name| name == controller),
            None => info[docker_key] == true && info["CgroupDriver"] != "none",
        };
        let rating = if !is_kept {
            Rating::none(format!("the container engine has no {controller} cgroup controller"))
        } else if limit == Guarantee::Memory && info["SwapLimit"] == false {
            Rating::partial("the container engine cannot limit swap")
        } else {
            return None;
        };
        Some((limit, rating))
    };
    wanted.iter().filter_map(rate).collect()
}
