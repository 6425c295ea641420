//! The engines that leave the command in the host's file system.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use sbx_launch::unix::spec::{Allow, Isolation, Job, Landlock, Setup, Sockets, Syscalls, TcpPorts};
use sbx_launch::unix::{Ending, Exit};
use sbx_policy::egress::Port;
use sbx_policy::{Access, Engine, Error, ErrorKind, MountKind, Network, Plan, Policy};
use sbx_proxy::Endpoint;
use sbx_seatbelt_profile::{Profile, Runtime};

use super::private_dir::PrivateDir;
use super::{Blueprint, CommandId, Direct, Wrapper};
use crate::Sandbox;
use crate::variables::{self, Variables};

/// What every program expects to be able to open. The host's terminals are not among them.
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"];

pub(super) fn blueprint(
    plan: &Plan,
    sandbox: &Sandbox,
    proxy: Option<&Endpoint>,
) -> Result<Blueprint, Error> {
    let (caller, engine) = (&*sandbox.caller, plan.engine());
    let mut setup = Setup::default();
    let mut wrapper: Box<dyn Wrapper> = Box::new(Direct);
    let is_confined = matches!(engine, Engine::Landlock | Engine::Seatbelt);
    let private =
        (is_confined || engine == Engine::Container).then(|| PrivateDir::new(plan, caller));
    setup.private_dir = private.as_ref().map(|private| private.spec(plan));

    let mut variables = variables::for_plan(plan, caller, |variables: &mut Variables| {
        match &private {
            Some(private) if is_confined && !plan.policy().is_lenient() => {
                private.redirect(variables, plan, caller)
            }
            Some(private) => {
                variables::set(variables, "TMPDIR", private.temp());
                if engine == Engine::Container {
                    variables::set(
                        variables,
                        "GIT_CONFIG_SYSTEM",
                        private.home().join(".gitconfig"),
                    );
                    variables::set(variables, "XDG_CONFIG_HOME", private.home().join(".config"));
                }
            }
            None => {
                let inherited = ["TMPDIR", "TEMP", "TMP"]
                    .into_iter()
                    .filter_map(|name| Some((name, caller.env.get(name)?)));
                inherited.for_each(|(name, value)| variables::set(variables, name, value));
            }
        }
        variables.extend(
            proxy
                .into_iter()
                .flat_map(Endpoint::variables)
                .map(|(name, value)| (name.into(), value.into())),
        );
    });

    if let Some(private) = &private {
        crate::python::extend_path(&mut variables, plan, &private.home());
    }

    match (engine, private) {
        (Engine::Landlock, Some(private)) => {
            confine_with_landlock(&mut setup, plan, &private, proxy)
        }
        (Engine::Seatbelt, Some(private)) => {
            let mut runtime =
                Runtime::new(private.home(), private.temp()).private_dir(private.path());
            runtime = proxy
                .and_then(|proxy| Port::new(proxy.port()))
                .into_iter()
                .fold(runtime, Runtime::proxy_port);
            wrapper = Box::new(Seatbelt { plan: plan.clone(), runtime });
        }
        (Engine::Userns, _) => setup.isolation = Isolation::Processes,
        _ => {}
    }
    Ok(Blueprint { setup, variables, wrapper })
}

fn confine_with_landlock(
    setup: &mut Setup,
    plan: &Plan,
    private: &PrivateDir,
    proxy: Option<&Endpoint>,
) {
    let granted = plan.mounts().iter().filter_map(|mount| match &mount.kind {
        MountKind::Bind { source, access: Access::Read, .. } => Some((source, Allow::Read)),
        MountKind::Bind { source, access: Access::Write, .. } => Some((source, Allow::Write)),
        MountKind::Device { source, .. } => Some((source, Allow::Use)),
        MountKind::Socket { source } => Some((source, Allow::Connect)),
        _ => None,
    });
    let mut paths: Vec<(OsString, Allow)> =
        granted.map(|(path, allow)| (path.into(), allow)).collect();
    paths.extend(DEVICES.map(|device| (device.into(), Allow::Use)));
    paths.push((private.path().into(), Allow::Write));
    // Landlock itself keeps other processes' variables, memory and descriptors out of reach.
    paths.push(("/proc".into(), Allow::Read));
    // POSIX semaphores live here, under names that cannot be moved.
    paths.push(("/dev/shm".into(), Allow::WriteUnlisted));

    let egress = plan.policy().egress();
    let tcp = proxy.map(|proxy| TcpPorts {
        connect: egress.host_ports().iter().map(|port| port.get()).chain([proxy.port()]).collect(),
        bind: egress.published().iter().map(|mapping| mapping.port().get()).collect(),
    });
    setup.syscalls = Some(landlock_syscalls(plan.policy()));
    setup.landlock = Some(Landlock { abi: plan.features().landlock_abi, paths: Some(paths), tcp });
}

pub(super) fn landlock_syscalls(policy: &Policy) -> Syscalls {
    let sockets = match policy.network() {
        Network::Host => Sockets::Internet,
        _ if policy.egress().allows_connections() => Sockets::UnixAndTcp,
        _ => Sockets::Unix,
    };
    let allow_nested = policy.allows_nested();
    Syscalls { allow_nested, fake_ownership: false, shares_processes: true, sockets }
}

struct Seatbelt {
    plan: Plan,
    runtime: Runtime,
}

impl Wrapper for Seatbelt {
    fn wrap(&self, mut job: Job, _: CommandId, terminal: Option<&Path>) -> Result<Job, Error> {
        let runtime = terminal.into_iter().fold(self.runtime.clone(), Runtime::terminal);
        // sandbox-exec gives a missing program the same status as a failure of its own.
        let program = find_program(&job)?;
        job.args = Profile::new(&self.plan, &runtime)?
            .args([program.into_os_string()].into_iter().chain(job.args));
        job.programs = vec![Profile::PROGRAM.into()];
        Ok(job)
    }

    fn conclude(&self, exit: Exit, _: CommandId, stderr: &[u8]) -> Result<(Exit, bool), Error> {
        if matches!(exit.ending, Ending::Code(65 | 71)) && stderr.starts_with(b"sandbox-exec:") {
            let message = String::from_utf8_lossy(stderr).trim().to_owned();
            return Err(Error::new(
                ErrorKind::Setup,
                message,
                "Seatbelt cannot be nested; run sbx outside any other sandbox",
            ));
        }
        Ok((exit, false))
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
