//! The container of one sandbox, from init's set-up to its start.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use sbx_launch::setup::Setup;
use sbx_policy::{ContainerSource, Engine, Error, Plan};

use super::client::{Client, complaint};
use super::run_dir::{FILES, RunDir, STATE, os_error};
use super::script::Script;
use super::volumes::Volumes;
use super::{compose, image, submounts};
use crate::options::{Options, RunOptions};

pub(super) const START_HINT: &str = "check the image's name, that it has /bin/sh, and that the engine can see the project and TMPDIR";

/// The id of the command that `run` starts. The scripts name it too.
pub(super) const FIRST: &str = "run";

/// The container of one sandbox. Init removes it, by the clean-up in [`setup`](Self::setup).
pub struct Container {
    pub(super) client: Client,
    pub(super) plan: Plan,
    pub(super) name: String,
    pub(super) dir: RunDir,
    volumes: Option<Volumes>,
    pub(super) state: OnceLock<State>,
    pub(super) commands: Mutex<HashMap<Option<u64>, RunningCommand>>,
}

pub(super) enum State {
    /// It starts with its only command: `run` takes these options, of which the last is the image.
    Pending(Vec<String>),
    /// It is up, and commands come through `exec`.
    Up { id: String, user: String, _keep_alive: Option<KeepAlive> },
}

pub(super) struct RunningCommand {
    /// Where the container says how far it got.
    pub(super) state: File,
    pub(super) program: OsString,
    pub(super) dir: OsString,
    pub(super) began: Duration,
}

/// The client of a container that waits on its standard input, and so ends with this process
/// whenever that dies.
pub(super) struct KeepAlive(Child);

impl Drop for KeepAlive {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if let Some(State::Up { .. }) = self.state.get() {
            tracing::info!(name: "sbx.container.stopped", container = self.name.as_str());
        }
    }
}

impl Container {
    /// Names the container, and creates nothing. `branch` is the project's, and scopes the cache
    /// volumes.
    pub fn new(client: Client, plan: Plan, branch: Option<&str>) -> Result<Self, Error> {
        let (name, dir) = RunDir::choose(&plan, client.env.path("TMPDIR"))?;
        let volumes = Volumes::of(&plan, branch)?;
        Ok(Self {
            client,
            plan,
            name,
            dir,
            volumes,
            state: OnceLock::new(),
            commands: Mutex::default(),
        })
    }

    /// What init makes for the container on the host, and removes afterwards.
    pub fn setup(&self) -> Setup {
        let Self { client, name, dir, volumes, .. } = self;
        let mut setup = Setup { private_dir: Some(dir.spec()), ..Setup::default() };
        if self.compose().is_some() {
            setup.cleanup.push(compose::cleanup(client, name, dir));
            setup.signal_relay = Some(compose::relay(client, dir));
        } else {
            let args = [name.as_ref(), dir.0.as_os_str()];
            setup.cleanup.push(client.script(include_str!("scripts/remove.sh"), &args));
            setup.cleanup.extend(volumes.iter().flat_map(|volumes| volumes.cleanup(client)));
            // Podman's client only passes signals on from a moment after the command has begun.
            let relay = || client.script(r#"exec "$1" kill --signal "$3" "$2""#, &[name.as_ref()]);
            setup.signal_relay = (client.engine == sbx_policy::Engine::Podman).then(relay);
        }
        setup
    }

    /// Provides the image and volumes, and starts the container unless its only command will. Call
    /// it once init has the [`setup`](Self::setup), and so is sure to clean up.
    pub fn start(&self, is_instance: bool) -> Result<(), Error> {
        let state = self.create(is_instance)?;
        if let State::Up { .. } = self.state.get_or_init(|| state) {
            let mode = if self.compose().is_some() { "compose" } else { "image" };
            let (container, image) = (self.name.as_str(), self.plan.policy().image());
            tracing::info!(name: "sbx.container.started", container, image, mode);
        }
        Ok(())
    }

    pub(super) fn compose(&self) -> Option<(&Path, &str)> {
        match self.plan.policy().container_source() {
            Some(ContainerSource::Compose { file, service, .. }) => Some((file, service)),
            _ => None,
        }
    }

    fn create(&self, is_instance: bool) -> Result<State, Error> {
        let Self { client, plan, name, dir, .. } = self;
        let rootless = client.is_rootless(plan.user().uid)?;
        let options = options(dir, self.volumes.as_ref(), client.engine, rootless);
        let (uid, gid) = options.ids(plan);
        let user = format!("{uid}:{gid}");
        if let Some((file, service)) = self.compose() {
            let id = compose::up(client, name, dir, &plan.project().join(file), service)?;
            compose::note_container(dir, &id, &user)?;
            return Ok(State::Up { id, user, _keep_alive: None });
        }

        let mut run = run_options(plan, &options, name, dir)?;
        for (source, guest) in submounts::beneath_read_only(plan) {
            run.bind(&source, &guest, false)?;
        }
        dir.make_stand_ins(plan)
            .map_err(|cause| os_error("make stand-ins for hidden paths", cause))?;
        if uid != 0 {
            self.write_accounts(uid, gid)?;
        }
        let image = image::obtain(client, plan, dir)?;
        if let Some(volumes) = &self.volumes {
            volumes.provide(client, &user, &[options.user_namespace(plan), &image])?;
        }
        run.push(&[&image]);
        if !is_instance {
            return Ok(State::Pending(run.into_args()));
        }
        Ok(State::Up { id: name.clone(), user, _keep_alive: Some(self.keep_alive(run)?) })
    }

    /// The image does not know the caller, and many programs insist on a name.
    fn write_accounts(&self, uid: u32, gid: u32) -> Result<(), Error> {
        let user = self.plan.user();
        let name = user.name.replace([':', '\n'], "_");
        let home = user.home.to_string_lossy().replace([':', '\n'], "_");
        let passwd = format!("root:x:0:0::/root:/bin/sh\n{name}:x:{uid}:{gid}::{home}:/bin/sh\n");
        self.dir.write("passwd", passwd)?;
        self.dir.write("group", format!("root:x:0:\n{name}:x:{gid}:\n")).map(drop)
    }

    /// Writes the container's first command, and tells the clean-up that a container may follow.
    pub(super) fn write_first(&self, script: &Script) -> Result<File, Error> {
        self.dir.write("launched", "")?;
        self.dir.write_command(FIRST, &script.0)
    }

    fn keep_alive(&self, options: RunOptions) -> Result<KeepAlive, Error> {
        self.write_first(Script::default().generate_files(&self.plan).code("echo\nread -r _\n"))?;
        let failed = |cause| os_error("start the container", cause);
        // A file, because nobody would empty a pipe.
        let log = self.dir.0.join("log");
        let mut run = self.client.command(&["run", "--interactive"]);
        run.args(options.into_args()).args([&format!("{FILES}/start"), FIRST]);
        run.current_dir(&self.dir.0).stdin(Stdio::piped()).stdout(Stdio::piped());
        run.stderr(File::create(&log).map_err(failed)?);
        let mut client = KeepAlive(run.spawn().map_err(failed)?);
        if client.0.stdout.as_mut().is_some_and(|ready| ready.read_exact(&mut [0]).is_ok()) {
            return Ok(client);
        }
        let said = complaint(&std::fs::read(log).unwrap_or_default()).unwrap_or_default();
        Err(self.client.failure("start the container", &said, START_HINT))
    }
}

pub(super) fn options(
    dir: &RunDir,
    volumes: Option<&Volumes>,
    client: Engine,
    rootless: bool,
) -> Options {
    let all = volumes.iter().flat_map(|volumes| &volumes.all);
    let volumes = all.map(|volume| (volume.name.clone(), volume.guest.clone())).collect();
    Options { client: Some(client), rootless, stand_ins: dir.0.join("hidden"), volumes }
}

/// The plan's options, and those by which sbx starts and finds the container.
pub(super) fn run_options(
    plan: &Plan,
    options: &Options,
    name: &str,
    dir: &RunDir,
) -> Result<RunOptions, Error> {
    let mut run = RunOptions::new(plan, options)?;
    let mut binds = vec![("files", FILES, false), ("state", STATE, true)];
    if options.ids(plan).0 != 0 {
        binds.extend([("passwd", "/etc/passwd", false), ("group", "/etc/group", false)]);
    }
    for (source, guest, writable) in binds {
        run.bind(&dir.0.join(source), Path::new(guest), writable)?;
    }
    run.push(&["--name", name]);
    run.push(&["--cidfile", &dir.0.join("id").to_string_lossy()]);
    // The container's init then signals the command's whole group, as sbx's own does.
    run.push(&["--env", "TINI_KILL_PROCESS_GROUP=1"]);
    run.push(&["--entrypoint", "/bin/sh"]);
    Ok(run)
}
