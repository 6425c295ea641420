use sbx_testkit::{Run, Who, has_programs, scene};

use crate::steps::statuses;
use crate::{inside, project, sbx};

const FILE: &str = "home/project/.visor.yaml";

#[test]
fn a_visor_pipeline_runs_as_it_is() {
    if !has_programs(&["bwrap"]) {
        return;
    }
    let scene = project("");
    scene.file("home/shared/data", "bound");
    scene.file(
        FILE,
        r#"version: "1.0"
output: { pr_comment: { format: markdown } }
sandbox_defaults: { env_passthrough: [PATH] }
sandboxes:
  box: &box
    engine: bubblewrap
    network: false
    env_passthrough: ["APP_*"]
    bind_paths:
      - { host: ~/shared, container: /shared }
  real: { <<: *box, workdir: host }
steps:
  look:
    type: command
    sandbox: box
    env: { COUNT: 3 }
    exec: echo $PWD $(cat /shared/data) $COUNT $APP_MODE "[$OTHER$LANG]"; ! touch /shared/new
  frozen: { type: command, sandbox: box, read_only: true, exec: "! touch frozen" }
  review: { type: ai, prompt: Look }
  publish: { type: command, exec: touch published, depends_on: [review] }
checks:
  where: { type: command, sandbox: real, exec: pwd }
  bare: { type: command, exec: "! cat ~/shared/data && ! touch .visor.yaml" }
"#,
    );
    let mut steps = scene.sbx(&["steps", "--config", ".visor.yaml", "--json"]);
    let ran = steps.env("APP_MODE", "fast").env("OTHER", "dummy").run().exits(0);
    let expected =
        "look:passed frozen:passed review:skipped publish:skipped where:passed bare:passed";
    assert_eq!(statuses(&ran), expected);
    let steps = &ran.json()["steps"];
    assert_eq!(steps[0]["result"]["stdout"], "/workspace bound 3 fast []\n");
    assert_eq!(steps[0]["result"]["engine"], "bwrap");
    assert_eq!(steps[4]["result"]["stdout"], format!("{}\n", scene.project().display()));
}

#[test]
fn sbx_appears_read_only_at_visor_path_and_the_rest_of_opt_stays() {
    if !has_programs(&["bwrap"]) {
        return;
    }
    for (&who, engine) in Who::all().iter().flat_map(|who| [(who, "native"), (who, "bwrap")]) {
        let scene = scene!(who);
        let sandboxes = format!(
            "sandboxes:\n  a: {{ engine: {engine} }}\n  b: {{ engine: {engine}, visor_path: /tools/v }}
  c: {{ engine: {engine}, bind_paths: [{{ host: ., container: /opt/visor }}] }}"
        );
        scene.file(FILE, sandboxes);
        let run = |name, script| inside(&scene, &format!("--config .visor.yaml -s {name}"), script);
        let (version, list) = (sbx(&scene, "--version").ok(), "ls -A /opt | grep -vx visor || :");
        let on_host = || scene.host("ls -A /opt || :").ok();
        let had_visor = on_host().lines().any(|name| name == "visor");
        assert_eq!(run("a", "/opt/visor --version").ok(), version);
        assert_eq!(run("b", "/tools/v --version").ok(), version);
        run("a", "test -w /opt/visor || test -w /opt").fails();
        assert_eq!(run("a", list).ok(), scene.host(list).ok());
        run("c", "test -f /opt/visor/.visor.yaml").ok();
        assert_eq!(on_host().lines().any(|name| name == "visor"), had_visor);
    }
}

#[test]
fn visors_checks_apply() {
    let scene = project("");
    for (sandbox, word) in [
        ("{ engine: bubblewrap, netwrok: false }", "network"),
        ("{ engine: bubblewrap, image: alpine }", "docker"),
        ("{ network: false }", "image"),
        ("{ engine: bubblewrap, visor_path: /opt/../etc }", ".."),
    ] {
        scene.file(FILE, format!("sandboxes:\n  a: {sandbox}\n"));
        sbx(&scene, "config show --config .visor.yaml").refuses(&[".visor.yaml:2", word]);
    }
}
