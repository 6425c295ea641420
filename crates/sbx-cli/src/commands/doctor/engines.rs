//! Launching each engine.

use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use sbx_exec::{Caller, Engine, Error, ErrorKind, Outcome, Policy, Sandbox};
use sbx_policy::EngineChoice;
use serde::Serialize;
use serde_json::Value;

use super::daemon;
use crate::output;

/// Long enough for WSL to boot.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) name: &'static str,
    pub(super) usable: bool,
    /// What a container engine's daemon calls itself.
    pub(super) server_version: Option<String>,
    /// How the default sandbox is enforced, where one was launched.
    pub(super) enforcement: Option<Value>,
    pub(super) error: Option<Problem>,
    /// The error's cause and remedy in full.
    pub(super) details: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Problem {
    kind: &'static str,
    pub(super) message: String,
    pub(super) hint: String,
}

enum Probe {
    Launched(Box<Outcome>),
    Answered(String),
}

/// Each engine of this operating system, and the one that `auto` picks.
pub(super) fn try_all(project: &Path) -> (Vec<Finding>, Option<&'static str>) {
    let deadline = Instant::now() + TIMEOUT;
    let engines = Engine::ALL.iter().copied().filter(|engine| is_for_this_system(*engine));
    let started: Vec<_> = engines.map(|engine| (engine, start(project, engine.into()))).collect();
    let auto = start(project, EngineChoice::Auto);
    let findings = started
        .into_iter()
        .map(|(engine, probe)| finding(engine, wait(&probe, deadline)))
        .collect();
    match wait(&auto, deadline) {
        Ok(Probe::Launched(outcome)) => (findings, Some(outcome.engine().as_str())),
        _ => (findings, None),
    }
}

fn is_for_this_system(engine: Engine) -> bool {
    engine.capabilities().systems.contains(&std::env::consts::OS)
}

/// On a thread, so that an engine that hangs hides nothing about the others.
fn start(project: &Path, choice: EngineChoice) -> Receiver<Result<Probe, Error>> {
    let (sender, receiver) = channel();
    let project = project.to_owned();
    // If it cannot start, the closed channel says so.
    let _ = std::thread::Builder::new().spawn(move || {
        sender.send(match choice {
            EngineChoice::Named(engine) if engine.capabilities().oci => {
                daemon::ask(engine, &project).map(Probe::Answered)
            }
            _ => launch(&project, choice).map(|outcome| Probe::Launched(Box::new(outcome))),
        })
    });
    receiver
}

fn wait(probe: &Receiver<Result<Probe, Error>>, deadline: Instant) -> Result<Probe, Error> {
    probe.recv_timeout(deadline.saturating_duration_since(Instant::now())).unwrap_or_else(|_| {
        let message = format!("it gave no result within {} s", TIMEOUT.as_secs());
        Err(Error::new(ErrorKind::Setup, message, "check this host's load and process limit"))
    })
}

fn launch(project: &Path, choice: EngineChoice) -> Result<Outcome, Error> {
    let policy = Policy::builder(project).engines([choice]).build()?;
    let outcome = Sandbox::unchecked(policy, Caller::current()?).script("exit 0").output()?;
    if outcome.success() {
        return Ok(outcome);
    }
    let said = String::from_utf8_lossy(outcome.stderr());
    let message = format!("an empty script ended with {}: {}", outcome.exit_code(), said.trim());
    Err(Error::new(ErrorKind::Setup, message, "check that bash or sh works on this host"))
}

fn finding(engine: Engine, result: Result<Probe, Error>) -> Finding {
    let (name, usable) = (engine.as_str(), result.is_ok());
    let mut found = Finding {
        name,
        usable,
        server_version: None,
        enforcement: None,
        error: None,
        details: None,
    };
    match result {
        Ok(Probe::Launched(outcome)) => {
            found.enforcement = Some(output::enforcement_json(outcome.enforcement()));
        }
        Ok(Probe::Answered(version)) => found.server_version = Some(version),
        Err(error) => {
            let preamble = format!("the {engine} engine cannot start here: ");
            found.error = Some(Problem {
                kind: error.kind().as_str(),
                message: error.message().trim_start_matches(&preamble).into(),
                hint: error.hint().into(),
            });
            found.details = error.details().map(Into::into);
        }
    }
    found
}
