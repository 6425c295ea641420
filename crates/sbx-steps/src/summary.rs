//! The result of a whole pipeline.

use sbx_exec::Error;
use serde_json::{Value, json};

use crate::step::{PlannedStep, StepResult};

/// The result of a whole pipeline.
pub struct Summary<'a> {
    pub(crate) steps: Vec<(&'a PlannedStep<'a>, StepResult)>,
    pub(crate) signal: Option<i32>,
}

impl<'a> Summary<'a> {
    /// Each step and how it ended, in order.
    pub fn steps(&self) -> &[(&'a PlannedStep<'a>, StepResult)] {
        &self.steps
    }

    /// That of the signal, else of the first step that failed.
    pub fn exit_code(&self) -> i32 {
        let mut codes = self.steps.iter().filter_map(|(_, result)| result.exit_code());
        self.signal.map(|signal| 128 + signal).or(codes.find(|code| *code != 0)).unwrap_or(0)
    }

    /// The document of `sbx steps --json`.
    pub fn to_json(&self) -> Value {
        let steps = self.steps.iter().map(|(planned, result)| {
            let mut entry = planned.to_json();
            entry["status"] = result.status().into();
            entry["reason"] = result.reason().into();
            entry["result"] = match result {
                StepResult::Ran(outcome) => parsed(&outcome.to_json()),
                StepResult::Error(error) => parsed(&sbx_exec::error_to_json(error)),
                StepResult::Skipped(_) => Value::Null,
            };
            entry
        });
        let status = match self.exit_code() {
            _ if self.signal.is_some() => "interrupted",
            0 => "passed",
            _ => "failed",
        };
        document(status, self.exit_code(), steps.collect(), &Value::Null)
    }
}

/// The document of `sbx steps --json` for a pipeline that could not start.
pub fn error_to_json(error: &Error) -> Value {
    let result = parsed(&sbx_exec::error_to_json(error));
    document("error", sbx_exec::error_exit_code(error), Vec::new(), &result["error"])
}

fn document(status: &str, code: i32, steps: Vec<Value>, error: &Value) -> Value {
    json!({"version": 1, "status": status, "exit_code": code, "steps": steps, "error": error})
}

fn parsed(result: &str) -> Value {
    serde_json::from_str(result).unwrap_or_default()
}
