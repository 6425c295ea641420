//! The real host, as a policy is resolved against it.

use std::path::{Path, PathBuf};

use sbx_detect::{CurrentUser, Environment, StateDirs, Tool};
use sbx_git::{Global, Guarded, Repositories};
use sbx_policy::{CacheUse, Error, ErrorKind, Holding, Host, HostFs, Plan, Policy, User};
use sbx_protected::Usage;

/// apt cannot change to its own user, since an image has only one.
const APT_CONF: &str = "APT::Sandbox::User \"root\";\n";

/// The process for which a sandbox is made.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Caller {
    /// Its variables.
    pub env: Environment,
    /// Its user.
    pub user: CurrentUser,
    /// Its current directory.
    pub cwd: PathBuf,
}

/// What was found of git in and around the project.
pub(crate) struct Git {
    pub(crate) global: Global,
    pub(crate) repositories: Repositories,
    pub(crate) guarded: Vec<Guarded>,
    /// Whether changes to those are held, rather than refused.
    pub(crate) is_held: bool,
}

impl Caller {
    /// A caller with these variables, this user and this current directory.
    pub fn new(env: Environment, user: CurrentUser, cwd: PathBuf) -> Self {
        Self { env, user, cwd }
    }

    /// This process, as it is now.
    pub fn current() -> Result<Self, Error> {
        let env = Environment::current();
        let cwd = std::env::current_dir().map_err(|cause| {
            let message = format!("the current directory cannot be reached: {cause}");
            Error::new(ErrorKind::MissingPath, message, "change to a folder that exists")
        })?;
        Ok(Self { user: sbx_detect::current_user(&env), env, cwd })
    }

    pub(crate) fn host<'fs>(&self, policy: &Policy, fs: &'fs dyn HostFs, git: &Git) -> Host<'fs> {
        let Self { env, user, cwd } = self;
        let mut host = Host::new(fs, User::new(user.uid, user.gid, &user.name, &user.home), cwd);
        host = StateDirs::new(env, user).all().fold(host, Host::state_dir);
        host = sbx_detect::engine_sockets(env, user).into_iter().fold(host, Host::engine_socket);
        host = env.get("SSH_AUTH_SOCK").into_iter().fold(host, Host::ssh_agent);
        host = env.get("PWD").into_iter().fold(host, Host::logical_cwd);
        if policy.exposes_toolchains() {
            host = sbx_detect::toolchains(env, &user.home).into_iter().fold(host, with_tool);
        }

        host = git.repositories.unsearched.iter().fold(host, Host::git_guarded);
        if git.is_held && !policy.is_strict() {
            host =
                git.repositories.untracked_folders(&git.global).iter().fold(host, Host::removable);
            let pointers = git.repositories.pointers_elsewhere();
            host = pointers.fold(host, |host, (path, contents)| host.file(path, contents));
        } else {
            host = git.repositories.elsewhere().fold(host, Host::git_guarded);
        }
        host = git.guarded.iter().fold(host, |host, it| host.git_held(&it.path, holding(it.usage)));
        let dot_git = &git.repositories.dot_git;
        host = match (dot_git.outside.clone(), dot_git.relative.clone()) {
            (Some(outside), Some((there, back))) => host.relative_git_dir(outside, there, back),
            (Some(outside), None) => host.git_dir(outside),
            (None, _) => host,
        };
        let home = if policy.has_root() { Path::new(Plan::IMAGE_FILES) } else { &user.home };
        let project = git.repositories.project();
        let carried =
            crate::settings::of_git(&git.global, project, dot_git.git_dir.as_deref(), policy);
        let settings =
            crate::settings::of_tools((env, &user.home), policy, |it, to| it.files(project, to));
        host = carried.shared.into_iter().chain(settings.shared).fold(host, Host::toolchain);
        let of_git = carried.files.into_iter().map(|(name, contents)| (home.join(name), contents));
        for (path, contents) in of_git.chain(settings.files) {
            host = host.file(path, contents);
        }
        if policy.has_root() {
            host = host.file(home.join("apt.conf"), APT_CONF);
        }
        host
    }
}

fn holding(usage: Usage) -> Holding {
    match usage {
        Usage::Read => Holding::Refuse,
        Usage::Rewritten => Holding::Copy,
        Usage::Removed | Usage::Transient => Holding::Check,
    }
}

fn with_tool(host: Host<'_>, tool: Tool) -> Host<'_> {
    match tool {
        Tool::Toolchain(path) => host.toolchain(path),
        Tool::Cache(path) => host.cache(path, CacheUse::ReadsOffline),
        Tool::WrittenCache(path) => host.cache(path, CacheUse::AlwaysWrites),
        Tool::Home(path) => host.private_dir(path),
        Tool::Config(path, contents) => host.file(path, contents),
        _ => host,
    }
}

/// Whether this is a Linux whose major and minor version are below `version`.
pub(crate) fn kernel_is_before(version: [u32; 2]) -> bool {
    sbx_detect::host::kernel_release("/".as_ref()).is_some_and(|release| {
        release.split(['.', '-']).take(2).map(|number| number.parse().unwrap_or(0)).lt(version)
    })
}
