//! A policy as the flags of the Linux sbx.

use std::fmt::Display;
use std::path::Path;

use sbx_policy::{Error, Network, Origin, Policy, Workdir, Written};

use crate::distribution::Distribution;
use crate::errors::{cannot_pass, text};

/// With `=`, a value that starts with a dash cannot be taken for a flag.
fn flags<T: Display>(name: &str, values: impl IntoIterator<Item = T>) -> Vec<String> {
    values.into_iter().map(|value| format!("{name}={value}")).collect()
}

/// Everything but the project, the engines and the variables.
pub(crate) fn render(
    policy: &Policy,
    distribution: &Distribution,
    exists: &dyn Fn(&Path) -> bool,
) -> Result<Vec<String>, Error> {
    refuse_unpassable(policy)?;
    let mut all = Vec::new();
    for setting in policy.written() {
        // A path that a file restricts may be missing, but one that a flag does may not.
        if !matches!(setting, Written::Restriction(_, path, Origin::File(_)) if !exists(path)) {
            all.push(written(setting, distribution)?);
        }
    }
    let switches = [
        (policy.is_read_only(), "--read-only"),
        (!policy.exposes_toolchains(), "--no-toolchains"),
        (policy.cache_stores().is_empty(), "--fresh-caches"),
        (policy.allows_nested(), "--allow-nested"),
        (policy.egress().asks(), "--ask"),
    ];
    all.extend(switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag.into()));
    let (egress, limits) = (policy.egress(), policy.limits());
    all.extend(
        [
            flags("--allow-host", egress.allowed()),
            flags("--allow-request", egress.requests()),
            flags("--deny-host", egress.denied()),
            flags("--add-host", egress.pins()),
            flags("--host-port", egress.host_ports()),
            flags("--publish", egress.published()),
            flags("--timeout", limits.timeout.map(|timeout| timeout.as_secs_f64())),
            flags("--memory", limits.memory),
            flags("--cpus", limits.cpus),
            flags("--pids", limits.pids),
            flags("--tmp-size", limits.tmp_size),
            flags("--max-output", limits.max_output),
            flags("--max-file-size", limits.max_file_size),
            flags("--disk", limits.disk),
        ]
        .concat(),
    );
    Ok(all)
}

const RUN_INSIDE: &str = "run sbx inside WSL for that";

fn refuse_unpassable(policy: &Policy) -> Result<(), Error> {
    let unpassable = [
        (policy.has_root() || policy.image().is_some(), "an image"),
        (policy.maps_users() || policy.user().is_some(), "another user"),
        (policy.is_workspace(), "a workspace"),
        (policy.kept_home().is_some(), "--home"),
        (policy.grants_ssh_agent(), "--ssh-agent"),
        (!policy.egress().secret_hosts().is_empty(), "--secret-host"),
        (!policy.passes_default_env(), "an environment without the default variables"),
        (policy.container_source().is_some(), "a Dockerfile or compose file"),
        (policy.cache_volumes().is_some(), "cache volumes"),
    ];
    match unpassable.into_iter().find(|(is_set, _)| *is_set) {
        Some((_, what)) => Err(cannot_pass(what, RUN_INSIDE)),
        None => Ok(()),
    }
}

fn written(setting: Written<'_>, distribution: &Distribution) -> Result<String, Error> {
    let inside = |guest: &Path| Ok::<_, Error>(text(guest.as_os_str())?.replace('\\', "/"));
    let bind = |host, guest, mode| {
        Ok::<_, Error>(format!("--bind={}:{}:{mode}", distribution.path(host)?, inside(guest)?))
    };
    Ok(match setting {
        Written::Grant(flag, path) | Written::Restriction(flag, path, _) => {
            format!("{flag}={}", distribution.path(path)?)
        }
        Written::Bind(host, guest) => bind(host, guest, "ro")?,
        Written::WritableBind(host, guest) => bind(host, guest, "rw")?,
        Written::HideGlob(pattern) => format!("--hide-glob={}", distribution.glob(pattern)?),
        Written::Workdir(Workdir::Host) => "--workdir=host".into(),
        Written::Workdir(Workdir::At(guest)) => format!("--workdir={}", inside(guest)?),
        Written::Network(Network::Off) => "--net=off".into(),
        Written::Network(Network::Host) => "--net=host".into(),
        Written::Waive(guarantee) => format!("--waive={guarantee}"),
        Written::Strict => "--strict".into(),
        Written::Cow => return Err(cannot_pass("--cow", RUN_INSIDE)),
        unknown => return Err(cannot_pass(format_args!("{unknown:?}"), RUN_INSIDE)),
    })
}
