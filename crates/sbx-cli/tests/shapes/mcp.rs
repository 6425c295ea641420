//! The tools of `sbx mcp`, and what each answers.
#![cfg(feature = "mcp")]

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use sbx_testkit::{Background, has_programs};
use serde_json::{Map, Value, json};

use crate::host::{capabilities_shape, with_tools};
use crate::shape::pin_schema;
use crate::world::World;

#[test]
fn tools_and_answers() {
    let Some(world) = World::with_namespaces().filter(|_| has_programs(&["bash"])) else { return };
    let world = with_tools(world);
    let mut server = Background::start(world.line("mcp --cow").stdin(Stdio::piped()));
    let mut input = server.child().stdin.take().unwrap();
    let mut lines = BufReader::new(server.child().stdout.take().unwrap()).lines();
    let mut id = 0;
    let mut ask = |method: &str, params: Value| {
        id += 1;
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(input, "{request}").unwrap();
        let mut reply: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        if method == "initialize" {
            let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
            writeln!(input, "{ready}").unwrap();
        }
        reply["result"].take()
    };
    let client = json!({"name": "test", "version": "1"});
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );

    let listed = ask("tools/list", json!({}));
    let tools = listed["tools"].as_array().unwrap().iter();
    let by_name: Map<_, _> =
        tools.map(|it| (it["name"].as_str().unwrap().into(), it.clone())).collect();
    pin_schema("mcp-tools", &by_name.into());

    let mut call = |name: &str, arguments: Value| {
        ask("tools/call", json!({"name": name, "arguments": arguments}))["structuredContent"].take()
    };
    let answers = json!({
        "write_file": call("write_file", json!({"path": "notes", "content": "text"})),
        "run_command": call("run_command", json!({"command": r"printf '\377' >bytes"})),
        "run_code": call("run_code", json!({"language": "bash", "code": "touch made; echo value"})),
        "read_file": call("read_file", json!({"path": "bytes"})),
        "edit_file": call("edit_file", json!({"path": "notes", "old_text": "text", "new_text": "new"})),
        "list_files": call("list_files", json!({})),
        "search_files": call("search_files", json!({"pattern": "new"})),
        "start_job": call("start_job", json!({"command": "true"})),
        "read_job": call("read_job", json!({"id": 1, "wait_seconds": 60})),
        "kill_job": call("kill_job", json!({"id": 1})),
        "capabilities": call("capabilities", json!({})),
        "diff": call("diff", json!({})),
        "bad_arguments": call("run_command", json!({})),
    });
    capabilities_shape("$.capabilities.system").pin("mcp-answers", &[answers]);
}
