//! The steps and their results, as a table and as JSON.

use sbx_config::Action;
use sbx_exec::{Outcome, Status};
use serde_json::{Value, json};

use super::Planned;
use super::schedule::Ending;
use crate::output::columns;

pub(super) struct Summary<'a> {
    steps: Vec<(&'a Planned<'a>, &'a Ending)>,
    signal: Option<i32>,
}

impl Ending {
    /// `None` for a step that did not run.
    fn exit_code(&self) -> Option<i32> {
        let Self::Ran(result) = self else { return None };
        Some((**result).as_ref().map_or_else(sbx_exec::error_exit_code, Outcome::exit_code))
    }

    fn status(&self) -> &'static str {
        match self.exit_code() {
            Some(0) => "passed",
            Some(_) => "failed",
            None => "skipped",
        }
    }

    fn reason(&self) -> Option<String> {
        Some(match self {
            Self::Skipped(reason) => reason.clone(),
            Self::Ran(result) => match (**result).as_ref().map(Outcome::status) {
                Ok(Status::Exited(0)) => return None,
                Ok(Status::TimedOut) => "it was ended at its timeout".into(),
                Ok(Status::OutOfMemory) => "it ran out of memory".into(),
                Ok(Status::Signaled(signal)) => format!("it was ended by signal {signal}"),
                Ok(_) => format!("exit status {}", self.exit_code()?),
                Err(_) => "it could not be started".into(),
            },
        })
    }
}

impl<'a> Summary<'a> {
    pub(super) fn new(
        steps: &'a [Planned<'a>],
        endings: &'a [Ending],
        signal: Option<i32>,
    ) -> Self {
        Self { steps: steps.iter().zip(endings).collect(), signal }
    }

    /// That of the signal, else of the first step that failed.
    pub(super) fn exit_code(&self) -> i32 {
        let mut codes = self.steps.iter().filter_map(|(_, ending)| ending.exit_code());
        self.signal.map(|signal| 128 + signal).or(codes.find(|code| *code != 0)).unwrap_or(0)
    }

    pub(super) fn table(&self) -> String {
        let counts = ["passed", "failed", "skipped"].into_iter().filter_map(|status| {
            let count = self.steps.iter().filter(|(_, ending)| ending.status() == status).count();
            (count > 0).then(|| format!("{count} {status}"))
        });
        let rows = self.steps.iter().map(|(planned, ending)| {
            let time = match ending {
                Ending::Ran(result) => (**result).as_ref().ok().map(Outcome::duration),
                Ending::Skipped(_) => None,
            };
            [
                format!("  {}", planned.step.name()),
                ending.status().into(),
                sandbox(planned).into(),
                time.map(|time| format!("{:.2}s", time.as_secs_f64())).unwrap_or_default(),
                ending.reason().unwrap_or_default(),
            ]
        });
        let counts = counts.collect::<Vec<_>>().join(", ");
        format!("{counts}\n{}", columns(&Vec::from_iter(rows)).concat().trim_end())
    }

    pub(super) fn document(&self) -> String {
        let steps = self.steps.iter().map(|(planned, ending)| {
            let mut entry = described(planned);
            entry["status"] = ending.status().into();
            entry["reason"] = ending.reason().into();
            entry["result"] = match ending {
                Ending::Ran(result) => parsed(
                    &(**result).as_ref().map_or_else(sbx_exec::error_to_json, Outcome::to_json),
                ),
                Ending::Skipped(_) => Value::Null,
            };
            entry
        });
        let status = match self.exit_code() {
            _ if self.signal.is_some() => "interrupted",
            0 => "passed",
            _ => "failed",
        };
        let (code, steps) = (self.exit_code(), steps.collect::<Value>());
        let document = json!({"version": 1, "status": status, "exit_code": code, "steps": steps, "error": null});
        format!("{document}\n")
    }
}

fn parsed(result: &str) -> Value {
    serde_json::from_str(result).unwrap_or_default()
}

fn sandbox<'a>(planned: &Planned<'a>) -> &'a str {
    planned.selection.name().unwrap_or("default")
}

fn described(planned: &Planned<'_>) -> Value {
    let needs: Value = planned.step.needs().collect();
    json!({"name": planned.step.name(), "sandbox": sandbox(planned), "needs": needs})
}

pub(super) fn listing(steps: &[Planned<'_>], as_json: bool) -> String {
    let skipped = |planned: &Planned<'_>| match planned.step.action() {
        Action::Skip(reason) => Some(reason.clone()),
        _ => None,
    };
    if as_json {
        let entries = steps.iter().map(|planned| {
            let mut entry = described(planned);
            entry["reason"] = skipped(planned).into();
            entry["run"] = match planned.step.action() {
                Action::Run(script) => script.as_str().into(),
                _ => Value::Null,
            };
            entry
        });
        return format!("{:#}\n", json!({"version": 1, "steps": entries.collect::<Value>()}));
    }
    let rows = steps.iter().map(|planned| {
        let needs = planned.step.needs().collect::<Vec<_>>().join(", ");
        [
            planned.step.name().into(),
            sandbox(planned).into(),
            if needs.is_empty() { needs } else { format!("needs {needs}") },
            skipped(planned).map(|reason| format!("skipped: {reason}")).unwrap_or_default(),
        ]
    });
    columns(&Vec::from_iter(rows)).concat()
}
