//! Which step runs when.

use std::collections::BTreeMap;
use std::sync::mpsc;

use sbx_config::Action;
use sbx_exec::{Error, ErrorKind, Outcome};

use super::Planned;
use super::interrupt::{Interrupt, TICK};

pub(super) enum Ending {
    Ran(Box<Result<Outcome, Error>>),
    Skipped(String),
}

enum State {
    Waiting,
    Running,
    Ended(Ending),
}

/// Runs `steps`, which come after their needs, `jobs` at a time. Gives each one's ending.
pub(super) fn run(
    steps: &[Planned<'_>],
    jobs: usize,
    interrupt: &Interrupt,
    work: impl Fn(&Planned<'_>) -> Ending + Sync,
) -> Vec<Ending> {
    let index: BTreeMap<_, _> = steps.iter().map(|planned| planned.step.name()).zip(0..).collect();
    let mut states: Vec<_> = steps.iter().map(|_| State::Waiting).collect();
    let (sender, endings) = mpsc::channel();
    let mut running = 0;
    std::thread::scope(|scope| {
        loop {
            interrupt.poll();
            for (at, planned) in steps.iter().enumerate() {
                if !matches!(states[at], State::Waiting) {
                    continue;
                }
                let needs = planned.step.needs().map(|need| (need, &states[index[need]]));
                if let Some(reason) = obstacle(planned, needs, interrupt) {
                    states[at] = State::Ended(Ending::Skipped(reason));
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
                    Err(cause) => State::Ended(Ending::Ran(Box::new(Err(no_thread(cause))))),
                };
            }
            if running == 0 {
                break;
            }
            if let Ok((at, ending)) = endings.recv_timeout(TICK) {
                states[at] = State::Ended(ending);
                running -= 1;
            }
        }
    });
    let ending = |state| if let State::Ended(ending) = state { Some(ending) } else { None };
    states.into_iter().filter_map(ending).collect()
}

pub(super) fn no_thread(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Setup, format!("cannot start a thread: {cause}"), "use fewer --jobs")
}

pub(super) const INTERRUPTED: &str = "the pipeline was interrupted";

/// Why the step will never run, if that is known by now.
fn obstacle<'a>(
    planned: &Planned<'_>,
    mut needs: impl Iterator<Item = (&'a str, &'a State)>,
    interrupt: &Interrupt,
) -> Option<String> {
    if let Action::Skip(reason) = planned.step.action() {
        return Some(reason.clone());
    }
    if interrupt.signal().is_some() {
        return Some(INTERRUPTED.into());
    }
    needs.find_map(|(name, state)| match state {
        State::Ended(Ending::Skipped(_)) => Some(format!("it needs {name}, which was skipped")),
        State::Ended(Ending::Ran(result)) if !(**result).as_ref().is_ok_and(Outcome::success) => {
            Some(format!("it needs {name}, which failed"))
        }
        _ => None,
    })
}
