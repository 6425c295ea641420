//! Running commands through the client, and telling their endings from the engine's failures.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use sbx_launch::unix::spec::{Job, Setup, Stream};
use sbx_launch::unix::{Ending, Exit};
use sbx_policy::{Engine, Error, ErrorKind};

use super::client::{complaint, output};
use super::container::{Container, FIRST, Recipe, START_HINT};
use super::files::{FILES, Script, Start};
use super::now;
use crate::unix::engines::{CommandId, Wrapper};

/// Docker cannot be told never to detach, so this is a sequence that nobody types.
const DETACH_KEYS: &str = "--detach-keys=ctrl-^,ctrl-@,ctrl-_,ctrl-^,ctrl-@,ctrl-_";

pub(super) struct Commands {
    recipe: Recipe,
    container: OnceLock<Container>,
    running: Mutex<HashMap<CommandId, Launched>>,
}

struct Launched {
    state: File,
    program: OsString,
    dir: OsString,
    began: Duration,
}

fn label(id: CommandId) -> String {
    id.map_or_else(|| FIRST.into(), |id| id.to_string())
}

impl Commands {
    pub(super) fn new(recipe: Recipe) -> Self {
        Self { recipe, container: OnceLock::new(), running: Mutex::default() }
    }

    fn running(&self) -> MutexGuard<'_, HashMap<CommandId, Launched>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The container is gone by now, but Docker remembers its recent events.
    fn ran_out_of_memory(&self, since: Duration) -> bool {
        let Recipe { client, plan, name, .. } = &self.recipe;
        if plan.policy().limits().memory.is_none() || client.engine != Engine::Docker {
            return false;
        }
        let time = |time: Duration| format!("{}.{:09}", time.as_secs(), time.subsec_nanos());
        let mut events =
            client.command(&["events", "--since", &time(since), "--until", &time(now())]);
        events.args(["--filter", "event=oom", "--filter", &format!("container={name}")]);
        output(&mut events).is_ok_and(|events| !events.is_empty())
    }
}

/// The sandbox has ended, and init has removed its container.
impl Drop for Commands {
    fn drop(&mut self) {
        if let Some(Container::Up { .. }) = self.container.get() {
            tracing::info!(name: "sbx.container.stopped", container = self.recipe.name.as_str());
        }
    }
}

impl Wrapper for Commands {
    fn bring_up(&self, is_instance: bool) -> Result<(), Error> {
        let container = self.recipe.bring_up(is_instance)?;
        if let Container::Up { .. } = self.container.get_or_init(|| container) {
            let Recipe { name, plan, .. } = &self.recipe;
            let mode = if self.recipe.compose().is_some() { "compose" } else { "image" };
            let (container, image) = (name.as_str(), plan.policy().image());
            tracing::info!(name: "sbx.container.started", container, image, mode);
        }
        Ok(())
    }

    fn command_setup(&self, id: u64) -> Option<Setup> {
        let Container::Up { id: container, user, .. } = self.container.get()? else { return None };
        let (id, Recipe { client, dir, .. }) = (label(Some(id)), &self.recipe);
        let args = [container.as_ref(), user.as_ref(), dir.0.as_os_str(), OsStr::new(&id)];
        Some(Setup {
            signal_relay: Some(client.script(include_str!("scripts/relay.sh"), &args)),
            cleanup: vec![client.script(include_str!("scripts/after_exec.sh"), &args)],
            ..Setup::default()
        })
    }

    fn wrap(&self, job: Job, id: CommandId, _: Option<&Path>) -> Result<Job, Error> {
        let Recipe { client, plan, dir, .. } = &self.recipe;
        let mut streams = Vec::new();
        if job.streams[0] != Stream::Null {
            streams.push("--interactive");
        }
        // A container's terminal takes all three streams, so redirected ones would be mixed up.
        if job.streams == [Stream::Terminal; 3] {
            streams.extend(["--tty", DETACH_KEYS]);
        }
        let (label, mut script) = (label(id), Script::default());
        let mut args: Vec<OsString> = Vec::new();
        let state = match self.container.get() {
            Some(Container::Pending(options)) => {
                args.extend(["run"].iter().chain(&streams).map(OsString::from));
                args.extend(options.iter().cloned());
                self.recipe.launch(script.furnish(plan).run(&job, false)?)?
            }
            Some(Container::Up { id: container, user, .. }) => {
                let mark = format!("SBX_COMMAND={label}.");
                let rest = ["--user", user, "--env", &mark, container, "/bin/sh"];
                args.extend(["exec"].iter().chain(&streams).chain(&rest).map(OsString::from));
                let is_compose = self.recipe.compose().is_some();
                // Where a service has the project and a home is up to the compose file.
                let mut job = job.clone();
                job.env.retain(|(name, home)| {
                    !(is_compose && name == "HOME" && *home == plan.user().home)
                });
                let stays = is_compose && job.dir == plan.start_dir();
                dir.write_command(&label, &script.run(&job, stays)?.0)?
            }
            None => {
                return Err(client.failure("run the command", "it has no container", "try again"));
            }
        };
        args.extend([format!("{FILES}/start").into(), label.into()]);
        let program = job.programs.last().cloned().unwrap_or_default();
        self.running().insert(id, Launched { state, program, dir: job.dir, began: now() });
        Ok(Job {
            programs: vec![client.program.clone().into()],
            args,
            env: client.env.clone(),
            dir: dir.0.clone().into(),
            ..job
        })
    }

    fn conclude(&self, exit: Exit, id: CommandId, stderr: &[u8]) -> Result<(Exit, bool), Error> {
        let launched = self.running().remove(&id);
        let (Some(Launched { state, program, dir, began }), Ending::Code(code), false) =
            (launched, exit.ending, exit.timed_out)
        else {
            return Ok((exit, false));
        };
        let (kind, message, hint) = match (Start::read(&state), code) {
            (Start::Missing, 125) => (
                ErrorKind::NotFound,
                format!("{program:?} was not found in the container"),
                "check the spelling and the image's PATH; to run a shell command line, use -c",
            ),
            (Start::Denied, 125) => (
                ErrorKind::NotExecutable,
                format!("cannot run {program:?}: permission denied"),
                "check that it is a program with execute permission",
            ),
            (Start::NoFolder, 125) => (
                ErrorKind::Setup,
                format!("cannot start in {dir:?}"),
                "start in a folder that exists in the container and that the command may enter",
            ),
            (Start::NoHome, 125) => (
                ErrorKind::Setup,
                "cannot fill the private home".into(),
                "use an image that has mkdir and ln",
            ),
            (_, 1..) if self.ran_out_of_memory(began) => return Ok((exit, true)),
            // A signal came before the command began.
            (Start::Never, 129..=143) => return Ok((exit, false)),
            (Start::Never, _) => {
                let said = complaint(stderr)
                    .unwrap_or_else(|| format!("its client ended with status {code}"));
                return Err(self.recipe.client.failure("start the command", &said, START_HINT));
            }
            _ => return Ok((exit, false)),
        };
        Err(Error::new(kind, message, hint))
    }
}
