//! Trying engines in order, and never falling to a weaker one in silence.

use std::path::Path;

use sbx_policy::{Engine, EngineChoice, Error, ErrorKind};

use crate::Sandbox;

/// What `auto` tries on this host. `container` only counts inside one.
pub(crate) const AUTO: &[Engine] = if cfg!(target_os = "linux") {
    &[Engine::Native, Engine::Bwrap, Engine::Landlock, Engine::Container]
} else if cfg!(target_os = "macos") {
    &[Engine::Seatbelt]
} else if cfg!(windows) {
    &[Engine::Wsl]
} else {
    &[]
};

/// Why an engine did not start.
pub(crate) struct Setback {
    pub(crate) error: Error,
    /// Another engine that is sure to fail alike, and so need not be tried.
    pub(crate) shared_by: Option<Engine>,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self { error, shared_by: None }
    }
}

/// Gives the first engine's result that is not "this host lacks the feature", and a line for the
/// user if `auto` had to settle for a weaker one.
pub(crate) fn first_that_starts<T>(
    sandbox: &Sandbox,
    mut start: impl FnMut(Engine) -> Result<T, Setback>,
) -> Result<(T, Option<String>), Error> {
    let (policy, caller) = (&sandbox.policy, &sandbox.caller);
    let mut reasons: Vec<(Engine, Error)> = Vec::new();
    let mut foreseen: Option<(Engine, Error)> = None;
    for choice in policy.engines() {
        let (engines, is_auto) = match choice {
            EngineChoice::Named(engine) => (std::slice::from_ref(engine), false),
            _ => (AUTO, true),
        };
        for &engine in engines {
            let is_tried = reasons.iter().any(|(tried, _)| *tried == engine);
            let is_moot = is_auto
                && engine == Engine::Container
                && sbx_detect::host::container(Path::new("/"), &caller.env).is_none();
            if is_tried || is_moot {
                continue;
            }
            let attempt = match foreseen.take_if(|(doomed, _)| *doomed == engine) {
                Some((_, error)) => Err(error.into()),
                None => start(engine),
            };
            let Setback { error, shared_by } = match attempt {
                Ok(started) => {
                    return Ok((started, fallback_notice(engine, &reasons).filter(|_| is_auto)));
                }
                Err(setback) => setback,
            };
            foreseen = shared_by.map(|doomed| (doomed, error.clone())).or(foreseen);
            let kind = error.kind();
            if !matches!(kind, ErrorKind::EngineUnavailable | ErrorKind::Unenforceable) {
                return Err(error);
            }
            reasons.push((engine, error));
            // What the stronger engine refuses is no reason to try a weaker one.
            if kind == ErrorKind::Unenforceable {
                break;
            }
        }
    }
    // Mending the host would not help a policy that is wrong.
    sandbox.check_policy()?;
    Err(refusal(reasons))
}

fn fallback_notice(engine: Engine, reasons: &[(Engine, Error)]) -> Option<String> {
    let protects = match engine {
        Engine::Landlock => {
            "files and network are confined, but git hooks and other paths in the project are not protected"
        }
        Engine::Container => {
            "only the environment is scrubbed, and the surrounding container is the boundary"
        }
        _ => return None,
    };
    let why = reasons.first().map_or("", |(_, error)| error.message());
    Some(format!(
        "using the {engine} engine ({why}): {protects}; see `sbx doctor`, or pass --engine {engine} to silence this"
    ))
}

fn refusal(mut reasons: Vec<(Engine, Error)>) -> Error {
    match reasons.as_slice() {
        [] => Error::new(
            ErrorKind::EngineUnavailable,
            "this system has no default engine",
            "name one with --engine",
        ),
        [(engine, error)] if error.kind() == ErrorKind::EngineUnavailable => Error::new(
            error.kind(),
            format!("the {engine} engine cannot start here: {}", error.message()),
            error.hint(),
        )
        .with_details(error.details()),
        [_] => reasons.remove(0).1,
        [.., (_, last)] => {
            let lines = |part: fn(&Error) -> &str| {
                let lines: Vec<_> = reasons
                    .iter()
                    .map(|(engine, error)| format!("[{engine}] {}", part(error)))
                    .collect();
                lines.join("; ")
            };
            Error::new(
                last.kind(),
                format!("no engine can run this: {}", lines(Error::message)),
                lines(Error::hint),
            )
        }
    }
}

/// The error for an engine that belongs to another operating system.
pub(crate) fn wrong_system(engine: Engine) -> Error {
    let system = match engine {
        Engine::Seatbelt => "macOS",
        Engine::Wsl | Engine::JobObject => "Windows",
        Engine::Docker | Engine::Podman | Engine::Container => "Linux or macOS",
        _ => "Linux",
    };
    Error::new(ErrorKind::EngineUnavailable, format!("it needs {system}"), "use --engine auto")
}
