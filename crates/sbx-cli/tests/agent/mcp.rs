//! `sbx mcp`, driven by the official Python client.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use sbx_testkit::{Background, Run, has_programs, marker, processes_with, skip, wait_until};
use serde_json::json;

use crate::rig::Rig;

fn drive(mode: &str) {
    let Some(python) = std::env::var_os("SBX_TEST_MCP_PYTHON") else {
        return skip("SBX_TEST_MCP_PYTHON, a Python with the mcp package");
    };
    if !has_programs(&["python3"]) {
        return;
    }
    let rig = Rig::new();
    rig.init_git();
    rig.file("outside/secret", "dummy");
    let mut client = rig.command(python);
    client
        .args(["-c", include_str!("mcp_client.py"), mode])
        .arg(rig.sbx_path())
        .arg(rig.path("outside/secret"));
    client.run().ok();
    assert_eq!(rig.read("home/project/new/-f"), "one\r\ntwo\né");
    assert_eq!(rig.read("home/project/README"), "hello\n");
    rig.sbx(&["apply"]).env_remove("SBX_HOME").run().ok();
    assert_eq!(rig.read("home/project/README"), "hello\nheld\n");
}

#[test]
fn a_client_that_shakes_hands() {
    drive("legacy");
}

#[test]
fn a_client_that_discovers() {
    drive("auto");
}

#[test]
fn the_end_of_input_ends_everything() {
    let (rig, marker) = (Rig::new(), marker());
    assert_eq!(rig.call(&["mcp"]).ok(), "");
    let mut server = Background::start(rig.sbx(&["mcp"]).stdin(Stdio::piped()));
    let mut input = server.child().stdin.take().unwrap();
    let hello = json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let call = json!({"name": "run_command", "arguments": {"command": format!("sleep {marker}")}});
    for message in [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}),
    ] {
        writeln!(input, "{message}").unwrap();
    }
    wait_until("it sleeps", || !processes_with(&marker).is_empty());
    drop(input);
    assert!(server.finish().ok().contains("2024-11-05"));
    assert!(processes_with(&marker).is_empty());
}

#[test]
fn a_request_that_cannot_be_read_is_answered_with_the_cause() {
    let rig = Rig::new();
    let mut server =
        rig.sbx(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |line: String| {
        writeln!(input, "{line}").unwrap();
        serde_json::from_str::<serde_json::Value>(&answers.next().unwrap().unwrap()).unwrap()
    };
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    ask(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}).to_string());
    let write = |content: &str| {
        let params =
            format!(r#"{{"name":"write_file","arguments":{{"path":"x","content":"{content}"}}}}"#);
        format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":"last"}}"#)
    };
    for (content, cause) in [(r"\ud83d", "Unicode"), (&"a".repeat(17 << 20), "16 MiB")] {
        let answer = ask(write(content));
        assert_eq!(answer["id"], "last");
        assert!(answer["error"]["message"].as_str().unwrap().contains(cause), "{answer}");
    }
    assert_eq!(ask(write("fine"))["result"]["isError"], false);
    drop(input);
    assert!(server.wait().unwrap().success());
}
