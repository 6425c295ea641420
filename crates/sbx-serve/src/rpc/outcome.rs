//! How a command ended, as the client is told.

use std::collections::BTreeMap;

use sbx_exec::policy::Enforcement;
use sbx_exec::{Outcome, Status};
use schemars::JsonSchema;
use serde::Serialize;

use super::bytes::Bytes;

/// How a command ended.
#[derive(Serialize, JsonSchema)]
pub(super) struct RunResult {
    #[schemars(extend("enum" = ["exited", "signaled", "timed_out", "out_of_memory", "out_of_disk"]))]
    status: &'static str,
    /// The code, 128 plus the signal, 124 for a timeout, 137 when out of memory or 122 when out of disk.
    exit_code: i32,
    /// For the status `signaled`.
    signal: Option<i32>,
    pub(super) stdout: Bytes,
    pub(super) stderr: Bytes,
    /// Whether output was left out.
    pub(super) truncated: bool,
    duration_ms: f64,
    /// What the sandbox has refused since the last result.
    denials: Vec<Denial>,
    /// What the user should know, and no earlier result has told.
    warnings: Vec<String>,
    /// How well each guarantee was kept.
    enforcement: BTreeMap<String, Rating>,
    /// What the command used, where the engine can tell.
    usage: Option<Usage>,
}

/// Something that the sandbox refused.
#[derive(Serialize, JsonSchema)]
pub(super) struct Denial {
    /// `read`, `write`, `connect`, `resolve` or `use`. More may be added.
    kind: String,
    /// The path, the host and port, or in words what could not be used.
    target: String,
    /// The flag that would allow it, or else the remedy in words.
    hint: String,
    /// Whether it was guessed from the command's own error messages.
    inferred: bool,
}

/// How well a guarantee is kept.
#[derive(Serialize, JsonSchema)]
pub(super) struct Rating {
    #[schemars(extend("enum" = ["enforced", "partial", "delegated", "none"]))]
    level: &'static str,
    /// What stays open.
    gap: Option<String>,
}

/// What a command's tree used.
#[derive(Serialize, JsonSchema)]
struct Usage {
    cpu_ms: f64,
    /// Of its largest process.
    peak_memory_bytes: u64,
}

impl RunResult {
    /// `denials` and `warnings` are from before the outcome's own.
    pub(super) fn new(outcome: &Outcome, mut denials: Vec<Denial>, warnings: Vec<String>) -> Self {
        let (status, signal) = match outcome.status() {
            Status::Signaled(signal) => ("signaled", Some(signal)),
            Status::TimedOut => ("timed_out", None),
            Status::OutOfMemory => ("out_of_memory", None),
            Status::OutOfDisk => ("out_of_disk", None),
            _ => ("exited", None),
        };
        denials.extend(outcome.denials().iter().map(Denial::from));
        Self {
            status,
            exit_code: outcome.exit_code(),
            signal,
            stdout: Bytes(outcome.stdout().into()),
            stderr: Bytes(outcome.stderr().into()),
            truncated: outcome.is_truncated(),
            duration_ms: outcome.duration().as_micros() as f64 / 1000.0,
            denials,
            warnings: [&warnings, outcome.warnings()].concat(),
            enforcement: ratings(outcome.enforcement()),
            usage: outcome.usage().map(|usage| Usage {
                cpu_ms: usage.cpu_time.as_micros() as f64 / 1000.0,
                peak_memory_bytes: usage.peak_memory,
            }),
        }
    }
}

pub(super) fn ratings(enforcement: &Enforcement) -> BTreeMap<String, Rating> {
    let each = enforcement.iter().map(|(guarantee, rating)| {
        let (level, gap) = (rating.level().as_str(), rating.gap().map(Into::into));
        (guarantee.to_string(), Rating { level, gap })
    });
    each.collect()
}

impl From<&sbx_exec::Denial> for Denial {
    fn from(denial: &sbx_exec::Denial) -> Self {
        let [kind, target, hint] = [denial.kind(), denial.target(), denial.hint()].map(Into::into);
        Self { kind, target, hint, inferred: denial.is_inferred() }
    }
}
