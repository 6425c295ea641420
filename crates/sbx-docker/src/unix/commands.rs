//! Running commands through the client, and telling their endings from the engine's failures.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::{MutexGuard, PoisonError};
use std::time::Duration;

use sbx_launch::job::{Ending, Exit, Job, Stream};
use sbx_launch::setup::Setup;
use sbx_policy::{Engine, Error, ErrorKind};

use super::client::{complaint, output};
use super::container::{Container, FIRST, RunningCommand, START_HINT, State};
use super::run_dir::{FILES, Start};
use super::script::Script;
use super::volumes::now;

/// Docker cannot be told never to detach, so this is a sequence that nobody types.
const DETACH_KEYS: &str = "--detach-keys=ctrl-^,ctrl-@,ctrl-_,ctrl-^,ctrl-@,ctrl-_";

fn label(id: Option<u64>) -> String {
    id.map_or_else(|| FIRST.into(), |id| id.to_string())
}

impl Container {
    fn running(&self) -> MutexGuard<'_, HashMap<Option<u64>, RunningCommand>> {
        self.commands.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The container is gone by now, but Docker remembers its recent events.
    fn ran_out_of_memory(&self, since: Duration) -> bool {
        let Self { client, plan, name, .. } = self;
        if plan.policy().limits().memory.is_none() || client.engine != Engine::Docker {
            return false;
        }
        let time = |time: Duration| format!("{}.{:09}", time.as_secs(), time.subsec_nanos());
        let mut events =
            client.command(&["events", "--since", &time(since), "--until", &time(now())]);
        events.args(["--filter", "event=oom", "--filter", &format!("container={name}")]);
        output(&mut events).is_ok_and(|events| !events.is_empty())
    }

    /// The set-up of a separate init for the command `id` of an instance.
    pub fn command_setup(&self, id: u64) -> Option<Setup> {
        let State::Up { id: container, user, .. } = self.state.get()? else { return None };
        let (id, Self { client, dir, .. }) = (label(Some(id)), self);
        let args = [container.as_ref(), user.as_ref(), dir.0.as_os_str(), OsStr::new(&id)];
        Some(Setup {
            signal_relay: Some(client.script(include_str!("scripts/relay.sh"), &args)),
            cleanup: vec![client.script(include_str!("scripts/after_exec.sh"), &args)],
            ..Setup::default()
        })
    }

    /// The client's command that runs `job` inside. `id` is `None` for the only command of a run.
    pub fn wrap(&self, job: Job, id: Option<u64>) -> Result<Job, Error> {
        let Self { client, plan, dir, .. } = self;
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
        let state = match self.state.get() {
            Some(State::Pending(options)) => {
                args.extend(["run"].iter().chain(&streams).map(OsString::from));
                args.extend(options.iter().map(OsString::from));
                self.write_first(script.generate_files(plan).run(&job, false)?)?
            }
            Some(State::Up { id: container, user, .. }) => {
                let mark = format!("SBX_COMMAND={label}.");
                let rest = ["--user", user, "--env", &mark, container, "/bin/sh"];
                args.extend(["exec"].iter().chain(&streams).chain(&rest).map(OsString::from));
                let is_compose = self.compose().is_some();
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
        self.running().insert(id, RunningCommand { state, program, dir: job.dir, began: now() });
        Ok(Job {
            programs: vec![client.program.clone().into()],
            args,
            env: client.variables(),
            dir: dir.0.clone().into(),
            ..job
        })
    }

    /// Whether the command ran out of memory, given how the client ended and the end of its
    /// standard error. It is an error if the command never started.
    pub fn conclude(&self, exit: Exit, id: Option<u64>, stderr: &[u8]) -> Result<bool, Error> {
        let launched = self.running().remove(&id);
        let (Some(RunningCommand { state, program, dir, began }), Ending::Code(code), false) =
            (launched, exit.ending, exit.timed_out)
        else {
            return Ok(false);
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
            (_, 1..) if self.ran_out_of_memory(began) => return Ok(true),
            // A signal came before the command began.
            (Start::Never, 129..=143) => return Ok(false),
            (Start::Never, _) => {
                let said = complaint(stderr)
                    .unwrap_or_else(|| format!("its client ended with status {code}"));
                return Err(self.client.failure("start the command", &said, START_HINT));
            }
            _ => return Ok(false),
        };
        Err(Error::new(kind, message, hint))
    }
}
