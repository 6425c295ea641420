//! Options as a JSON object, with the keys and values of a file.

use serde_json::{Map, Value};

use crate::node::{Context, Data, Field, Node};
use crate::{Result, Setting, toml_file};

/// The flags that `options` stand for. `null` sets nothing. The `others` are keys that the caller
/// has taken out, for the advice on a misspelt one.
pub fn settings_from_json(
    options: &Map<String, Value>,
    others: &[&'static str],
) -> Result<Vec<Setting>> {
    let context = Context { is_variable: true, ..Context::as_written("the options") };
    let mut entries = Vec::new();
    for field in fields(options) {
        toml_file::option(&field, &context, others, &mut entries)?;
    }
    Ok(entries.into_iter().map(|entry| entry.setting).collect())
}

fn fields(object: &Map<String, Value>) -> impl Iterator<Item = Field<'_>> {
    let given = object.iter().filter(|(_, value)| !value.is_null());
    given.map(|(key, value)| Field { key: key.into(), line: 0, value: node(value) })
}

fn node(value: &Value) -> Node<'_> {
    let data = match value {
        Value::Null => Data::Null,
        Value::String(text) => Data::Text(text.into()),
        Value::Bool(_) | Value::Number(_) => Data::Text(value.to_string().into()),
        Value::Array(items) => Data::List(items.iter().map(node).collect()),
        Value::Object(object) => Data::Table(fields(object).collect()),
    };
    Node { line: 0, data }
}
