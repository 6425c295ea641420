//! A coding agent in a project: its sandbox, its kept home, and the login that projects share.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use sbx_caches::{Content, Store, read_own, remove_own};
use sbx_config::{Agent, Setting};
use sbx_exec::{Command, Error, ErrorKind, Sandbox};

use crate::caches;
use crate::context::Context;
use crate::options::{Options, Purpose};
use crate::project::Project;

/// An agent that is about to run.
pub struct Session {
    context: Context,
    agent: Agent,
    /// Unless the sandbox keeps none, as in a workspace or an image.
    home: Option<PathBuf>,
    can_nest: bool,
}

/// Which login counts where a home's and the shared one have both changed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Newer {
    Own,
    Shared,
}

/// The user's variable, unless it is empty.
fn variable<'c>(context: &'c Context, name: &str) -> Option<&'c str> {
    context.env.get(name)?.to_str().map(str::trim).filter(|value| !value.is_empty())
}

fn profiles(context: &Context) -> PathBuf {
    context.dirs.config.join("agents")
}

/// Every profile, by name.
pub fn all(context: &Context) -> Result<Vec<Agent>, Error> {
    let (dir, project) = (profiles(context), context.project(None));
    Agent::names(&dir)
        .iter()
        .map(|name| Agent::load(name, &dir, &project, &context.user.home))
        .collect()
}

impl Session {
    /// Opens the project with the options of the profile `name` as its defaults.
    pub fn open(
        context: Context,
        name: &str,
        mut options: Options,
    ) -> Result<(Self, Project), Error> {
        let folder = context.project(options.dir.as_deref());
        let agent = Agent::load(name, &profiles(&context), &folder, &context.user.home)?;
        let (mut defaults, notices) = agent.settings(|name| variable(&context, name))?;
        notices.iter().for_each(|notice| context.notice(notice));

        // What the profile may ask for depends on what the user's own options make of the sandbox.
        let is_nesting = |setting: &Setting| matches!(setting, Setting::AllowNested(_));
        options.defaults = defaults.iter().filter(|it| !is_nesting(it)).cloned().collect();
        let plain = Project::open(context.clone(), &options)?.prepare(Purpose::Describe(None))?;
        let (policy, engine) = (plain.sandbox().policy(), plain.sandbox().working_engine());
        // Root without capabilities cannot map itself into a namespace, and in an image all are root.
        let obstacle = match engine.capabilities().user_namespace {
            false => Some(format!("on the {engine} engine")),
            true if policy.is_strict() => Some("under --strict".into()),
            true => (context.user.uid == 0 || policy.has_root()).then(|| "as root".into()),
        };
        let can_nest = obstacle.is_none();
        defaults.retain(|setting| can_nest || !is_nesting(setting));
        if !policy.is_workspace() && !policy.has_root() {
            defaults.insert(0, Setting::Home(format!("{name}-{}", caches::key(&context, &folder))));
        }
        options.defaults = defaults;
        let project = Project::open(context.clone(), &options)?;
        let home =
            project.selection()?.home().map(|name| caches::home(&context, name)).transpose()?;
        if let Some(obstacle) = obstacle.filter(|_| !agent.without_nesting.is_empty()) {
            context.notice(&format!(
                "{name}'s own sandbox cannot start {obstacle} and is turned off, so only sbx confines its commands; it starts for an ordinary user on the native engine"
            ));
        }

        let session = Self { context, agent, home, can_nest };
        session.fill_home().map_err(|cause| session.failed(&cause))?;
        Ok((session, project))
    }

    /// The profile.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// The agent, with the user's `args` after the profile's.
    pub fn command(&self, sandbox: &Sandbox, args: &[OsString]) -> Command {
        let has = |name: &str| sandbox.policy().env().any(|(set, ..)| set == name);
        let mut command = sandbox.command(&self.agent.command[0]);
        command
            .args(&self.agent.command[1..])
            .args(self.agent.key_args(has, |name| variable(&self.context, name)));
        command.args(self.agent.without_nesting.iter().filter(|_| !self.can_nest)).args(args);
        command
    }

    fn fill_home(&self) -> io::Result<()> {
        let Some(home) = &self.home else { return Ok(()) };
        for (name, text) in
            self.agent.files.iter().filter(|(name, _)| matches!(read_own(home, name), Ok(None)))
        {
            put(home, name, text.as_bytes())?;
        }
        self.share_login(home, Newer::Shared)
    }

    fn shared_login(&self) -> PathBuf {
        self.context.dirs.data.join("logins").join(&self.agent.name)
    }

    /// Passes on whichever side has changed since they last agreed, which is noted outside the home.
    fn share_login(&self, home: &Path, if_both: Newer) -> io::Result<()> {
        let places = [home, &self.shared_login(), &home.with_added_extension("agreed")];
        for name in &self.agent.login {
            let [own, shared, agreed] = places.map(|top| read_own(top, name));
            let found = [own?, shared?, agreed?];
            let [own, shared, agreed] = &found;
            let is_own = own != agreed && (shared == agreed || if_both == Newer::Own);
            let newer = if is_own { own } else { shared };
            for (top, _) in places.iter().zip(&found).filter(|(_, older)| *older != newer) {
                newer
                    .as_ref()
                    .map_or_else(|| remove_own(top, name), |bytes| put(top, name, bytes))?;
            }
        }
        Ok(())
    }

    /// Shares a new login, or a logout, once the agent has ended.
    pub fn finish(self) {
        let shared = self.home.as_deref().map_or(Ok(()), |home| self.share_login(home, Newer::Own));
        shared.unwrap_or_else(|cause| self.context.notice(&self.failed(&cause).to_string()));
    }

    fn failed(&self, cause: &io::Error) -> Error {
        let message = format!("cannot keep the home and login of {}: {cause}", self.agent.name);
        let home = self.home.as_deref().unwrap_or(&self.context.dirs.data);
        Error::new(
            ErrorKind::Setup,
            message,
            format!("check {home:?} and {:?}", self.shared_login()),
        )
    }
}

fn put(top: &Path, name: &Path, bytes: &[u8]) -> io::Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(top)?;
    Store::new(top.with_added_extension("drafts"), top).put(top, name, Content::File(bytes))
}
