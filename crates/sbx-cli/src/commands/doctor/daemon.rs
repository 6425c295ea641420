//! Asking Docker or Podman whether it is there. Launching a container would need an image.

use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sbx_detect::Environment;
use sbx_exec::{Engine, Error, ErrorKind};

const PATIENCE: Duration = Duration::from_secs(5);

enum Reply {
    Version(String),
    Complaint(String),
    Silence,
}

/// The server's version.
pub(super) fn ask(engine: Engine, scratch: &Path) -> Result<String, Error> {
    let fail =
        |message: String, hint: &str| Error::new(ErrorKind::EngineUnavailable, message, hint);
    let program = Environment::current().find_program(engine.as_str()).ok_or_else(|| {
        fail(format!("{engine} is not on PATH"), "install it if you want to run container images")
    })?;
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
        Ok(Reply::Version(version)) => Ok(version),
        Ok(Reply::Complaint(said)) if said.contains("permission denied") => Err(fail(
            said,
            "use a rootless daemon, or join the group that owns the socket, which amounts to root",
        )),
        Ok(Reply::Complaint(said)) => Err(fail(said, start_it)),
        Ok(Reply::Silence) => {
            Err(fail(format!("{engine} did not answer within {} s", PATIENCE.as_secs()), start_it))
        }
        Err(cause) => Err(fail(format!("cannot run {program:?}: {cause}"), "install it again")),
    }
}

/// The output goes to files: a pipe would stay open for as long as any child of the client lives.
fn run(command: &mut Command, scratch: &Path) -> io::Result<Reply> {
    let (stdout, stderr) = (tempfile::tempfile_in(scratch)?, tempfile::tempfile_in(scratch)?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let (mut client, began) = (command.spawn()?, Instant::now());
    let status = loop {
        match client.try_wait()? {
            Some(status) => break status,
            None if began.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(5)),
            None => {
                client.kill()?;
                return client.wait().map(|_| Reply::Silence);
            }
        }
    };
    let (mut file, mut said) = (if status.success() { stdout } else { stderr }, Vec::new());
    file.rewind()?;
    file.take(4096).read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said);
    Ok(match said.lines().map(str::trim).rfind(|line| !line.is_empty()) {
        Some(line) if status.success() => Reply::Version(line.into()),
        Some(line) => Reply::Complaint(line.into()),
        None => Reply::Complaint(format!("its client said nothing ({status})")),
    })
}
