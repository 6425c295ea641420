//! Which limits a container engine can keep. Without the cgroup controller for one, it only prints
//! a warning and runs the command all the same.

use sbx_policy::{ContainerSource, Error, Guarantee, Policy, Rating};
use serde_json::Value;

use super::client::Client;

impl Client {
    /// Those of the cgroup `limits` of `policy` that the engine would keep less than fully.
    pub fn weak_limits(
        &self,
        policy: &Policy,
        limits: &[Guarantee],
    ) -> Result<Vec<(Guarantee, Rating)>, Error> {
        let is_compose = matches!(policy.container_source(), Some(ContainerSource::Compose { .. }));
        Ok(if is_compose || limits.is_empty() { Vec::new() } else { weak(&self.info()?, limits) })
    }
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
