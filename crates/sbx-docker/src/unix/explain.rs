//! What the client would be asked, for people to audit.

use std::path::Path;

use sbx_argv::quote;
use sbx_policy::{ContainerSource, Engine, Error, Plan};

use super::client::Client;
use super::container::{options, run_options};
use super::image;
use super::run_dir::RunDir;
use super::volumes::Volumes;

/// The client's command lines, one operation a line. `RUN` stands for what is chosen at each run.
/// `branch` is the project's, and scopes the cache volumes.
pub fn explain(
    plan: &Plan,
    client: Option<&Client>,
    branch: Option<&str>,
) -> Result<String, Error> {
    let engine = client.map_or(plan.engine(), |client| client.engine);
    let (name, dir) = ("sbx-RUN", RunDir("/tmp/sbx-RUN".into()));
    let image = quote(plan.policy().image().map_or_else(|| image::tag(plan), str::to_owned));
    let build = |file: &Path| {
        format!("{engine} build --tag {image} --file {} {}\n", quote(file), quote(plan.project()))
    };
    let build = match plan.policy().container_source() {
        Some(ContainerSource::Compose { file, service, .. }) => {
            let (file, user) = (quote(plan.project().join(file)), plan.user());
            let compose = format!("{engine} compose --project-name {name}");
            let exec = format!("{engine} exec --user {}:{} {}", user.uid, user.gid, quote(service));
            return Ok(format!(
                "{compose} --file {file} up --detach\n{exec}\n{compose} down --volumes\n"
            ));
        }
        Some(ContainerSource::Dockerfile(file)) => build(&plan.project().join(file)),
        Some(_) => build(&dir.0.join("Dockerfile")),
        None => String::new(),
    };
    let rootless = engine == Engine::Podman && plan.user().uid != 0;
    let options = options(&dir, Volumes::of(plan, branch)?.as_ref(), engine, rootless);
    Ok(format!("{build}{engine} run\n{}{image}\n", run_options(plan, &options, name, &dir)?))
}
