//! One step, before and after it runs.

use std::time::Duration;

use sbx_config::{Action, Selection, Step};
use sbx_exec::{Error, Outcome, Status};
use serde_json::{Value, json};

/// A step with its sandbox.
pub struct PlannedStep<'a> {
    pub(crate) step: &'a Step,
    pub(crate) selection: Selection<'a>,
}

impl PlannedStep<'_> {
    /// The step as it is configured.
    pub fn step(&self) -> &Step {
        self.step
    }

    /// The name of its sandbox.
    pub fn sandbox(&self) -> &str {
        self.selection.name().unwrap_or("default")
    }

    /// Why it never runs, if its configuration says so.
    pub fn skip_reason(&self) -> Option<&str> {
        match self.step.action() {
            Action::Skip(reason) => Some(reason),
            _ => None,
        }
    }

    /// Why it fails without running, if its configuration says so.
    pub fn refusal(&self) -> Option<&str> {
        match self.step.action() {
            Action::Refuse(error) => Some(error.message()),
            _ => None,
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        let needs: Value = self.step.needs().collect();
        json!({"name": self.step.name(), "sandbox": self.sandbox(), "needs": needs})
    }
}

/// How a step ended.
pub enum StepResult {
    /// Its command ran, with or without success.
    Ran(Box<Outcome>),
    /// Its command could not be started.
    Error(Error),
    /// It was left out, for this reason.
    Skipped(String),
}

impl StepResult {
    pub(crate) fn interrupted() -> Self {
        Self::Skipped("the pipeline was interrupted".into())
    }

    pub(crate) fn exit_code(&self) -> Option<i32> {
        match self {
            Self::Ran(outcome) => Some(outcome.exit_code()),
            Self::Error(error) => Some(sbx_exec::error_exit_code(error)),
            Self::Skipped(_) => None,
        }
    }

    /// `passed`, `failed` or `skipped`.
    pub fn status(&self) -> &'static str {
        match self.exit_code() {
            Some(0) => "passed",
            Some(_) => "failed",
            None => "skipped",
        }
    }

    /// How long its command ran.
    pub fn duration(&self) -> Option<Duration> {
        if let Self::Ran(outcome) = self { Some(outcome.duration()) } else { None }
    }

    /// Why it did not pass.
    pub fn reason(&self) -> Option<String> {
        Some(match self {
            Self::Skipped(reason) => reason.clone(),
            Self::Error(_) => "it could not be started".into(),
            Self::Ran(outcome) => match outcome.status() {
                Status::Exited(0) => return None,
                Status::TimedOut => "it was ended at its timeout".into(),
                Status::OutOfMemory => "it ran out of memory".into(),
                Status::OutOfDisk => "it outgrew its disk limit".into(),
                Status::Signaled(signal) => format!("it was ended by signal {signal}"),
                _ => format!("exit status {}", outcome.exit_code()),
            },
        })
    }
}
