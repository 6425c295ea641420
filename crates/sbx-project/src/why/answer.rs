//! The answer, and its hints.

use std::path::PathBuf;

use sbx_policy::{Guarantee, Level, Origin, Plan};

/// Whether something is allowed, and why.
#[derive(Debug, Default)]
pub struct Answer {
    /// The verdict.
    pub is_allowed: bool,
    /// The rule, in words.
    pub reason: String,
    /// Where the rule comes from.
    pub origin: Option<Origin>,
    /// What gives the opposite answer.
    pub hint: Option<String>,
    /// The path that the command has to use, if it is not the one that was asked about.
    pub inside: Option<PathBuf>,
    /// Whether the command only reaches something of the sandbox's own, and not the host's.
    pub is_private: bool,
}

impl Answer {
    pub(super) fn new(is_allowed: bool, reason: impl Into<String>) -> Self {
        Self { is_allowed, reason: reason.into(), ..Self::default() }
    }

    pub(super) fn by(self, origin: &Origin) -> Self {
        Self { origin: Some(origin.clone()), ..self }
    }

    pub(super) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// The answer of an engine that does not keep `guarantee` at all.
    pub(super) fn unenforced(plan: &Plan, guarantee: Guarantee) -> Option<Self> {
        let rating = plan.enforcement().get(guarantee)?;
        let reason = format!("with the {} engine, {guarantee} is {rating}", plan.engine());
        matches!(rating.level(), Level::None | Level::Delegated)
            .then(|| Self::new(true, reason).hint("--engine auto"))
    }
}

/// How to take back the rule from `origin`, which `flag` gives on the command line.
pub(super) fn removal(origin: &Origin, flag: &str) -> String {
    match origin {
        Origin::File(place) => format!("remove the rule at {place}"),
        _ => format!("remove {flag}"),
    }
}
