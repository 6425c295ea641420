//! Pins the schema, and generates the clients' types and the manual's table from it.

use std::collections::BTreeMap;

use sbx_testkit::{assert_file, assert_generated};
use serde_json::Value;

use super::methods::schema;

const NOTE: &str =
    "Generated from `sbx serve --schema`; `INSTA_UPDATE=always cargo test` updates it.";

/// How a language writes types. `{}` stands for an inner one.
struct Language {
    /// By JSON's name for each, or `bytes` or `path`.
    scalars: &'static [(&'static str, &'static str)],
    /// Each of these is as the client sends it, and as it receives it.
    list: [&'static str; 2],
    map: [&'static str; 2],
    literal: &'static str,
}

const PYTHON: Language = Language {
    scalars: &[
        ("string", "str"),
        ("integer", "int"),
        ("number", "float"),
        ("boolean", "bool"),
        ("null", "None"),
        ("bytes", "bytes"),
        ("path", "StrPath"),
        ("any", "object"),
    ],
    list: ["Sequence[{}]", "list[{}]"],
    map: ["Mapping[str, {}]", "dict[str, {}]"],
    literal: "Literal[{}]",
};

const TYPESCRIPT: Language = Language {
    scalars: &[
        ("string", "string"),
        ("integer", "number"),
        ("number", "number"),
        ("boolean", "boolean"),
        ("null", "null"),
        ("bytes", "Buffer"),
        ("path", "string"),
        ("any", "unknown"),
    ],
    list: ["ReadonlyArray<{}>", "Array<{}>"],
    map: ["Record<string, {}>", "Record<string, {}>"],
    literal: "{}",
};

impl Language {
    fn union(&self, schema: &Value, is_result: bool, is_path: bool) -> String {
        let mut all = self.alternatives(schema, is_result, is_path);
        let mut seen = Vec::new();
        all.retain(|it| {
            !seen.contains(it) && {
                seen.push(it.clone());
                true
            }
        });
        all.join(" | ")
    }

    fn alternatives(&self, schema: &Value, is_result: bool, is_path: bool) -> Vec<String> {
        let is_path = is_path || schema["format"] == "path";
        if let Some(name) = reference(schema) {
            return vec![name.into()];
        }
        if let Some(all) = schema["anyOf"].as_array() {
            return all.iter().flat_map(|it| self.alternatives(it, is_result, is_path)).collect();
        }
        if let Some(words) = schema["enum"].as_array() {
            let separator = if self.literal == "{}" { " | " } else { ", " };
            let words = Vec::from_iter(words.iter().map(Value::to_string)).join(separator);
            return vec![self.literal.replace("{}", &words)];
        }
        let scalar = |name| self.scalars.iter().find(|(it, _)| *it == name).unwrap().1.to_owned();
        let around = |forms: [&str; 2], inner: &Value| {
            let inner = if inner.is_object() {
                self.union(inner, is_result, is_path)
            } else {
                scalar("any")
            };
            forms[usize::from(is_result)].replace("{}", &inner)
        };
        let types =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
        let each = types.iter().map(|name| match name.as_str().unwrap() {
            "array" => around(self.list, &schema["items"]),
            "object" => around(self.map, &schema["additionalProperties"]),
            "string" if schema["contentEncoding"] == "base64" => scalar("bytes"),
            "string" if is_path => scalar("path"),
            name => scalar(name),
        });
        each.collect()
    }
}

fn reference(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix("#/$defs/")
}

fn text(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

/// The records that a client's user handles, each with whether it is a result.
fn records(root: &Value) -> BTreeMap<&str, (&Value, bool)> {
    type Found<'a> = BTreeMap<&'a str, (&'a Value, bool)>;
    fn collect<'a>(root: &'a Value, schema: &'a Value, is_result: bool, found: &mut Found<'a>) {
        let name = reference(schema);
        let schema = name.map_or(schema, |name| &root["$defs"][name]);
        found.extend(
            name.filter(|_| schema["type"] == "object").map(|it| (it, (schema, is_result))),
        );
        let inner = schema.as_object().into_iter().flat_map(|it| it.values());
        inner
            .chain(schema.as_array().into_iter().flatten())
            .for_each(|it| collect(root, it, is_result, found));
    }
    let mut found = Found::new();
    for method in root["methods"].as_object().unwrap().values() {
        collect(root, &root["$defs"][reference(&method["params"]).unwrap()], false, &mut found);
        collect(root, &method["result"], true, &mut found);
    }
    found
}

/// The name, the schema, and whether it is always there.
fn fields(record: &Value) -> impl Iterator<Item = (&str, &Value, bool)> {
    let is_required =
        |name: &str| record["required"].as_array().is_some_and(|it| it.contains(&name.into()));
    let all = record["properties"].as_object().unwrap().iter();
    all.map(move |(name, schema)| (name.as_str(), schema, is_required(name)))
}

#[test]
fn the_schema_is_pinned() {
    assert_file("fixtures/snapshots/serve-schema.json", &format!("{:#}\n", schema()));
}

#[test]
fn pythons_types_are_up_to_date() {
    let mut code = format!(
        "\"\"\"{NOTE}\"\"\"\n\n# fmt: off\nfrom __future__ import annotations\n\n\
         from collections.abc import Mapping, Sequence\nfrom dataclasses import dataclass\n\
         from os import PathLike\nfrom typing import Literal, TypeAlias, TypedDict\n\n\
         StrPath: TypeAlias = \"str | PathLike[str]\"\n"
    );
    for (name, (record, is_result)) in records(&schema()) {
        code += &match fields(record).all(|(.., is_required)| is_required) {
            _ if is_result => format!("\n\n@dataclass(frozen=True, kw_only=True)\nclass {name}:\n"),
            true => format!("\n\nclass {name}(TypedDict):\n"),
            false => format!("\n\nclass {name}(TypedDict, total=False):\n"),
        };
        code += &format!("    \"\"\"{}\"\"\"\n\n", text(record));
        for (name, field, _) in fields(record) {
            code += &format!("    {name}: {}\n", PYTHON.union(field, is_result, false));
            if !text(field).is_empty() {
                code += &format!("    \"\"\"{}\"\"\"\n", text(field));
            }
        }
    }
    assert_file("crates/sbx-serve/python/sbx_sandbox/_types.py", &code);
}

#[test]
fn typescripts_types_are_up_to_date() {
    let camel_case = |name: &str| {
        let mut words = name.split('_');
        let first = words.next().unwrap().to_owned();
        words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
    };
    let mut code = format!("// {NOTE}\n");
    for (name, (record, is_result)) in records(&schema()) {
        code += &format!("\n/** {} */\nexport interface {name} {{\n", text(record));
        for (name, field, is_required) in fields(record) {
            if !text(field).is_empty() {
                code += &format!("  /** {} */\n", text(field));
            }
            let (mark, union) =
                (if is_required { "" } else { "?" }, TYPESCRIPT.union(field, is_result, false));
            code += &format!("  {}{mark}: {union};\n", camel_case(name));
        }
        code += "}\n";
    }
    assert_file("crates/sbx-serve/typescript/src/types.ts", &code);
}

#[test]
fn the_table_of_methods_is_up_to_date() {
    let (root, mut table) =
        (schema(), String::from("| Method | Parameters | Meaning |\n|---|---|---|\n"));
    for (name, method) in
        ["methods", "client_methods"].iter().flat_map(|it| root[it].as_object().unwrap())
    {
        let params = &root["$defs"][reference(&method["params"]).unwrap()];
        let mut all = Vec::from_iter(fields(params));
        all.sort_by_key(|(name, _, is_required)| (!is_required, *name != "sandbox"));
        let all = all.iter().map(|(name, _, is_required)| {
            format!("`{name}{}`", if *is_required { "" } else { "?" })
        });
        table += &format!("| `{name}` | {} | {} |\n", Vec::from_iter(all).join(", "), text(params));
    }
    assert_generated("crates/sbx-serve/README.md", &table);
}
