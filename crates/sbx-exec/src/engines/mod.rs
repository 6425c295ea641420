//! One module for each engine, behind [`Driver`]. The other modules here are their shared parts.
#![cfg_attr(windows, allow(dead_code, reason = "the engines of Unix are only rendered there"))]

mod bwrap;
mod clean_env;
mod container;
mod darwin;
mod driver;
pub(crate) mod ending;
mod job_object;
mod landlock;
mod namespaces;
mod native;
mod oci;
mod private_dir;
mod rights;
mod rlimits;
mod seatbelt;
mod seccomp;
mod sockets;
mod userns;
mod wsl;

use std::env::consts::OS;

pub(crate) use driver::Driver;
#[cfg(windows)]
pub(crate) use driver::Launch;
#[cfg(unix)]
pub(crate) use driver::{CommandId, Lasting, Prepared, ProxyEndpoint, Run, Wrapper};
#[cfg(unix)]
pub(crate) use namespaces::has_file_rules;
use sbx_policy::{Engine, Error, ErrorKind, Features};

use crate::context::Context;
use crate::host::Caller;

pub(crate) fn driver(engine: Engine) -> Box<dyn Driver> {
    match engine {
        Engine::Native => Box::new(native::Native::default()),
        Engine::Bwrap => Box::new(bwrap::Bwrap::default()),
        Engine::Landlock => Box::new(landlock::Landlock),
        Engine::Seatbelt => Box::new(seatbelt::Seatbelt),
        Engine::Docker | Engine::Podman => Box::new(oci::Oci::new(engine)),
        Engine::Wsl => Box::new(wsl::Wsl::default()),
        Engine::Container => Box::new(container::Container),
        Engine::Userns => Box::new(userns::Userns),
        Engine::JobObject => Box::new(job_object::JobObject),
        Engine::CleanEnv => Box::new(clean_env::CleanEnv),
        _ => Box::new(Unknown),
    }
}

/// An engine of a newer `sbx-policy`. It refuses to run, as a driver does by default.
struct Unknown;

impl Driver for Unknown {}

/// What `auto` tries on this host, strongest first.
pub(crate) fn automatic(caller: &Caller) -> impl Iterator<Item = Engine> {
    let all = [
        Engine::Native,
        Engine::Bwrap,
        Engine::Landlock,
        Engine::Container,
        Engine::Seatbelt,
        Engine::Wsl,
    ];
    let is_candidate = |engine: &Engine| {
        engine.capabilities().systems.contains(&OS) && driver(*engine).is_candidate(caller)
    };
    all.into_iter().filter(is_candidate)
}

/// The driver of `engine`, once it has noted in `features` what this host gives it.
pub(crate) fn find(
    engine: Engine,
    context: &Context,
    features: &mut Features,
) -> Result<Box<dyn Driver>, Error> {
    let systems = engine.capabilities().systems;
    if !systems.contains(&OS) {
        let names: Vec<_> = systems.iter().map(|system| system_name(system)).collect();
        let message = format!("it needs {}", names.join(" or "));
        return Err(Error::new(ErrorKind::EngineUnavailable, message, "use --engine auto"));
    }
    let mut driver = driver(engine);
    driver.probe(context, features)?;
    Ok(driver)
}

fn system_name(system: &str) -> &str {
    match system {
        "linux" => "Linux",
        "macos" => "macOS",
        "windows" => "Windows",
        other => other,
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::{Policy, Sandbox};

    #[test]
    fn an_engine_without_a_driver_refuses_to_run() {
        let sandbox = Sandbox::new(Policy::builder(".").build().unwrap()).unwrap();
        let (plan, caller) = (sandbox.plan(Engine::CleanEnv).unwrap(), Caller::current().unwrap());
        let run = Run {
            plan: &plan,
            caller: &caller,
            proxy: None,
            is_contested: false,
            is_instance: false,
            lasting: &[],
            writes: None,
        };
        assert!(driver(Engine::CleanEnv).prepare(&run).is_ok());
        assert_eq!(Unknown.prepare(&run).err().unwrap().kind(), ErrorKind::EngineUnavailable);
    }
}
