//! The steps and their results, for people.

use sbx_steps::{Pipeline, Summary};

use crate::output::columns;

pub(super) fn listing(pipeline: &Pipeline<'_>) -> String {
    let rows = pipeline.steps().iter().map(|planned| {
        let needs = planned.step().needs().collect::<Vec<_>>().join(", ");
        let skipped = planned.skip_reason().map(|reason| format!("skipped: {reason}"));
        let refused = planned.refusal().map(|reason| format!("fails: {reason}"));
        [
            planned.step().name().into(),
            planned.sandbox().into(),
            if needs.is_empty() { needs } else { format!("needs {needs}") },
            skipped.or(refused).unwrap_or_default(),
        ]
    });
    columns(&Vec::from_iter(rows)).concat()
}

pub(super) fn results(summary: &Summary<'_>) -> String {
    let counts = ["passed", "failed", "skipped"].into_iter().filter_map(|status| {
        let count = summary.steps().iter().filter(|(_, result)| result.status() == status).count();
        (count > 0).then(|| format!("{count} {status}"))
    });
    let rows = summary.steps().iter().map(|(planned, result)| {
        [
            format!("  {}", planned.step().name()),
            result.status().into(),
            planned.sandbox().into(),
            result.duration().map(|time| format!("{:.2}s", time.as_secs_f64())).unwrap_or_default(),
            result.reason().unwrap_or_default(),
        ]
    });
    let counts = counts.collect::<Vec<_>>().join(", ");
    format!("{counts}\n{}", columns(&Vec::from_iter(rows)).concat().trim_end())
}
