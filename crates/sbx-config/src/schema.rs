//! The JSON Schema of the TOML files, for editors.

use serde_json::{Map, Value, json};

use crate::codec::one_or_many;
use crate::declaration::Shape;
use crate::setting::{KEYS, Key};
use crate::toml_file::STEP_OPTIONS;

/// The JSON Schema (draft 7) of `sbx.toml` and `config.toml`.
pub fn json_schema() -> String {
    let text = |help: &str| json!({"type": "string", "description": help});
    let named = |help: &str, table: Value| json!({"type": "object", "description": help, "additionalProperties": table});
    let mut needs = one_or_many(json!({"type": "string"}));
    needs["description"] = "The steps that must succeed first.".into();

    let sandbox = table(|_| true, [("extends", text("The sandbox that this one starts from."))]);
    let mut step = table(
        |key| STEP_OPTIONS.contains(&key),
        [
            ("run", text("The shell command.")),
            ("sandbox", text("The sandbox to run it in.")),
            ("needs", needs.clone()),
            ("depends_on", needs),
        ],
    );
    step["required"] = json!(["run"]);
    let mut schema = table(
        |_| true,
        [
            ("version", json!({"const": 1, "description": "The version of this format."})),
            ("default", text("The sandbox to use when none is named.")),
            ("sandbox", named("Named sandboxes.", sandbox)),
            ("step", named("The steps of a pipeline.", step)),
        ],
    );
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "sbx configuration".into();
    schema["definitions"] = KEYS.iter().map(|key| (key.name, option(key))).collect();
    format!("{schema:#}\n")
}

fn table<const N: usize>(has: impl Fn(&str) -> bool, others: [(&str, Value); N]) -> Value {
    let options = KEYS.iter().filter(|key| has(key.name));
    let options =
        options.map(|key| (key.name, json!({"$ref": format!("#/definitions/{}", key.name)})));
    let all: Map<_, _> = options.chain(others).map(|(key, value)| (key.into(), value)).collect();
    json!({"type": "object", "properties": all, "additionalProperties": false})
}

fn option(key: &Key) -> Value {
    let item = (key.schema)();
    let mut schema = match key.shape {
        Shape::One => item,
        Shape::Named => json!({
            "type": ["object", "array", "string"],
            "items": item,
            "additionalProperties": {"type": ["string", "number", "boolean"]},
        }),
        Shape::Words | Shape::Paths | Shape::Lines => one_or_many(item),
    };
    schema["description"] = key.help.into();
    schema
}
