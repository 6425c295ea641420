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

#[test]
fn a_steps_variables_are_filled_in_for_the_run_and_never_shown() {
    let scene = project("");
    scene.file(
        FILE,
        r#"steps:
  show:
    type: command
    exec: echo "$A|$B|$C|${D-unset}|${REGION-unset}|$E"
    env:
      A: ${REGION}/$REGION/${{ env.REGION }}é
      B: $ABSENT ${EMPTY} ${region} ${REGION:-x} ${REGION $1 $
      C: $NESTED
      D:
"#,
    );
    let run = |args: &str| {
        let mut sbx = scene.sbx(&[]);
        sbx.args(args.split(' ')).args(["--config", ".visor.yaml", "--json"]);
        let variables =
            [("REGION", "north"), ("region", "x"), ("EMPTY", ""), ("NESTED", "$REGION")];
        sbx.envs(variables).run().exits(0)
    };
    assert_eq!(
        run("steps -e E=$REGION").json()["steps"][0]["result"]["stdout"],
        "north/north/northé|$ABSENT ${EMPTY} ${region} ${REGION:-x} ${REGION $1 $|$REGION|unset|unset|$REGION\n"
    );
    assert!(!run("steps --list").stdout.contains("north"));
}

#[test]
fn a_step_that_sbx_cannot_judge_does_not_pass() {
    let scene = project("");
    scene.file(
        FILE,
        "steps:
  guarded: { type: command, exec: touch ran, if: pr.draft }
  judged: { type: command, exec: touch ran, fail_if: output.errors > 0 }
  after: { type: command, exec: touch ran, depends_on: judged }
  slow: { type: command, exec: sleep 50, timeout: 100 }
  plain: { type: command, exec: 'true', if: always() }
",
    );
    let ran = sbx(&scene, "steps --config .visor.yaml --json").exits(125);
    assert_eq!(
        statuses(&ran),
        "guarded:skipped judged:failed after:skipped slow:failed plain:passed"
    );
    assert_eq!(ran.json()["steps"][3]["reason"], "it was ended at its timeout");
    ran.says(".visor.yaml:3: only Visor can judge").says("remove `fail_if`").says("milliseconds");
    assert!(!scene.project().join("ran").exists());
    assert!(sbx(&scene, "steps --config .visor.yaml --list").ok().contains("fails: "));
    sbx(&scene, "steps --config .visor.yaml plain guarded").exits(0);
}
