//! The seatbelt engine: init runs the command through macOS's `sandbox-exec`.

use std::path::{Path, PathBuf};

use sbx_launch::job::{Ending, Exit, Job};
use sbx_launch::setup::Setup;
use sbx_policy::egress::Port;
use sbx_policy::{Error, ErrorKind, Plan};
use sbx_seatbelt_profile::{Profile, Runtime};

use super::driver::{CommandId, Driver, EXAMPLE_PORT, Prepared, Run, Wrapper};
use super::private_dir::PrivateDir;
use super::rlimits;
use crate::context::Context;

pub(super) struct Seatbelt;

impl Driver for Seatbelt {
    fn prepare(&self, run @ &Run { plan, .. }: &Run<'_>) -> Result<Prepared, Error> {
        let private = PrivateDir::fresh(plan, run.caller).with(run.lasting);
        let runtime = runtime(&private, run.proxy.map(|proxy| proxy.port));
        let private_dir = Some(private.contents(plan));
        Ok(Prepared {
            setup: Setup {
                private_dir,
                rlimits: rlimits::of(plan),
                thrown_away: private.thrown_away(),
                ..Setup::default()
            },
            variables: private.variables(run),
            wrapper: Box::new(SandboxExec { plan: plan.clone(), runtime }),
        })
    }

    fn render(&self, plan: &Plan, _: &Context) -> Result<Option<String>, Error> {
        let proxy_port = plan.policy().egress().allows_connections().then_some(EXAMPLE_PORT);
        let runtime = runtime(&PrivateDir::at("/private/tmp/sbx-RUN".into(), plan), proxy_port);
        Ok(Some(Profile::new(plan, &runtime)?.to_string()))
    }
}

fn runtime(private: &PrivateDir, proxy_port: Option<u16>) -> Runtime {
    let runtime =
        private.writable().fold(Runtime::new(private.home(), private.temp()), Runtime::private_dir);
    proxy_port.and_then(Port::new).into_iter().fold(runtime, Runtime::proxy_port)
}

struct SandboxExec {
    plan: Plan,
    runtime: Runtime,
}

impl Wrapper for SandboxExec {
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
        if matches!(exit.ending, Ending::Code(65 | 71)) && stderr.starts_with(b"sandbox-exec:") {
            let message = String::from_utf8_lossy(stderr).trim().to_owned();
            return Err(Error::new(
                ErrorKind::Setup,
                message,
                "Seatbelt cannot be nested; run sbx outside any other sandbox",
            ));
        }
        Ok(false)
    }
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
