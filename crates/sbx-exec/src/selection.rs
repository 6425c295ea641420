//! Trying engines in order, and never falling to a weaker one in silence.

use sbx_policy::{Engine, EngineChoice, Error, ErrorKind, Features};

use crate::context::Context;
use crate::{engines, planner};

/// Why an engine did not start.
pub(crate) struct StartError {
    pub(crate) error: Error,
    /// Another engine that is sure to fail alike, and so need not be tried.
    pub(crate) shared_by: Option<Engine>,
}

impl From<Error> for StartError {
    fn from(error: Error) -> Self {
        Self { error, shared_by: None }
    }
}

/// Gives the first engine's result that is not "this host lacks the feature", and the reason
/// if `auto` had to settle for a weaker one.
pub(crate) fn first_that_starts<T>(
    context: &Context,
    mut start: impl FnMut(Engine) -> Result<T, StartError>,
) -> Result<(T, Option<String>), Error> {
    let mut reasons: Vec<(Engine, Error)> = Vec::new();
    let mut foreseen: Option<(Engine, Error)> = None;
    for &choice in context.policy.engines() {
        let is_auto = choice == EngineChoice::Auto;
        for engine in candidates(choice, context) {
            if reasons.iter().any(|(tried, _)| *tried == engine) {
                continue;
            }
            let attempt = match foreseen.take_if(|(doomed, _)| *doomed == engine) {
                Some((_, error)) => Err(error.into()),
                None => start(engine),
            };
            let StartError { error, shared_by } = match attempt {
                Ok(started) => {
                    let why = || reasons.first().map_or("", |(_, error)| error.message()).into();
                    let has_fallen = is_auto && engines::driver(engine).is_fallback();
                    return Ok((started, has_fallen.then(why)));
                }
                Err(failed) => failed,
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
    // Fixing the host would not help a policy that is wrong.
    check_policy(context)?;
    Err(refusal(reasons))
}

fn candidates(choice: EngineChoice, context: &Context) -> impl Iterator<Item = Engine> {
    let named = if let EngineChoice::Named(engine) = choice { Some(engine) } else { None };
    let automatic = named.is_none().then(|| engines::automatic(&context.caller));
    named.into_iter().chain(automatic.into_iter().flatten())
}

pub(crate) fn first_engine(context: &Context) -> Engine {
    let mut all = context.policy.engines().iter().flat_map(|&choice| candidates(choice, context));
    all.next().unwrap_or(Engine::CleanEnv)
}

/// Refuses what no engine would accept, whether or not the first one is installed.
pub(crate) fn check_policy(context: &Context) -> Result<(), Error> {
    let refusal = planner::plan(context, first_engine(context), &Features::default()).err();
    refusal.filter(|error| error.kind() != ErrorKind::Unenforceable).map_or(Ok(()), Err)
}

/// The line for a user whose `auto` has settled for a weaker engine, because of `why`.
#[cfg(unix)]
pub(crate) fn fallback_notice(plan: &sbx_policy::Plan, why: &str) -> String {
    use sbx_policy::{Guarantee, Level, Network};
    let (engine, is_granted) = (plan.engine(), plan.policy().network() == Network::Host);
    let levels = [
        (Level::None, "not enforced"),
        (Level::Delegated, "delegated"),
        (Level::Partial, "partial"),
    ];
    let gaps = levels.into_iter().filter_map(|(level, words)| {
        let rated = plan.enforcement().iter().filter(|(_, rating)| rating.level() == level);
        let names =
            rated.map(|(name, _)| name).filter(|name| !is_granted || *name != Guarantee::Network);
        let names: Vec<_> = names.map(Guarantee::as_str).collect();
        (!names.is_empty()).then(|| format!("{words}: {}; ", names.join(", ")))
    });
    format!(
        "using the {engine} engine ({why}); {}see `sbx explain` and `sbx doctor`, or pass --engine {engine} to silence this",
        gaps.collect::<String>()
    )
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
