//! The seatbelt engine: init runs the command through macOS's `sandbox-exec`.

use std::path::{Path, PathBuf};

use sbx_launch::darwin_temp_dir;
use sbx_launch::job::{Ending, Exit, Job};
use sbx_launch::setup::Setup;
use sbx_policy::egress::Port;
use sbx_policy::{Error, ErrorKind, Plan};
use sbx_seatbelt_profile::{Profile, Runtime};

use super::darwin::{UserDirs, developer_dir};
use super::driver::{CommandId, Driver, EXAMPLE_PORT, Prepared, Run, Wrapper};
use super::private_dir::PrivateDir;
use super::rlimits;
use crate::context::Context;
use crate::variables;

pub(super) struct Seatbelt;

impl Driver for Seatbelt {
    fn prepare(&self, run @ &Run { plan, .. }: &Run<'_>) -> Result<Prepared, Error> {
        let name = PrivateDir::fresh_name();
        let (private, user_dirs) = folders(&name, plan);
        let private = private.with(run.lasting);
        let runtime = runtime(&private, &user_dirs, run.proxy.map(|proxy| proxy.port));
        let mut variables = private.variables(run);
        variables::set(&mut variables, UserDirs::VARIABLE, name);
        Ok(Prepared {
            setup: Setup {
                private_dir: Some(private.contents(plan)),
                rlimits: rlimits::of(plan),
                thrown_away: private.thrown_away(),
                cleanup: vec![user_dirs.removal()],
                ..Setup::default()
            },
            variables,
            wrapper: Box::new(SandboxExec { plan: plan.clone(), runtime, user_dirs }),
        })
    }

    fn render(&self, plan: &Plan, _: &Context) -> Result<Option<String>, Error> {
        let proxy_port = plan.policy().egress().allows_connections().then_some(EXAMPLE_PORT);
        let (private, user_dirs) = folders("sbx-RUN", plan);
        Ok(Some(Profile::new(plan, &runtime(&private, &user_dirs, proxy_port))?.to_string()))
    }
}

fn folders(name: &str, plan: &Plan) -> (PrivateDir, UserDirs) {
    // A socket's path has 104 bytes, of which the user's own TMPDIR would take more than half.
    let private = PrivateDir::at(Path::new("/private/tmp").join(name), plan);
    (private, UserDirs::new(darwin_temp_dir().as_deref(), name.as_ref()))
}

fn runtime(private: &PrivateDir, user_dirs: &UserDirs, proxy_port: Option<u16>) -> Runtime {
    let writable = private.writable().chain(user_dirs.0.iter().map(PathBuf::as_path));
    let runtime = writable.fold(Runtime::new(private.home(), private.temp()), Runtime::private_dir);
    let runtime = developer_dir(Path::new("/")).into_iter().fold(runtime, Runtime::developer_dir);
    proxy_port.and_then(Port::new).into_iter().fold(runtime, Runtime::proxy_port)
}

struct SandboxExec {
    plan: Plan,
    runtime: Runtime,
    user_dirs: UserDirs,
}

impl Wrapper for SandboxExec {
    fn bring_up(&self, _: bool) -> Result<(), Error> {
        self.user_dirs.create()
    }

    fn wrap(&self, mut job: Job, _: CommandId, terminal: Option<&Path>) -> Result<Job, Error> {
        let runtime = terminal.into_iter().fold(self.runtime.clone(), Runtime::terminal);
        // sandbox-exec gives a missing program the same status as a failure of its own.
        let program = find_program(&job)?;
        job.args = Profile::new(&self.plan, &runtime)?
            .args([program.into_os_string()].into_iter().chain(job.args));
        job.programs = vec![Profile::PROGRAM.into()];
        Ok(job)
    }

    fn conclude(&self, exit: Exit, _: CommandId, stderr: &[u8]) -> Result<bool, Error> {
        own_failure(exit.ending, &String::from_utf8_lossy(stderr)).map_or(Ok(false), Err)
    }
}

/// The error, if it was `sandbox-exec` that failed and not the command.
fn own_failure(ending: Ending, said: &str) -> Option<Error> {
    let (kind, hint) = match ending {
        _ if !said.starts_with("sandbox-exec:") => return None,
        Ending::Code(65) => (
            ErrorKind::Setup,
            "macOS rejects sbx's profile; report that with the output of `sbx explain --format sbpl`",
        ),
        Ending::Code(71) if said.contains("execvp") => (
            ErrorKind::NotExecutable,
            "check that it is a program with execute permission, in a granted folder",
        ),
        Ending::Code(71) => {
            (ErrorKind::Setup, "Seatbelt cannot be nested; run sbx outside any other sandbox")
        }
        _ => return None,
    };
    Some(Error::new(kind, said.trim(), hint))
}

fn find_program(job: &Job) -> Result<PathBuf, Error> {
    let env: sbx_detect::Environment = job.env.iter().cloned().collect();
    let found = job.programs.iter().find_map(|name| match name.to_str() {
        Some(name) if !name.contains('/') => env.find_program(name),
        _ => Some(Path::new(&job.dir).join(name)).filter(|path| path.exists()),
    });
    found.ok_or_else(|| {
        let message =
            format!("{:?} was not found", job.programs.last().cloned().unwrap_or_default());
        Error::new(ErrorKind::NotFound, message, "check the spelling and PATH")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_of_sandbox_exec_has_its_own_remedy() {
        let hint = |code, said| Some(own_failure(Ending::Code(code), said)?.hint().to_owned());
        for (code, said, remedy) in [
            (65, "sandbox-exec: unbound variable: x", "profile"),
            (71, "sandbox-exec: execvp() of './a' failed: Permission denied", "execute permission"),
            (71, "sandbox-exec: sandbox_apply: Operation not permitted", "nested"),
        ] {
            assert!(hint(code, said).unwrap().contains(remedy), "{said}");
        }
        assert_eq!([hint(71, "the command's own"), hint(1, "sandbox-exec: x")], [None, None]);
    }
}
