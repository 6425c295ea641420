use std::io::{BufRead, BufReader};

use sbx_testkit::{Background, Ran, marker, processes_with, wait_until};

use crate::{project, sbx};

pub(crate) fn statuses(ran: &Ran) -> String {
    let steps = ran.json()["steps"].as_array().unwrap().clone();
    let each = steps.iter().map(|step| format!("{}:{}", step["name"], step["status"]));
    each.collect::<Vec<_>>().join(" ").replace('"', "")
}

const ORDERED: &str = r#"
step.last = { run = "cat made; printf end; echo warn >&2", needs = "first" }
step.first = { run = "echo made by $CI > made" }
step.other = { run = "touch other" }
"#;

#[test]
fn steps_follow_their_needs_with_prefixed_output_and_a_summary() {
    let scene = project(ORDERED);
    let ran =
        sbx(&scene, "steps last").says("last  | warn\n").says("sbx: 2 passed\n  first  passed");
    assert_eq!(ran.ok(), "last  | made by true\nlast  | end");
    assert!(!scene.project().join("other").exists());
    sbx(&scene, "steps lats").refuses(&["last"]);
    sbx(&scene, "steps --jobs 0").exits(125);
}

#[test]
fn listing_runs_nothing() {
    let scene = project(ORDERED);
    let listed = sbx(&scene, "steps --list").ok();
    assert_eq!(listed, "first  default\nlast   default  needs first\nother  default");
    assert_eq!(sbx(&scene, "steps --list --json").json()["steps"][1]["needs"][0], "first");
    assert_eq!(scene.host("ls").ok(), "sbx.toml");
}

#[test]
fn a_failure_skips_its_dependants_and_nothing_else() {
    let scene = project(
        r#"step.a = { run = "echo no >&2; exit 3" }
        step.b = { run = "touch b", needs = "a" }
        step.c = { run = "touch c", depends_on = ["b", "d"] }
        step.d = { run = "echo fine" }"#,
    );
    let ran = sbx(&scene, "steps --json -j 3").exits(3);
    assert_eq!(statuses(&ran), "a:failed b:skipped d:passed c:skipped");
    let steps = &ran.json()["steps"];
    assert_eq!(steps[0]["result"]["stderr"], "no\n");
    assert_eq!(steps[1]["reason"], "it needs a, which failed");
    assert_eq!(scene.host("ls").ok(), "sbx.toml");
}

#[test]
fn each_step_has_its_own_sandbox_variables_and_timeout() {
    let scene = project(
        r#"sandbox.blind = { hide = "sbx.toml" }
        step.hidden = { run = "cat sbx.toml", sandbox = "blind" }
        step.frozen = { run = "touch frozen", read_only = true }
        step.slow = { run = "sleep 100", timeout = "50ms" }
        step.set = { run = "test $A = 1 && touch /tmp/mine", env = { A = 1 } }
        step.plain = { run = "test -z $A && test ! -e /tmp/mine && cat sbx.toml > copy" }"#,
    );
    let ran = sbx(&scene, "steps --json").exits(1);
    assert_eq!(statuses(&ran), "hidden:failed frozen:failed slow:failed set:passed plain:passed");
    assert_eq!(ran.json()["steps"][2]["result"]["status"], "timed_out");
}

#[test]
fn jobs_is_how_many_run_at_once() {
    let meeting = project(
        r#"timeout = 60
        step.a = { run = "touch a; until test -e b; do sleep .01; done" }
        step.b = { run = "touch b; until test -e a; do sleep .01; done" }"#,
    );
    sbx(&meeting, "steps --jobs 2").ok();
    let step = |n| format!("step.s{n}.run = 'mkdir held && sleep .05 && rmdir held'\n");
    sbx(&project(&(0..3).map(step).collect::<String>()), "steps").ok();
}

#[test]
fn lines_of_parallel_steps_stay_whole() {
    let step = |name| format!("step.{name}.run = 'yes {name}{name}{name} | head -50000'\n");
    let output = sbx(&project(&["a", "b"].map(step).concat()), "steps -j2").ok();
    for expected in ["a | aaa", "b | bbb"] {
        assert_eq!(output.lines().filter(|line| *line == expected).count(), 50000);
    }
}

#[test]
fn a_signal_reaches_the_running_step_and_starts_no_other() {
    for (signal, code) in [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)] {
        let marker = marker();
        let scene = project(&format!(
            "step.a.run = 'trap \"touch tidied; exit\" TERM; sleep {marker} & echo up; wait'\nstep.b.run = 'touch b'"
        ));
        let mut running = Background::start(&mut scene.sbx(&["steps"]));
        let mut line = String::new();
        BufReader::new(running.child().stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "a | up\n");
        running.signal(signal);
        let ran = running.finish().exits(code);
        wait_until("the step has gone", || processes_with(&marker).is_empty());
        assert!(!scene.project().join("b").exists());
        if code > 0 {
            ran.says("interrupted");
            assert!(scene.project().join("tidied").exists());
        }
    }
}

#[test]
fn there_is_a_document_even_when_nothing_can_run() {
    let document = sbx(&project(""), "steps --json").refuses(&["no steps"]).json();
    assert_eq!(
        (&document["status"], &document["error"]["kind"]),
        (&"error".into(), &"invalid".into())
    );
    let ran = sbx(&project("step.a.run = ':'"), "steps --json --read absent").exits(125);
    assert_eq!(ran.json()["steps"][0]["result"]["error"]["kind"], "missing_path");
}

#[test]
fn every_sandbox_in_the_manuals_example_can_be_planned() {
    let manual = include_str!("../../../../docs/reference/configuration.md");
    let scene = project(&sbx_testkit::examples(manual, "toml")[0]);
    sbx(&scene, "trust").ok();
    assert_eq!(sbx(&scene, "steps --list").ok(), "lint    dev\nbundle  build  needs lint");
    sbx(&scene, "explain -s dev").ok();
    sbx(&scene, "explain -s build --format docker").ok();
}
