use sbx_testkit::has_programs;
use serde_json::json;

use crate::world::World;

#[test]
fn an_image_is_probed_from_inside_and_again_once_it_changes() {
    let world = World::new();
    if !world.has_workspace() {
        return;
    }
    let found = world.sbx("capabilities -w w --json").json();
    assert_eq!(found["tools"].as_object().unwrap().len(), 27);
    assert_eq!(found["tools"]["awk"]["busybox"], true);
    assert_eq!(found["runtimes"]["python3"]["available"], false);
    assert_eq!(found["system"]["distribution"], "Alpine Linux v3.24");
    assert_eq!(
        found["writable"],
        json!({"home": true, "system": true, "tmp": true, "workspace": true})
    );
    assert!(found["free_bytes"]["disk"].is_u64() && found["free_bytes"]["memory"].is_u64());

    world.sbx("run -w w --net host apk add node").ok();
    let prompt = world.sbx("capabilities -w w --prompt").says("node is now available").ok();
    for words in ["node (9.8.7). Missing: npm, pip3, python3.", "awk (BusyBox)", "Network: off."] {
        assert!(prompt.contains(words), "{prompt}");
    }
    assert_eq!(world.within("w", "ls -A /tmp").ok(), "");
}

#[test]
fn the_report_is_kept_until_the_host_or_policy_changes() {
    let world = World::new();
    let tool = |version| format!("#!/bin/sh\necho >>probes; echo jq-{version}\n");
    let probes = || world.read("home/project/probes").len();
    world.script("bin/jq", &tool("1.1"));
    // Slow to start, and beside the point.
    for name in ["bin/npm", "bin/pip3"] {
        world.script(name, "#!/bin/sh\n");
    }
    let first = world.sbx("capabilities --json");
    assert_eq!(first.json()["tools"]["jq"]["version"], "1.1");
    assert_eq!((world.sbx("capabilities --json").stdout, probes()), (first.stdout, 1));
    assert_eq!((world.sbx("capabilities --refresh").stderr, probes()), (String::new(), 2));
    world.script("bin/jq", &tool("1.22"));
    world.sbx("capabilities").says("jq is now version 1.22").ok();
    world.sbx("capabilities --read-only").says("project is read-only").ok();
    world.host("for file in ~/.cache/sbx/capabilities/*; do echo { >$file; done").ok();
    world.sbx("capabilities").ok();
    assert_eq!(probes(), 4);
}

#[test]
fn the_target_is_contacted_only_when_the_policy_allows() {
    let world = World::new();
    if !has_programs(&["curl"]) {
        return;
    }
    for name in ["bin/npm", "bin/pip3"] {
        world.script(name, "#!/bin/sh\n");
    }
    let network =
        |flags: &str| world.sbx(&format!("capabilities --json{flags}")).json()["network"].take();
    for (flags, mode) in [("", "off"), (" --allow-host other.test", "allow_list")] {
        let found = network(flags);
        assert_eq!((&found["mode"], &found["http"]), (&json!(mode), &json!(null)));
    }
    assert_eq!(world.mirror.requests("/"), 0);
    assert_eq!(network(" --net host")["http"], true);
    let target = format!("probe.test:{}", world.mirror.port);
    let found = network(&format!(
        " --allow-host {target} --add-host probe.test:127.0.0.1 --probe-url http://{target}/probe"
    ));
    assert_eq!((&found["dns"], &found["http"]), (&json!(true), &json!(true)));
    assert_eq!(world.mirror.requests("/probe"), 2);
    world.sbx("capabilities --probe-url ftp://x").refuses(&["https://"]);
}
