//! Listings, for people and for programs.

use sbx_exec::Error;
use serde_json::{Value, json};

use crate::output;

/// Prints `entries` as JSON under `key`, or else their `columns` as a table.
pub(super) fn print(
    key: &str,
    entries: &[Value],
    columns: &[&str],
    as_json: bool,
) -> Result<(), Error> {
    if as_json {
        return output::document(json!({key: entries}));
    }
    if entries.is_empty() {
        output::say(&format!("there are no {key}"));
        return Ok(());
    }
    let titles = columns.iter().map(|name| name.trim_end_matches("_bytes").to_uppercase());
    let mut rows: Vec<Vec<String>> = vec![titles.collect()];
    rows.extend(entries.iter().map(|entry| columns.iter().map(|name| cell(name, entry)).collect()));
    for error in entries.iter().filter_map(|entry| entry.get("error")) {
        output::say(&format!("{}; {}", cell("message", error), cell("hint", error)));
    }
    output::print(output::columns(&rows).concat())
}

/// The entry for something that cannot be opened.
pub(super) fn damaged(name: &str, error: &Error) -> Value {
    json!({"name": name, "error": output::error_json(error)})
}

pub(super) fn cell(column: &str, entry: &Value) -> String {
    match &entry[column] {
        Value::Null => "-".into(),
        Value::String(text) => sbx_escape::printable(text),
        size if column.ends_with("_bytes") => output::human_bytes(size.as_u64().unwrap_or(0)),
        other => other.to_string(),
    }
}
