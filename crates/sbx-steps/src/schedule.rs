//! Which step runs when.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;

use sbx_exec::{Error, ErrorKind};

use crate::step::{PlannedStep, StepResult};

/// How often a waiting thread looks whether it is to stop.
pub(crate) const TICK: Duration = Duration::from_millis(20);

enum State {
    Waiting,
    Running,
    Ended(StepResult),
}

/// Runs `steps`, which come after their needs, `jobs` at a time. Gives each one's result.
pub(crate) fn run(
    steps: &[PlannedStep<'_>],
    jobs: usize,
    is_interrupted: &dyn Fn() -> bool,
    work: impl Fn(&PlannedStep<'_>) -> StepResult + Sync,
) -> Vec<StepResult> {
    let index: BTreeMap<_, _> = steps.iter().map(|planned| planned.step.name()).zip(0..).collect();
    let mut states: Vec<_> = steps.iter().map(|_| State::Waiting).collect();
    let (sender, results) = mpsc::channel();
    let mut running = 0;
    std::thread::scope(|scope| {
        loop {
            let is_interrupted = is_interrupted();
            for (at, planned) in steps.iter().enumerate() {
                if !matches!(states[at], State::Waiting) {
                    continue;
                }
                let needs = planned.step.needs().map(|need| (need, &states[index[need]]));
                if let Some(result) = skipped(planned, needs, is_interrupted) {
                    states[at] = State::Ended(result);
                    continue;
                }
                let has_ended = |need| matches!(states[index[need]], State::Ended(_));
                if running == jobs || !planned.step.needs().all(has_ended) {
                    continue;
                }
                let (sender, work) = (sender.clone(), &work);
                let worker = move || drop(sender.send((at, work(planned))));
                states[at] = match std::thread::Builder::new().spawn_scoped(scope, worker) {
                    Ok(_) => {
                        running += 1;
                        State::Running
                    }
                    Err(cause) => State::Ended(StepResult::Error(no_thread(cause))),
                };
            }
            if running == 0 {
                break;
            }
            if let Ok((at, result)) = results.recv_timeout(TICK) {
                states[at] = State::Ended(result);
                running -= 1;
            }
        }
    });
    let result = |state| if let State::Ended(result) = state { Some(result) } else { None };
    states.into_iter().filter_map(result).collect()
}

pub(crate) fn no_thread(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Setup, format!("cannot start a thread: {cause}"), "use fewer --jobs")
}

/// The result of a step that will never run, if that is known by now.
fn skipped<'a>(
    planned: &PlannedStep<'_>,
    mut needs: impl Iterator<Item = (&'a str, &'a State)>,
    is_interrupted: bool,
) -> Option<StepResult> {
    if let Some(reason) = planned.skip_reason() {
        return Some(StepResult::Skipped(reason.into()));
    }
    if is_interrupted {
        return Some(StepResult::interrupted());
    }
    needs.find_map(|(name, state)| {
        let State::Ended(result) = state else { return None };
        let what = match result.exit_code() {
            Some(0) => return None,
            Some(_) => "failed",
            None => "was skipped",
        };
        Some(StepResult::Skipped(format!("it needs {name}, which {what}")))
    })
}
