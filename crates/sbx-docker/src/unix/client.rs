//! The `docker` or `podman` program on the host, and whether its engine answers.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sbx_detect::Environment;
use sbx_launch::setup::Hook;
use sbx_policy::{Engine, Error, ErrorKind};
use serde_json::Value;

use super::digest::digest;
use super::shim::podman_behind;

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

/// How many of a client's last lines an error repeats.
const QUOTED_LINES: usize = 12;

/// A container engine's client.
#[derive(Clone)]
pub struct Client {
    /// What the program is, whichever engine was asked for.
    pub(super) engine: Engine,
    pub(super) program: PathBuf,
    /// The caller's variables. The sandbox's are never among them.
    pub(super) env: Environment,
    /// A `docker-compose` program, for a client without that plug-in.
    pub(super) standalone_compose: Option<PathBuf>,
}

impl Client {
    /// Finds the client of `engine` with `find_program`, which must pass over the programs in
    /// `project`. `env` is the caller's.
    pub fn find(
        engine: Engine,
        env: &Environment,
        project: &Path,
        find_program: impl Fn(&str) -> Option<PathBuf>,
    ) -> Result<Self, Error> {
        let program = find_program(engine.as_str()).ok_or_else(|| {
            let message = format!("{engine} is not on PATH");
            Error::new(ErrorKind::EngineUnavailable, message, "install it, or use --engine auto")
        })?;
        let podman = (engine == Engine::Docker).then(|| podman_behind(&program)).flatten();
        let (engine, program) = podman.map_or((engine, program), |it| (Engine::Podman, it));
        // The client runs helpers from PATH, and a sandbox may have written those in the project.
        let env = env.outside(project);
        let system = ["/usr/bin", "/bin"].map(PathBuf::from);
        let path = std::env::join_paths(env.search_path().chain(system)).ok();
        let others = env.iter().filter(|(name, _)| *name != "PATH" && *name != "SBX_EXIT_CODE");
        let env = others.chain(path.as_deref().map(|path| ("PATH".as_ref(), path))).collect();
        Ok(Self { engine, program, env, standalone_compose: find_program("docker-compose") })
    }

    pub(super) fn variables(&self) -> Vec<(OsString, OsString)> {
        self.env.iter().map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Any host program, with the client's variables.
    pub(super) fn host_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.iter()).current_dir("/").stdin(Stdio::null());
        command
    }

    pub(super) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.host_command(&self.program);
        command.args(args);
        command
    }

    /// A shell script for init to run on the host, with the client as its first argument.
    pub(super) fn script(&self, text: &str, args: &[&OsStr]) -> Hook {
        let first =
            ["-c", text, "sbx"].map(OsStr::new).into_iter().chain([self.program.as_os_str()]);
        Hook {
            program: "/bin/sh".into(),
            args: first.chain(args.iter().copied()).map(OsString::from).collect(),
            env: self.variables(),
        }
    }

    /// Checks that the engine answers, and says whether it is rootless for the user `uid`. In the
    /// usual cases this starts no program.
    pub(super) fn is_rootless(&self, uid: u32) -> Result<bool, Error> {
        if self.engine == Engine::Podman {
            if cfg!(target_os = "linux") && self.env.get("CONTAINER_HOST").is_none() {
                return Ok(uid != 0);
            }
            return Ok(self.ask("{{.Host.Security.Rootless}}")? == "true");
        }
        if let Some(Ok(socket)) = self.docker_socket().map(UnixStream::connect)
            && is_rootful(&socket)
        {
            return Ok(false);
        }
        Ok(self.ask("{{.SecurityOptions}}")?.contains("name=rootless"))
    }

    fn ask(&self, format: &str) -> Result<String, Error> {
        // Some clients print an empty answer and succeed although the daemon is away.
        let answer = output(&mut self.command(&["info", "--format", format])).and_then(|answer| {
            if answer == "[]" {
                output(&mut self.command(&["version"])).map(|_| answer)
            } else {
                Ok(answer)
            }
        });
        answer.map_err(|said| self.unreachable(&said))
    }

    /// All that the engine says about itself.
    pub(super) fn info(&self) -> Result<Value, Error> {
        let answer = self.ask("{{json .}}")?;
        let info: Value = serde_json::from_str(&answer).map_err(|cause| {
            let hint = format!("check what `{} info` prints", self.engine);
            self.failure("say which limits it keeps", &cause.to_string(), &hint)
        })?;
        // Some clients succeed although the daemon is away, and put their complaint here.
        match info["ServerErrors"][0].as_str() {
            Some(said) => Err(self.unreachable(said)),
            None => Ok(info),
        }
    }

    fn unreachable(&self, said: &str) -> Error {
        let is_denied = |socket| {
            UnixStream::connect(socket)
                .is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
        };
        let hint = match self.engine {
            Engine::Podman => "start it with `podman machine start`, or check CONTAINER_HOST",
            _ if self.docker_socket().is_some_and(is_denied) => {
                "ask to join the group that owns the socket, or use rootless Docker or podman"
            }
            _ => "start the daemon, or check DOCKER_HOST and `docker context ls`",
        };
        Error::new(
            ErrorKind::EngineUnavailable,
            format!("its daemon does not answer: {said}"),
            hint,
        )
    }

    /// The Unix socket that the client will use, if that is certain.
    fn docker_socket(&self) -> Option<PathBuf> {
        let host = match (self.env.get("DOCKER_HOST"), self.env.get("DOCKER_CONTEXT")) {
            // Which of them wins depends on the client's version.
            (Some(_), Some(_)) => return None,
            (Some(host), None) => host.to_str()?.to_owned(),
            (None, named) => self.host_of_context(named)?,
        };
        host.strip_prefix("unix://").map(PathBuf::from)
    }

    fn host_of_context(&self, named: Option<&OsStr>) -> Option<String> {
        let in_home = || Some(Path::new(self.env.get("HOME")?).join(".docker"));
        let config = self.env.get("DOCKER_CONFIG").map(PathBuf::from).or_else(in_home)?;
        let read = |path: PathBuf, pointer| {
            let json: Value =
                serde_json::from_reader(std::io::BufReader::new(std::fs::File::open(path).ok()?))
                    .ok()?;
            Some(json.pointer(pointer)?.as_str()?.to_owned())
        };
        let named = named.map(|name| name.to_string_lossy().into_owned());
        match named.or_else(|| read(config.join("config.json"), "/currentContext")).as_deref() {
            None | Some("" | "default") => Some(DEFAULT_HOST.into()),
            Some(name) => {
                let folder = config.join("contexts/meta").join(digest(&[name.as_ref()]));
                read(folder.join("meta.json"), "/Endpoints/docker/Host")
            }
        }
    }

    /// The error for a step that the engine refused, with what its client `said`.
    pub(super) fn failure(&self, action: &str, said: &str, hint: &str) -> Error {
        Error::new(ErrorKind::Setup, format!("{} cannot {action}: {said}", self.engine), hint)
    }
}

#[cfg(target_os = "linux")]
fn is_rootful(socket: &UnixStream) -> bool {
    use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
    getsockopt(socket, PeerCredentials).is_ok_and(|daemon| daemon.uid() == 0)
}

/// The daemon is in a virtual machine, whose file sharing takes care of ownership.
#[cfg(not(target_os = "linux"))]
fn is_rootful(_: &UnixStream) -> bool {
    true
}

/// Runs `command`, and gives its output or else its complaint.
pub(super) fn output(command: &mut Command) -> Result<String, String> {
    let ran = command.output().map_err(|cause| cause.to_string())?;
    if ran.status.success() {
        Ok(String::from_utf8_lossy(&ran.stdout).trim().to_owned())
    } else {
        Err(complaint(&ran.stderr).unwrap_or_else(|| ran.status.to_string()))
    }
}

/// The end of a client's standard error, on one line.
pub(super) fn complaint(stderr: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(stderr);
    let lines = text.lines().map(|line| line.trim().replace(char::is_control, " "));
    let lines: Vec<_> =
        lines.filter(|line| !line.is_empty() && !line.contains(" --help'")).collect();
    let last = lines[lines.len().saturating_sub(QUOTED_LINES)..].join("; ");
    (!last.is_empty()).then(|| last.trim_end_matches('.').to_owned())
}
