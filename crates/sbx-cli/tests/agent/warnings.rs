//! A warning reaches someone, though no command waits for it.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use sbx_testkit::wait_until;
use serde_json::json;

use crate::rig::{NAME, Rig, everywhere};

/// Leaves a process behind that makes `.envrc` once `go` exists.
const LATER: &str = "(until test -e go; do sleep .02; done; touch .envrc made) >/dev/null 2>&1 &";

fn go(rig: &Rig) {
    rig.file("home/project/go", "");
    wait_until("it is made and put back", || rig.has("made") && !rig.has(".envrc"));
}

#[test]
fn ps_logs_and_stop_tell_of_detached_and_background_commands() {
    everywhere(|rig| {
        rig.start(&[]);
        rig.exec(LATER).ok();
        assert_eq!(rig.call(&["ps"]).stderr, "");
        rig.call(&["exec", "--detach", NAME, "touch", ".mcp.json"]).ok();
        wait_until("it has ended", || rig.instances()[0]["detached"][0]["exit_code"] == 0);
        go(rig);
        wait_until("it is told", || rig.instances()[0]["warnings"].to_string().contains(".envrc"));
        for line in [&["ps"][..], &["logs", NAME], &["stop", NAME]] {
            rig.call(line).exits(0).says(".envrc").says(".mcp.json");
        }
        assert!(!rig.call(&["ps"]).stderr.contains(".envrc"));
    });
}

#[test]
fn an_instance_that_ends_alone_leaves_its_warnings_for_the_next_call() {
    for line in [&["ps"][..], &["logs", NAME], &["stop", NAME], &["start", NAME]] {
        let rig = Rig::new();
        // On a slow machine the instance may end before the command reaches it.
        let has_run = |timeout| {
            rig.start(&["--idle-timeout", timeout]);
            let ran = rig.call(&["exec", "--detach", NAME, "touch", ".envrc"]);
            wait_until("it has ended", || !rig.entry().exists());
            ran.code == 0
        };
        assert!(["1s", "5s", "25s"].into_iter().any(has_run));
        rig.call(line).says(".envrc");
    }
}

#[test]
fn an_mcp_client_hears_with_its_next_answer_or_at_the_end() {
    for next_call in [Some("capabilities"), Some("read_file"), None] {
        let rig = Rig::new();
        let mut mcp = rig.sbx(&["mcp"]);
        let mut server = mcp
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = server.stdin.take().unwrap();
        let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut ask = |method, params| {
            let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
            writeln!(input, "{message}").unwrap();
            answers.next().unwrap().unwrap()
        };
        let client = json!({"name": "t", "version": "1"});
        ask(
            "initialize",
            json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": client}),
        );
        ask("tools/call", json!({"name": "run_command", "arguments": {"command": LATER}}));
        go(&rig);
        if let Some(name) = next_call {
            let call = json!({"name": name, "arguments": {}});
            // The warning arises a moment after the file is put back.
            wait_until("it is told", || ask("tools/call", call.clone()).contains(".envrc"));
            assert!(!ask("tools/call", call).contains(".envrc"));
        }
        drop(input);
        assert!(
            String::from_utf8_lossy(&server.wait_with_output().unwrap().stderr).contains(".envrc")
        );
    }
}
