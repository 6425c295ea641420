//! Instances and `sbx mcp` on the landlock engine, where each command has a domain of its own.

use sbx_testkit::{Background, Who, has_programs, marker, processes_with, wait_until};

use crate::rig::{NAME, Rig};

fn rigs() -> impl Iterator<Item = Rig> {
    Who::all().iter().map(|&who| Rig::on(who, "landlock", None))
}

#[test]
fn a_later_command_reaches_the_files_and_servers_of_an_earlier_one() {
    const SERVE: &str = r#"echo kept > ~/note; python3 -Sc '
import os, socket
by_port, by_path = socket.create_server(("127.0.0.1", 0)), socket.socket(socket.AF_UNIX)
by_path.bind(os.environ["TMPDIR"] + "/s"); by_path.listen()
os.symlink(str(by_port.getsockname()[1]), "port")
for server in [by_port, by_path]: server.accept()[0].send(b"served ")' >&- 2>&- &"#;
    const FETCH: &str = r#"cat ~/note - < /dev/tcp/127.0.0.1/$(readlink port); rm port; python3 -Sc '
import os, socket
client = socket.socket(socket.AF_UNIX); client.connect(os.environ["TMPDIR"] + "/s"); print(client.recv(6).decode())'"#;
    for rig in rigs().filter(|_| has_programs(&["python3"])) {
        for network in ["off", "host"] {
            rig.start(&["--net", network]);
            rig.exec(SERVE).ok();
            wait_until("the servers listen", || rig.project().join("port").is_symlink());
            assert_eq!(rig.exec(FETCH).ok(), "kept\nserved served");
            rig.call(&["stop", NAME]).ok();
            assert_eq!(rig.host("ls -A $TMPDIR").ok(), "");
        }
    }
}

#[test]
fn commands_signal_each_other_and_nothing_else() {
    for rig in rigs() {
        rig.start(&[]);
        let (single, group) = (marker(), marker());
        let start = |marker| rig.exec(&format!("sleep {marker} >&- 2>&- & echo $! -$$")).ok();
        for (marker, place) in [(&single, 0), (&group, 1)] {
            let ids = start(marker);
            rig.exec(&format!("kill -- {}", ids.split(' ').nth(place).unwrap())).ok();
            wait_until("it has gone", || processes_with(marker).is_empty());
        }
        let report = rig.call(&["exec", "--json", NAME, "true"]).json();
        if report["enforcement"]["cleanup"]["level"] != "enforced" {
            return sbx_testkit::skip_privileged("Landlock ABI 6");
        }
        let mut on_host = Background::start(rig.command("sleep").arg(marker()));
        let init = "$(cut -d' ' -f4 /proc/$PPID/stat)";
        for target in [&on_host.child().id().to_string(), "$PPID", "-$PPID", init] {
            rig.exec(&format!("kill -0 -- {target}")).fails().says("not permitted");
        }
    }
}

#[test]
fn a_protected_path_is_put_back_after_each_command() {
    for rig in rigs() {
        rig.init_git();
        rig.start(&[]);
        rig.exec("echo theirs > .git/hooks/pre-commit").exits(0).says("pre-commit");
        assert!(!rig.has(".git/hooks/pre-commit"));
    }
}

#[test]
#[cfg(feature = "mcp")]
fn an_mcp_client_runs_commands_and_moves_files() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    use serde_json::{Value, json};

    let rig = Rig::on(Who::User, "landlock", None);
    let secret = rig.file("outside/secret", "dummy");
    let mut command = rig.sbx(&["mcp"]);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(input, "{request}").unwrap();
        serde_json::from_str::<Value>(&answers.next().unwrap().unwrap()).unwrap()["result"].take()
    };
    let client = json!({"name": "t", "version": "1"});
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    let mut call =
        |name, arguments| ask("tools/call", json!({"name": name, "arguments": arguments}));
    call("write_file", json!({"path": "new/a", "content": "written"}));
    call("run_command", json!({"command": "mv new/a $TMPDIR"}));
    call("run_command", json!({"command": "cp $TMPDIR/a b"}));
    assert_eq!(call("read_file", json!({"path": "b"}))["structuredContent"]["content"], "written");
    assert_eq!(call("read_file", json!({"path": secret}))["isError"], true);
    let code = call("run_code", json!({"language": "bash", "code": "echo ran"}));
    assert_eq!(code["structuredContent"]["stdout"], "ran\n", "{code}");
    drop(input);
    assert!(server.wait().unwrap().success());
    assert_eq!(rig.host("ls -A $TMPDIR").ok(), "");
}
