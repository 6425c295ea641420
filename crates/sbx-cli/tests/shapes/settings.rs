//! The commands that describe a policy.

use std::os::unix::net::UnixListener;

use sbx_testkit::Run;
use serde_json::json;

use crate::shape::{Shape, pin_schema};
use crate::world::World;

#[test]
fn explain() {
    let world = World::new();
    world.file("home/project/.env", "");
    world.file("home/project/.git/config", "");
    let _server = UnixListener::bind(world.path("outside/socket")).unwrap();
    world.file("outside/root/bin/sh", "");
    world.line("image build tiny --from ../../outside/root").run().ok();
    let plans = [
        "--json --hide .env --device /dev/zero --socket ../../outside/socket",
        "--format json --image tiny",
        "--json --allow-host a.test --deny-host b.test --add-host a.test:127.0.0.1 --host-port 81 -p 82:83",
        "--json --ask --secret K=env:K --secret-host K=a.test",
        "--json --net host",
        "--json --strict --allow-nested",
    ]
    .map(|flags| world.json(&format!("explain --engine native {flags}")));
    let network = json!({
        "mode": "allow_list",
        "allowed_hosts": ["a.test"],
        "allowed_requests": [],
        "secret_hosts": [],
        "ask": false,
        "denied_hosts": ["b.test"],
        "added_hosts": [{"name": "a.test", "address": "127.0.0.1"}],
        "host_ports": [81],
        "published_ports": [{"host_port": 82, "port": 83}],
    });
    assert_eq!(plans[2]["network"], network);
    let requests = ["explain", "--json", "--engine", "native", "--allow-request", "GET a.test/"];
    let plans = [&plans[..], &[world.sbx(&requests).run().json()]].concat();
    let with_source =
        "copy device hide hold layer link overlay pin protect read socket write".split(' ');
    let mounts = (with_source.map(|kind| (kind, json!(""))))
        .chain(["file", "private"].map(|kind| (kind, json!(null))))
        .map(|(kind, source)| json!({"kind": kind, "path": "", "source": source, "origin": ""}));
    Shape::new().words(&[".mode"]).varies(".mounts[]", mounts).pin("explain", &plans);
}

#[test]
fn why() {
    let world = World::new();
    world.file("home/project/notes", "");
    world.file("outside/notes", "");
    let questions = [
        "read notes",
        "read ../../outside/notes --bind ../../outside:/data",
        "write ../../outside/notes",
        "connect a.test",
        "env HOME",
        "env OTHER",
    ];
    let answers = questions.map(|it| world.json(&format!("why --json --engine native {it}")));
    Shape::new().words(&[".action"]).pin("why", &answers);
}

#[test]
fn config() {
    let world = World::new();
    world.file("home/project/sbx.toml", "timeout = 5\n[sandbox.dev]\npids = 9\nread_only = true");
    let lines = ["show", "show -s dev", "get timeout", "get memory"];
    Shape::new().pin("config", &lines.map(|line| world.json(&format!("config {line} --json"))));
    pin_schema("config-schema", &world.json("config schema"));
}

#[test]
fn agents() {
    let world = World::new();
    world.file("home/.config/sbx/agents/mine.toml", "command = 'sh'");
    Shape::new().pin("agents", &[world.json("agent --list --json")]);
}

#[test]
fn trust() {
    let world = World::new();
    world.file("home/project/sbx.toml", "net = 'host'");
    Shape::new().pin("trust", &["trust --json", "trust --json --revoke"].map(|it| world.json(it)));
}

#[test]
fn allow_and_cache() {
    let world = World::new();
    let script =
        "mkdir ~/.npm; echo > ~/.npm/x; getent ahosts a.invalid || getent ahosts b.invalid";
    world.sbx(&["run", "-c", script]).run().fails();
    let lines = ["allow --json", "allow --json --yes", "allow --json --revoke"];
    Shape::new().words(&[".scope"]).pin("allow", &lines.map(|line| world.json(line)));
    Shape::new()
        .pin("cache", &["cache list --json", "cache clear --json"].map(|it| world.json(it)));
}
