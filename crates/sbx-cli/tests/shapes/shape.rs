//! Documents reduced to their keys, types and fixed words, one place a line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};

/// What some documents have in common.
///
/// A place is named by the end of its path, as in `[].name`, or by all of it, as in `$.steps`.
pub(crate) struct Shape {
    words: Vec<&'static str>,
    maps: Vec<&'static str>,
    varying: Vec<(&'static str, Vec<Value>)>,
}

#[derive(Default, Debug)]
struct Facts {
    types: BTreeSet<(String, String)>,
    /// The keys of each object.
    keys: BTreeSet<(String, BTreeSet<String>)>,
}

impl Shape {
    /// Knows the parts that many documents share.
    pub(crate) fn new() -> Self {
        let gaps = ["partial", "delegated", "none"].map(|level| json!({"level": level, "gap": ""}));
        Self { words: Vec::new(), maps: Vec::new(), varying: Vec::new() }
            .words(&[".status", ".kind", ".level"])
            .maps(&[".enforcement"])
            .varies(".enforcement.*", gaps.into_iter().chain([json!({"level": "enforced"})]))
            .varies(".warnings", [json!([""])])
            .varies(".usage", [json!(null), json!({"cpu_ms": 0.5, "peak_memory_bytes": 1})])
    }

    /// The text at these places is one of a few words, which are pinned too.
    pub(crate) fn words(mut self, places: &[&'static str]) -> Self {
        self.words.extend(places);
        self
    }

    /// The keys of the objects at these places are data, and are shown as `*`.
    pub(crate) fn maps(mut self, places: &[&'static str]) -> Self {
        self.maps.extend(places);
        self
    }

    /// The host decides which of the `forms` is at `place`. All are pinned, and no other may appear.
    pub(crate) fn varies(
        mut self,
        place: &'static str,
        forms: impl IntoIterator<Item = Value>,
    ) -> Self {
        self.varying.push((place, forms.into_iter().collect()));
        self
    }

    /// Asserts that the `documents` together have the shape in the snapshot `name`.
    #[track_caller]
    pub(crate) fn pin(&self, name: &str, documents: &[Value]) {
        pin_text(name, &self.of(documents));
    }

    pub(crate) fn of(&self, documents: &[Value]) -> String {
        let mut facts = Facts::default();
        documents.iter().for_each(|document| self.visit("", document, &mut facts));
        let mut places = BTreeMap::<&str, Vec<&str>>::new();
        for (path, kind) in facts.types.iter().filter(|(path, _)| !path.is_empty()) {
            places.entry(path).or_default().push(kind);
        }
        let lines = places.into_iter().map(|(path, kinds)| {
            let mut siblings = facts.keys.iter().filter_map(|(parent, keys)| {
                let key = path.strip_prefix(parent)?.strip_prefix('.')?;
                Some(keys.contains(key)).filter(|_| !key.contains(['.', '[']))
            });
            let optional = if siblings.all(|has_it| has_it) { "" } else { " (may be absent)" };
            format!("{path}: {}{optional}\n", kinds.join(" | "))
        });
        lines.collect()
    }

    fn visit(&self, path: &str, value: &Value, facts: &mut Facts) {
        let Some((_, forms)) = self.varying.iter().find(|(place, _)| is_at(path, place)) else {
            return self.record(path, value, facts);
        };
        let (mut allowed, mut found) = (Facts::default(), Facts::default());
        forms.iter().for_each(|form| self.record(path, form, &mut allowed));
        self.record(path, value, &mut found);
        assert!(
            found.types.is_subset(&allowed.types) && found.keys.is_subset(&allowed.keys),
            "{path} is {value}, which has none of the forms {forms:?}"
        );
        facts.types.extend(allowed.types);
        facts.keys.extend(allowed.keys);
    }

    fn record(&self, path: &str, value: &Value, facts: &mut Facts) {
        let is_among = |places: &[&str]| places.iter().any(|place| is_at(path, place));
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) if path.ends_with(".version") => &value.to_string(),
            Value::Number(number) if number.is_f64() => "number",
            Value::Number(_) => "integer",
            Value::String(_) if is_among(&self.words) => &value.to_string(),
            Value::String(_) => "string",
            Value::Array(items) => {
                items.iter().for_each(|item| self.visit(&format!("{path}[]"), item, facts));
                "array"
            }
            Value::Object(entries) if is_among(&self.maps) => {
                entries.values().for_each(|item| self.visit(&format!("{path}.*"), item, facts));
                "object"
            }
            Value::Object(entries) => {
                facts.keys.insert((path.into(), entries.keys().cloned().collect()));
                entries
                    .iter()
                    .for_each(|(key, item)| self.visit(&format!("{path}.{key}"), item, facts));
                "object"
            }
        };
        facts.types.insert((path.into(), kind.into()));
    }
}

fn is_at(path: &str, place: &str) -> bool {
    place.strip_prefix('$').map_or_else(|| path.ends_with(place), |whole| path == whole)
}

/// Pins a JSON Schema whole, apart from its prose.
#[track_caller]
pub(crate) fn pin_schema(name: &str, schema: &Value) {
    fn leaves(path: &str, value: &Value) -> Vec<String> {
        match value {
            Value::Object(entries) if !entries.is_empty() => {
                let kept =
                    entries.iter().filter(|(key, item)| *key != "description" || !item.is_string());
                kept.flat_map(|(key, item)| leaves(&format!("{path}.{key}"), item)).collect()
            }
            Value::Array(items) if !items.is_empty() => {
                items.iter().flat_map(|item| leaves(&format!("{path}[]"), item)).collect()
            }
            _ => vec![format!("{path}: {value}\n")],
        }
    }
    pin_text(name, &BTreeSet::from_iter(leaves("", schema)).into_iter().collect::<String>());
}

#[track_caller]
pub(crate) fn pin_text(name: &str, text: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/shapes");
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

#[test]
fn keys_types_and_words_count_and_other_values_do_not() {
    let documents = [
        json!({"version": 1, "rows": [{"kind": "a", "name": "x", "size": 3}]}),
        json!({"version": 1, "rows": [{"kind": "b", "name": null}]}),
    ];
    let lines = [
        ".rows: array",
        ".rows[]: object",
        r#".rows[].kind: "a" | "b""#,
        ".rows[].name: null | string",
        ".rows[].size: integer (may be absent)",
        ".version: 1",
    ];
    assert_eq!(Shape::new().of(&documents).lines().collect::<Vec<_>>(), lines);
}

#[test]
#[should_panic = "none of the forms"]
fn a_part_that_varies_cannot_lose_a_key() {
    Shape::new().of(&[json!({"usage": {"cpu_ms": 1.5}})]);
}
