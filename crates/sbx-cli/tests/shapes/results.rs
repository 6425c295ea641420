//! The result of a command, and the documents that hold results.

use std::net::TcpListener;

use sbx_testkit::{Run, has_programs};
use serde_json::json;

use crate::shape::Shape;
use crate::world::World;

#[test]
fn each_way_for_a_command_to_end() {
    let world = World::new();
    for (name, flags, script) in [
        ("result-exited", "", "echo hello"),
        ("result-signaled", "", "kill -KILL $$"),
        ("result-timed-out", " --timeout 50ms", "exec sleep 60"),
        ("result-base64", "", r"printf '\377'; printf '\377' >&2"),
    ] {
        Shape::new().pin(name, &[world.json_of(&format!("run --json{flags}"), script)]);
    }
}

#[test]
fn a_command_that_could_not_run() {
    let world = World::new();
    world.file("home/project/data", "");
    let lines =
        ["--no-such-flag true", "--read missing true", "-C / true", "no-such-program", "./data"];
    Shape::new().pin("result-error", &lines.map(|line| world.json(&format!("run --json {line}"))));
}

#[test]
fn a_report_file_and_a_shell_give_the_same_result() {
    let world = World::new();
    world.line("run --report ../../outside/report -c :").run().ok();
    let report = serde_json::from_str(&world.read("outside/report")).unwrap();
    Shape::new().pin("result-exited", &[report, world.json_of("shell --json", ":")]);
}

#[test]
fn denials() {
    let Some(world) = World::with_namespaces().filter(|_| has_programs(&["bash"])) else { return };
    let servers = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [open, closed] = servers.each_ref().map(|server| server.local_addr().unwrap().port());
    let line =
        format!("run --json --read-only --allow-host a.test:{open} --add-host a.test:127.0.0.1");
    let script = format!(
        "cat </dev/tcp/a.test/{closed}; cat {}; touch ./new",
        world.file("outside/notes", "").display()
    );
    let result = world.json_of(&line, &script);
    assert!(result["denials"].as_array().unwrap().len() >= 2, "{result}");
    // Which of the network's denials are seen depends on the kernel.
    let exact = ["connect", "resolve"].map(|kind| json!({"kind": kind, "target": "", "hint": ""}));
    let inferred = ["read", "write"]
        .map(|kind| json!({"kind": kind, "target": "", "hint": "", "inferred": true}));
    Shape::new()
        .varies(".denials[]", exact.into_iter().chain(inferred))
        .pin("result-denials", &[result]);
}

#[test]
fn held_changes() {
    let Some(world) = World::with_namespaces() else { return };
    for name in ["changed", "deleted"] {
        world.file(format!("home/project/{name}"), "old");
    }
    let script = "echo new >changed; rm deleted; touch added setuid; chmod u+s setuid; mkdir .vscode; touch .vscode/tasks.json";
    world.json_of("run --json --cow", script);
    world.file("home/project/changed", "meanwhile");
    let (result, diff) = (world.json_of("run --json --cow", ":"), world.json("diff --json"));
    assert_eq!(result["changes"], diff["changes"]);
    Shape::new().words(&[".guard"]).pin("result-changes", &[result]);
    Shape::new().words(&[".guard"]).pin("diff", &[diff]);
}

#[test]
fn steps() {
    let world = World::new();
    let (good, bad) = ("[step.good]\nrun = 'true'\n", "[step.bad]\nrun = 'false'\n");
    world.file(
        "home/project/sbx.toml",
        format!("{good}{bad}[step.late]\nrun = 'true'\nneeds = 'bad'"),
    );
    let runs = ["", " good", " missing"].map(|step| world.json(&format!("steps --json{step}")));
    Shape::new().pin("steps", &runs);
}

#[cfg(feature = "yaml")]
#[test]
fn the_list_of_steps() {
    let world = World::new();
    let pipeline = include_str!("../../../../fixtures/visor/pipeline.yaml");
    world.file("home/project/pipeline.yaml", pipeline);
    Shape::new().pin("steps-list", &[world.json("steps --config pipeline.yaml --list --json")]);
}

#[test]
fn snippets() {
    let world = World::new();
    if !has_programs(&["bash"]) {
        return;
    }
    world.file("home/project/snippet", "echo value");
    let runs = ["snippet", "missing"].map(|file| world.json(&format!("code --lang bash {file}")));
    Shape::new().pin("code", &runs);
}
