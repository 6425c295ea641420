//! Asking Docker or Podman whether it is there. Launching a container would need an image.

use std::path::Path;
use std::process::Command;

use sbx_detect::Environment;
use sbx_exec::{Engine, Error, ErrorKind};

use super::client::{Reply, TIMEOUT, run};

/// The server's version.
pub(super) fn ask(engine: Engine, scratch: &Path) -> Result<String, Error> {
    let fail =
        |message: String, hint: &str| Error::new(ErrorKind::EngineUnavailable, message, hint);
    let program = Environment::current().find_program(engine.as_str()).ok_or_else(|| {
        fail(format!("{engine} is not on PATH"), "install it if you want to run container images")
    })?;
    #[cfg(unix)]
    let (engine, program) =
        sbx_docker::podman_behind(&program).map_or((engine, program), |it| (Engine::Podman, it));
    let (args, start_it) = match engine {
        Engine::Podman => (
            ["info", "--format", "{{.Version.Version}}"],
            "run `podman info` for more, and check CONTAINER_HOST",
        ),
        _ => (
            ["version", "--format", "{{.Server.Version}}"],
            "start the daemon, or check DOCKER_HOST and `docker context ls`",
        ),
    };
    match run(Command::new(&program).args(args), scratch) {
        Ok(Reply::Answer(version)) => Ok(version),
        Ok(Reply::Failure(said)) if said.contains("permission denied") => Err(fail(
            said,
            "use a rootless daemon, or join the group that owns the socket, which amounts to root",
        )),
        Ok(Reply::Failure(said)) => Err(fail(said, start_it)),
        Ok(Reply::TimedOut) => {
            Err(fail(format!("{engine} did not answer within {} s", TIMEOUT.as_secs()), start_it))
        }
        Err(cause) => Err(fail(format!("cannot run {program:?}: {cause}"), "install it again")),
    }
}
