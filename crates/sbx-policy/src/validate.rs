//! Checks that need no host: malformed values and options that contradict each other.

use std::ffi::OsStr;
use std::path::{Component, Path};

use crate::EngineChoice::Named;
use crate::rule::{Grant, Rule};
use crate::{ContainerSource, Error, Network, Policy, Workdir};

pub(crate) fn policy(policy: &Policy) -> Result<(), Error> {
    paths(policy)?;
    variables(policy)?;
    limits(policy)?;
    containers(policy)?;
    combinations(policy)
}

fn refuse_if(wrong: bool, message: &str, hint: &str) -> Result<(), Error> {
    if wrong { Err(Error::invalid(message, hint)) } else { Ok(()) }
}

fn has_nul(text: &OsStr) -> bool {
    text.as_encoded_bytes().contains(&0)
}

fn paths(policy: &Policy) -> Result<(), Error> {
    host_path(&policy.project)?;
    if let Some(Workdir::At(guest)) = &policy.workdir {
        guest_path(guest)?;
    }
    for (rule, _) in &policy.rules {
        match rule {
            Rule::Grant { path, guest, .. } => {
                host_path(path)?;
                guest.as_deref().map_or(Ok(()), guest_path)?;
            }
            Rule::Restrict { path, .. } => host_path(path)?,
            Rule::HideGlob(pattern) => crate::resolve::check_glob(pattern)?,
        }
    }
    Ok(())
}

fn host_path(path: &Path) -> Result<(), Error> {
    if path.as_os_str().is_empty() || has_nul(path.as_os_str()) {
        let message = format!("the path {path:?} is empty or holds a NUL byte");
        return Err(Error::invalid(message, "name a file or folder"));
    }
    Ok(())
}

fn guest_path(path: &Path) -> Result<(), Error> {
    host_path(path)?;
    let climbs = path.components().any(|part| part == Component::ParentDir);
    if !path.has_root() || climbs || path.parent().is_none() {
        return Err(Error::invalid(
            format!("{path:?} cannot be a place inside the sandbox"),
            "use an absolute path below / without `..`, such as /workspace",
        ));
    }
    Ok(())
}

fn variables(policy: &Policy) -> Result<(), Error> {
    for (name, value, _) in &policy.env {
        // What follows an `=` may be a secret, so it is not repeated.
        let text = name.to_string_lossy();
        let shown = text.split_inclusive('=').next().unwrap_or_default();
        if name.is_empty() || has_nul(name) || text.contains('=') {
            return Err(Error::invalid(
                format!("{shown:?} is not a variable name"),
                "a name is not empty and holds neither `=` nor a NUL byte",
            ));
        }
        if value.as_ref().is_some_and(|value| has_nul(&value.0)) {
            let message = format!("the value of {shown} holds a NUL byte");
            return Err(Error::invalid(message, "remove it, or encode the value as base64"));
        }
    }
    for name in policy.egress.secret_hosts().iter().map(|rule| rule.variable()) {
        if policy
            .env
            .iter()
            .rfind(|(set, ..)| set == name)
            .is_none_or(|(_, value, _)| value.is_none())
        {
            let message = format!("{name:?} has a host, but is no secret");
            return Err(Error::invalid(
                message,
                format!("add --secret {name}=env:{name}, or another source"),
            ));
        }
    }
    for (pattern, _) in &policy.pass_env {
        if pattern.is_empty() || pattern.contains(['=', '\0']) {
            let shown = pattern.split_inclusive('=').next().unwrap_or_default();
            return Err(Error::invalid(
                format!("{shown:?} is not a pattern for variable names"),
                "write one such as 'NODE_*'; to set a value, use -e NAME=VALUE",
            ));
        }
    }
    Ok(())
}

fn limits(policy: &Policy) -> Result<(), Error> {
    let limits = policy.limits;
    let sizes =
        [limits.memory, limits.tmp_size, limits.max_output, limits.max_file_size, limits.disk];
    let zero = sizes.contains(&Some(0))
        || limits.pids == Some(0)
        || limits.timeout.is_some_and(|timeout| timeout.is_zero());
    refuse_if(zero, "a limit is zero", "give a positive limit, or leave it out for none")?;
    refuse_if(
        limits.memory.is_some_and(|bytes| bytes < 1 << 20),
        "no program can start in less than 1 MiB of memory",
        "add a unit, as in 512m",
    )?;
    refuse_if(
        limits.cpus.is_some_and(|cpus| !(0.01..=65536.0).contains(&cpus)),
        "the CPU limit is out of range",
        "give a number of CPUs from 0.01 up, such as 1.5",
    )
}

fn containers(policy: &Policy) -> Result<(), Error> {
    refuse_if(policy.engines.is_empty(), "the list of engines is empty", "name one, or auto")?;
    refuse_if(
        (policy.container_source.is_some() || policy.cache_volumes.is_some())
            && !policy.names_container(),
        "a Dockerfile, a compose file and cache volumes are for the docker and podman engines",
        "set the engine to docker or podman, or remove those options",
    )?;
    refuse_if(
        policy.image.is_some() && policy.container_source.is_some(),
        "an image is given together with a Dockerfile or compose file",
        "keep exactly one of them",
    )?;
    refuse_if(
        policy.image.as_ref().is_some_and(|name| name.is_empty() || name.starts_with('-')),
        "the image name is empty or starts with a dash",
        "name an image, such as alpine",
    )?;
    let Some(ContainerSource::Inline(text)) = &policy.container_source else { return Ok(()) };
    refuse_if(
        !text.lines().any(|line| line.trim_start().to_ascii_uppercase().starts_with("FROM ")),
        "the inline Dockerfile has no FROM line",
        "start it with one, such as FROM node:20-alpine",
    )
}

fn combinations(policy: &Policy) -> Result<(), Error> {
    refuse_if(
        policy.network() == Network::Host && !policy.egress.is_empty(),
        "the host's network cannot be combined with an allow-list or forwarded ports",
        "drop either --net host, which is never filtered, or --allow-host, --allow-request, --secret-host, --ask, --deny-host, --add-host, --host-port and --publish",
    )?;
    refuse_if(
        policy.cow.is_some()
            && policy.read_only.is_some()
            && !policy
                .rules
                .iter()
                .any(|(rule, _)| matches!(rule, Rule::Grant { grant: Grant::Write, .. })),
        "--cow and --read-only contradict each other",
        "keep one of them",
    )?;
    refuse_if(
        policy.cow.is_some() && policy.workspace.is_some(),
        "--cow cannot be used in a workspace",
        "run in the workspace's folder with -C instead, or leave --cow out",
    )?;
    refuse_if(
        policy.cow.is_some() && policy.map_users,
        "--cow cannot hold the files of other users",
        "leave --map-users out, or use a workspace and its snapshots",
    )?;
    refuse_if(
        policy.lenient && !matches!(policy.engines[..], [Named(it)] if it.capabilities().profile),
        "the lenient profile is for the seatbelt engine",
        "add --engine seatbelt, or remove --lenient",
    )
}
