//! The reports on a host, and on what a sandbox has.

use std::net::TcpListener;

use sbx_cgroup::Mechanism;
use sbx_detect::host::ContainerKind;
use sbx_testkit::Run;
use serde_json::{Value, json};

use crate::shape::{Shape, pin_text};
use crate::world::World;

const CONTAINERS: [ContainerKind; 6] = [
    ContainerKind::Codespaces,
    ContainerKind::Containerd,
    ContainerKind::Docker,
    ContainerKind::Gitpod,
    ContainerKind::Kubernetes,
    ContainerKind::Podman,
];

fn or_null(form: Value) -> [Value; 2] {
    [form, Value::Null]
}

#[test]
fn doctor() {
    let world = World::new();
    world.stand_in("docker", "echo 1.0");
    for program in ["podman", "bwrap"] {
        world.stand_in(program, "echo broken >&2; exit 1");
    }
    let containers = CONTAINERS.map(|kind| json!({"kind": kind.as_str(), "signal": ""}));
    let mechanisms = [Mechanism::V1, Mechanism::V2, Mechanism::SystemdScope];
    let controllers = (mechanisms.map(|it| json!({"mechanism": it.as_str(), "gap": null})))
        .into_iter()
        .chain([json!({"mechanism": null, "gap": ""})]);
    let mut shape = Shape::new()
        .words(&[".name", ".mechanism"])
        .varies(".container", containers.into_iter().chain([Value::Null]))
        .varies(".error.kind", ["engine_unavailable", "setup"].map(Value::from))
        .varies(".masked_proc_paths", [json!([""])])
        .varies(".wsl", or_null(json!(2)))
        .varies(".landlock_abi", or_null(json!(1)));
    for place in [".auto", ".release", ".apparmor_profile", ".details"] {
        shape = shape.varies(place, or_null(json!("")));
    }
    for place in [".cpus", ".memory", ".pids"] {
        shape = shape.varies(place, controllers.clone());
    }
    let kinds = [".cgroup", ".ipc", ".mnt", ".net", ".pid", ".user", ".uts"];
    for place in kinds {
        shape = shape.varies(place, ["present", "disabled", "missing"].map(Value::from));
    }
    shape.words(&kinds).pin("doctor", &[world.json("doctor --json")]);
}

/// Gives jq the version 1.8, and leaves out the tools that are slow to start.
pub(crate) fn with_tools(world: World) -> World {
    world.stand_in("jq", "echo jq-1.8");
    for program in ["npm", "pip3"] {
        world.stand_in(program, "");
    }
    world
}

/// The names of the programs are data: each may or may not be there.
pub(crate) fn capabilities_shape(system_place: &'static str) -> Shape {
    let programs = [("".into(), "".into()), (Value::Null, Value::Null)].map(|(path, version): (Value, Value)| {
        json!({"available": true, "path": path, "version": version, "busybox": true})
    });
    let system = json!({"arch": "", "kernel": "", "os": "", "user": "", "workdir": ""});
    let mut with_distribution = system.clone();
    with_distribution["distribution"] = "".into();
    Shape::new()
        .words(&[".mode"])
        .maps(&[".runtimes", ".tools"])
        .varies(".runtimes.*", programs.clone())
        .varies(".tools.*", programs)
        .varies(system_place, [system, with_distribution])
        .varies(".dns", or_null(json!(true)))
        .varies(".http", or_null(json!(true)))
}

#[test]
fn capabilities() {
    let Some(world) = World::with_namespaces().map(with_tools) else { return };
    // With these, the probe of the network contacts nothing.
    for program in ["getent", "curl"] {
        world.stand_in(program, "");
    }
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let probe = format!("capabilities --json --probe-url http://{}/", server.local_addr().unwrap());
    let reports = ["--net off", "--allow-host a.test", "--net host"]
        .map(|flags| world.json(&format!("{probe} {flags}")));
    capabilities_shape("$.system").pin("capabilities", &reports);
    let names = ["runtimes", "tools"].iter().flat_map(|group| {
        reports[0][group].as_object().unwrap().keys().map(move |name| format!("{group}.{name}\n"))
    });
    pin_text("capabilities-programs", &names.collect::<String>());
}

#[test]
fn the_first_format_of_the_capabilities_cache_is_read() {
    let world = with_tools(World::new());
    world.line("capabilities").run().ok();
    let cache = world.path("home/.cache/sbx/capabilities").read_dir().unwrap().next().unwrap();
    let sample = include_str!("../../../../fixtures/formats/capabilities-cache-v1.json");
    std::fs::write(cache.unwrap().path(), sample).unwrap();
    world.line("capabilities").run().says("jq is now version 1.8").ok();
}
