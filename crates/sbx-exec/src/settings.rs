//! The user's own settings, as far as a policy lets them in.

use std::path::Path;

use sbx_detect::Environment;
use sbx_git::{Carried, Global, Inside};
use sbx_policy::{Network, Policy, Workdir, Written};
use sbx_settings::{Provided, User};

/// What `add` provides of the settings of the user with the variables `env` and this `home`.
pub(crate) fn of_tools(
    (env, home): (&Environment, &Path),
    policy: &Policy,
    add: impl FnOnce(&User<'_>, &mut Provided),
) -> Provided {
    let mut provided = Provided::default();
    if policy.exposes_toolchains() {
        add(&user((env, home), policy), &mut provided);
    }
    provided
}

pub(crate) fn user<'a>((env, home): (&'a Environment, &'a Path), policy: &Policy) -> User<'a> {
    User {
        variables: env.iter().collect(),
        home,
        is_offline: policy.network() != Network::Host && !policy.egress().allows_connections(),
        has_host_network: policy.network() == Network::Host,
        has_ssh_agent: policy.grants_ssh_agent(),
    }
}

pub(crate) fn of_git(
    global: &Global,
    project: &Path,
    git_dir: Option<&Path>,
    policy: &Policy,
) -> Carried {
    let is_moved = policy.written().any(|it| matches!(it, Written::Workdir(Workdir::At(_))));
    global.carried(Inside {
        project: Some(project),
        git_dir,
        has_host_tools: policy.exposes_toolchains(),
        has_host_paths: policy.exposes_toolchains() && !policy.is_workspace() && !is_moved,
        has_host_network: policy.network() == Network::Host,
        has_ssh_agent: policy.grants_ssh_agent(),
    })
}
