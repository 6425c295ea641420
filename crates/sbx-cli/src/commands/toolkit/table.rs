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
        return output::print(format!("{}\n", json!({"version": 1, key: entries})));
    }
    if entries.is_empty() {
        output::say(&format!("there are no {key}"));
        return Ok(());
    }
    let mut rows: Vec<Vec<String>> = vec![columns.iter().map(|name| name.to_uppercase()).collect()];
    rows.extend(entries.iter().map(|entry| columns.iter().map(|name| cell(name, entry)).collect()));
    let damaged = entries.iter().filter_map(|entry| entry["error"].as_str());
    damaged.for_each(output::say);
    output::print(output::columns(&rows).concat())
}

pub(super) fn cell(column: &str, entry: &Value) -> String {
    match &entry[column] {
        Value::Null => "-".into(),
        Value::String(text) => text.replace(char::is_control, "?"),
        size if column == "size" => indicatif::HumanBytes(size.as_u64().unwrap_or(0)).to_string(),
        other => other.to_string(),
    }
}
