//! The docker and podman engines. Init stays on the host, supervises the engine's client, and
//! removes the container if the client could not.

mod client;
mod commands;
mod compose;
mod container;
mod files;
mod image;
mod limits;
mod submounts;
mod volumes;

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub(super) use client::Client;
use commands::Commands;
use container::Recipe;
use files::RunDir;
use sbx_argv::{oci, quote};
use sbx_launch::unix::spec::Setup;
use sbx_policy::{ContainerSource, Engine, Error, Plan};
use sha2::{Digest, Sha256};
use volumes::Volumes;

use super::Blueprint;
use crate::{Sandbox, variables};

pub(super) fn blueprint(
    plan: &Plan,
    sandbox: &Sandbox,
    client: &Client,
) -> Result<Blueprint, Error> {
    let name = format!("sbx-{:016x}", RandomState::new().hash_one(std::process::id()));
    let bases = sandbox.caller.env.path("TMPDIR").into_iter().chain([Path::new("/tmp")]);
    // Init trusts what is in this folder, so it must not be one that the container can write.
    let is_unshared = |base: &PathBuf| plan.rule_for(base).is_none();
    let base = bases
        .chain([Path::new("/var/tmp")])
        .filter_map(|base| base.canonicalize().ok())
        .find(is_unshared);
    let base = base.ok_or_else(|| {
        let message = "every temporary folder is shared with the container";
        Error::new(sbx_policy::ErrorKind::Invalid, message, "point TMPDIR at one that is not")
    })?;
    let recipe = Recipe {
        client: client.clone(),
        plan: plan.clone(),
        dir: RunDir(base.join(&name)),
        name,
        volumes: Volumes::of(plan, client.branch.as_deref())?,
    };
    let Recipe { name, dir, volumes, .. } = &recipe;
    let mut setup = Setup { private_dir: Some(dir.spec()), ..Setup::default() };
    if recipe.compose().is_some() {
        setup.cleanup.push(compose::cleanup(client, name, dir));
        setup.signal_relay = Some(compose::relay(client, dir));
    } else {
        let args = [name.as_ref(), dir.0.as_os_str()];
        setup.cleanup.push(client.script(include_str!("scripts/remove.sh"), &args));
        setup.cleanup.extend(volumes.iter().flat_map(|volumes| volumes.cleanup(client)));
    }
    let variables = variables::for_plan(plan, &sandbox.caller, |_| {});
    Ok(Blueprint { setup, variables, wrapper: Box::new(Commands::new(recipe)) })
}

/// The client's command lines, one operation a line. `RUN` stands for what is chosen at each run.
pub(crate) fn render(plan: &Plan, sandbox: &Sandbox) -> Result<String, Error> {
    let (engine, name, dir) = (plan.engine(), "sbx-RUN", RunDir("/tmp/sbx-RUN".into()));
    let mut image = quote(plan.policy().image().map_or_else(|| image::tag(plan), str::to_owned));
    let build = |file: &Path| {
        format!("{engine} build --tag {image} --file {} {}\n", quote(file), quote(plan.project()))
    };
    let mut text = match plan.policy().container_source() {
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
    let volumes = Volumes::of(plan, sandbox.caller.survey(plan.policy()).git.branch().as_deref())?;
    let uid = plan.user().uid;
    let options = container::options(&dir, volumes.as_ref(), engine == Engine::Podman && uid != 0);
    text += &format!("{engine} run\n{}", oci::render(plan, &options)?);
    for [flag, value] in container::own_options(name, &dir, uid)? {
        text += &format!("{flag} {}\n", quote(value));
    }
    image.push('\n');
    Ok(text + &image)
}

/// The SHA-256 of `parts` with NUL bytes between them, in hexadecimal.
fn digest(parts: &[&OsStr]) -> String {
    let parts: Vec<_> = parts.iter().map(|part| part.as_encoded_bytes()).collect();
    Sha256::digest(parts.join(&0)).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The time since 1970.
fn now() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
