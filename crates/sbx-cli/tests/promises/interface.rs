//! Both programs do the same work, and this one gives all that the released one gives.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::release::{Release, project, with};

/// Each prints JSON or nothing.
const DAY: &[&str] = &[
    "run --json -c 'echo out; echo err >&2; exit 3'",
    "run --json -c 'kill -TERM $$'",
    "run --json --timeout 50ms -- sleep 60",
    "run --json -- no-such-program",
    "run --json -- ./README",
    "run --json --read absent -- true",
    "run --json --no-such-flag",
    r"run --json -- printf '\377'",
    "run --json --read-only -- touch file",
    "run --json --allow-host allowed.test -- curl -s http://denied.test",
    "run --report ~/report -- true; cat ~/report",
    "run --json --cow -c 'echo new >file; touch .mcp.json'",
    "diff --json",
    "apply",
    "apply --allow-protected",
    "discard",
    "explain --json --allow-host allowed.test --publish 4000 --memory 1g",
    "why --json read ~/root",
    "why --json connect allowed.test --allow-host allowed.test",
    "why --json env HOME",
    "doctor --json",
    "config set timeout 99s",
    "config get timeout --json",
    "config get memory",
    "config show --json",
    "config set --project step.first.run 'exit 4'",
    "trust --json",
    "steps --list --json",
    "steps --json",
    "secret set api <README",
    "secret list --json",
    "image build small --tier 0 --from ~/root",
    "image list --json",
    "workspace create agent --image small --timeout 9s",
    "workspace list --json",
    "workspace show agent --json",
    "capabilities --json",
    "code --lang bash - <<<'result=1'",
    "start dev --idle-timeout 2m",
    "exec dev --json -- true",
    "exec dev --detach -- sleep 60",
    "ps --json",
    "logs dev --json",
    "stop dev",
    "exec dev --json -- true",
];

/// The places in `value`, each with its type, or with its text if that is one of a few words.
fn facts(path: &str, value: &Value) -> BTreeSet<String> {
    match value {
        Value::Object(entries) => {
            let places = entries.iter().map(|(key, item)| (format!("{path}.{key}"), item));
            places
                .flat_map(|(place, item)| facts(&place, item).into_iter().chain([place]))
                .collect()
        }
        Value::Array(items) => {
            items.iter().flat_map(|it| facts(&format!("{path}[]"), it)).collect()
        }
        _ if [".version", ".status", ".exit_code", ".error.kind"].contains(&path) => {
            [format!("{path} = {value}")].into()
        }
        Value::Null => BTreeSet::new(),
        Value::Bool(_) => [format!("{path}: boolean")].into(),
        Value::Number(_) => [format!("{path}: number")].into(),
        Value::String(_) => [format!("{path}: string")].into(),
    }
}

/// Fails if `observe` finds something with the released program that it does not with this one.
#[track_caller]
fn assert_kept(
    at_least: usize,
    observe: impl Fn(&dyn Fn(&str) -> (i32, String)) -> BTreeSet<String>,
) {
    let Some(release) = Release::get() else { return };
    let of = |program: Option<&Path>| {
        let scene = project();
        observe(&|line| {
            let ran = with(&scene, program.unwrap_or(scene.sbx_path()), &format!("sbx {line}"));
            (ran.code, ran.stdout)
        })
    };
    let (promised, given) = (of(Some(&release.program())), of(None));
    assert!(promised.len() >= at_least, "{promised:#?}");
    let missing: Vec<_> = promised.difference(&given).collect();
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn exit_statuses_and_json_keys() {
    assert_kept(500, |sbx| {
        let mut found = BTreeSet::new();
        for line in DAY {
            let (status, printed) = sbx(line);
            let document: Value = serde_json::from_str(&printed).unwrap_or_default();
            assert!(document.is_object() || !line.contains("--json"), "{line}: {printed}");
            let all = facts("", &document).into_iter().chain([format!("exits with {status}")]);
            found.extend(all.map(|fact| format!("{line}: {fact}")));
        }
        found
    });
}

#[test]
fn commands_and_flags() {
    assert_kept(400, |sbx| {
        let (mut found, mut pending) = (BTreeSet::new(), vec![String::new()]);
        while let Some(command) = pending.pop() {
            let (status, help) = sbx(&format!("{command} --help"));
            assert_eq!(status, 0, "{command}");
            for (column, _) in help.lines().filter_map(|it| it.strip_prefix("  ")).map(|it| {
                let it = if it.starts_with("    --") { it.trim_start() } else { it };
                it.split_once("  ").unwrap_or((it, ""))
            }) {
                if column.starts_with('-') {
                    let takes = if column.contains('<') { "a value" } else { "nothing" };
                    let names = column.split([' ', ',']).filter(|it| it.starts_with('-'));
                    found.extend(names.map(|name| format!("{command} {name} takes {takes}")));
                } else if column.starts_with(char::is_lowercase) && column != "help" {
                    pending.push(format!("{command} {column}"));
                }
            }
        }
        found
    });
}

#[test]
fn configuration_keys() {
    assert_kept(40, |sbx| {
        let schema: Value = serde_json::from_str(&sbx("config schema").1).unwrap();
        schema["properties"].as_object().unwrap().keys().cloned().collect()
    });
}

#[test]
fn mcp_tools_and_their_arguments() {
    const SESSION: &str = r#"mcp --cow <<'END'
{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/list"}
END"#;
    assert_kept(15, |sbx| {
        let answer: Value = serde_json::from_str(sbx(SESSION).1.lines().last().unwrap()).unwrap();
        let mut found = BTreeSet::new();
        for tool in answer["result"]["tools"].as_array().unwrap() {
            let (name, schema) = (&tool["name"], &tool["inputSchema"]);
            found.insert(format!("{name} requires {}", schema["required"]));
            let arguments = schema["properties"].as_object().into_iter().flatten();
            found.extend(arguments.map(|(key, it)| format!("{name} takes {key}: {}", it["type"])));
        }
        found
    });
}
