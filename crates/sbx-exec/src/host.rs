//! The real host, as a policy is resolved against it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use sbx_detect::{CurrentUser, Environment, StateDirs, Tool, git};
use sbx_policy::{
    CacheUse, Engine, Entry, Error, ErrorKind, Features, Host, HostFs, Plan, Policy, User,
};

/// apt cannot change to its own user, since an image has only one.
const APT_CONF: &str = "APT::Sandbox::User \"root\";\n";

pub(crate) struct RealFs;

impl HostFs for RealFs {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        let kind = path.symlink_metadata()?.file_type();
        #[cfg(unix)]
        {
            use std::os::unix::fs::FileTypeExt;
            if kind.is_socket() {
                return Ok(Entry::Socket);
            } else if kind.is_char_device() || kind.is_block_device() {
                return Ok(Entry::Device);
            }
        }
        Ok(match kind {
            _ if kind.is_symlink() => Entry::Symlink(fs::read_link(path)?),
            _ if kind.is_dir() => Entry::Dir,
            _ => Entry::File,
        })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<(OsString, bool)>> {
        let describe = |entry: fs::DirEntry| {
            (entry.file_name(), entry.file_type().is_ok_and(|kind| kind.is_dir()))
        };
        fs::read_dir(dir)?.map(|entry| entry.map(describe)).collect()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }
}

/// The caller, as it was when the sandbox was made.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct Caller {
    pub env: Environment,
    pub user: CurrentUser,
    pub cwd: PathBuf,
}

/// What detection found for one run. Files change, so it is not kept for the next.
pub(crate) struct Survey<'a> {
    policy: &'a Policy,
    host: Host<'static>,
    #[cfg_attr(windows, allow(dead_code))]
    pub(crate) git: git::Layout,
    /// The project's real path.
    pub(crate) project: PathBuf,
}

impl Caller {
    pub fn current() -> Result<Self, Error> {
        let env = Environment::current();
        let cwd = std::env::current_dir().map_err(|cause| {
            let message = format!("the current directory cannot be reached: {cause}");
            Error::new(ErrorKind::MissingPath, message, "change to a folder that exists")
        })?;
        Ok(Self { user: sbx_detect::current_user(&env), env, cwd })
    }

    pub(crate) fn survey<'a>(&self, policy: &'a Policy) -> Survey<'a> {
        let Self { env, user, cwd } = self;
        let mut host =
            Host::new(&RealFs, User::new(user.uid, user.gid, &user.name, &user.home), cwd);
        host = StateDirs::new(env, user).all().fold(host, Host::state_dir);
        host = sbx_detect::engine_sockets(env, user).into_iter().fold(host, Host::engine_socket);
        host = env.get("SSH_AUTH_SOCK").into_iter().fold(host, Host::ssh_agent);
        if policy.exposes_toolchains() {
            host = sbx_detect::toolchains(env, &user.home).into_iter().fold(host, with_tool);
        }

        let project = cwd.join(policy.project());
        let project = project.canonicalize().unwrap_or(project);
        let git = git::Layout::detect(&project, &user.home);
        host = git.guarded.iter().fold(host, Host::git_guarded);
        host = match (git.outside.clone(), git.relative.clone()) {
            (Some(outside), Some((there, back))) => host.relative_git_dir(outside, there, back),
            (Some(outside), None) => host.git_dir(outside),
            (None, _) => host,
        };
        let home = if policy.has_root() { Path::new(Plan::IMAGE_FILES) } else { &user.home };
        for (name, contents) in git::home_files(env, &user.home, git.git_dir.as_deref()) {
            host = host.file(home.join(name), contents);
        }
        if policy.has_root() {
            host = host.file(home.join("apt.conf"), APT_CONF);
        }
        Survey { policy, host, git, project }
    }
}

fn with_tool(host: Host<'static>, tool: Tool) -> Host<'static> {
    match tool {
        Tool::Toolchain(path) => host.toolchain(path),
        Tool::Cache(path) => host.cache(path, CacheUse::ReadsOffline),
        Tool::WrittenCache(path) => host.cache(path, CacheUse::AlwaysWrites),
        Tool::Home(path) => host.private_dir(path),
        Tool::Config(path, contents) => host.file(path, contents),
        _ => host,
    }
}

impl Survey<'_> {
    pub(crate) fn plan(&self, engine: Engine, features: &Features) -> Result<Plan, Error> {
        #[cfg(target_os = "linux")]
        if let Some(upper) = self.policy.cow_layer().map(|layer| layer.join("upper"))
            && upper.exists()
        {
            let view = crate::held_view::HeldView { project: &self.project, upper };
            return self.policy.plan(&self.host.clone().seen_through(&view), engine, features);
        }
        self.policy.plan(&self.host, engine, features)
    }

    /// Finds a program for sbx itself to run on the host. One in the project does not count, even
    /// if `PATH` leads there, since a sandbox may have written it.
    pub(crate) fn trusted_program(&self, caller: &Caller, name: &str) -> Option<PathBuf> {
        caller.env.programs(name).find(|path| {
            let real_dir = path.parent().and_then(|dir| dir.canonicalize().ok());
            !path.starts_with(&self.project)
                && real_dir.is_some_and(|dir| !dir.starts_with(&self.project))
        })
    }

    /// What the user should hear about before the run.
    #[cfg(unix)]
    pub(crate) fn notices(&self) -> Option<String> {
        self.git.unfollowed.as_ref().map(|target| {
            format!("the project's .git leads to {target:?}, which does not point back, so it is not shared; if it is yours, grant it with --write")
        })
    }
}
