#![cfg(feature = "otlp")]

use std::process::Command;

use sbx_testkit::{Background, Docker, Run, Scene};
use serde_json::{Value, json};

use crate::collector::{Collector, fields};
use crate::project;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

fn traced(scene: &Scene, collector: &Collector, args: &[&str]) -> Command {
    let mut command = scene.sbx(args);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    command.env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    command
}

#[track_caller]
fn named<'a>(spans: &'a [Value], name: &str) -> &'a Value {
    spans.iter().find(|span| span["name"] == name).unwrap_or_else(|| panic!("{name} in {spans:?}"))
}

fn attribute<'a>(of: &'a Value, key: &str) -> &'a Value {
    &of["attributes"].as_array().unwrap().iter().find(|own| own["key"] == key).unwrap()["value"]
}

#[test]
fn a_run_joins_the_callers_trace_and_hands_it_on() {
    let (scene, collector) = (project("[sandbox.dev]"), Collector::start(Some(200)));
    let script = "echo $TRACEPARENT $TRACESTATE $OTEL_EXPORTER_OTLP_ENDPOINT; exit 3";
    let mut run = traced(&scene, &collector, &["run", "-s", "dev", "-e", "A=dummy", "-c", script]);
    if cfg!(feature = "tls") {
        run.env("SBX_SECRET", "B=env:SOURCE").env("SBX_SECRET_HOST", "B=api.test");
        run.env("SOURCE", "dummy-secret");
    }
    run.env("TRACEPARENT", format!("00-{TRACE}-{CALLER}-01")).env("TRACESTATE", "a=b");
    let ran = run.run().exits(3);

    let spans = collector.spans();
    let (root, exec) = (named(&spans, "sbx run"), named(&spans, "sbx.exec"));
    assert!(spans.iter().all(|span| span["traceId"] == TRACE));
    assert_eq!(root["parentSpanId"], CALLER);
    assert_eq!(exec["parentSpanId"], root["spanId"]);
    assert_eq!(named(&spans, "sbx.start")["parentSpanId"], exec["spanId"]);
    assert_eq!(attribute(exec, "sbx.sandbox"), &json!({"stringValue": "dev"}));
    assert_eq!(attribute(exec, "sbx.engine"), &json!({"stringValue": "native"}));
    assert_eq!(attribute(exec, "sbx.exit_code"), &json!({"intValue": "3"}));
    assert_eq!(exec["status"]["code"], 2);
    assert_eq!(ran.stdout, format!("00-{TRACE}-{}-01 a=b\n", root["spanId"].as_str().unwrap()));
    assert!(!json!(spans).to_string().contains("dummy"));
}

#[test]
fn protobuf_is_the_default_and_the_standard_variables_hold() {
    let (scene, collector) = (project(""), Collector::start(Some(200)));
    let mut run = scene.sbx(&["run", "-c", "exit 7"]);
    run.env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("{}/own", collector.url));
    run.env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20dummy, x-team=a");
    run.env("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "").env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
    run.env("OTEL_SERVICE_NAME", "ci").env("TRACEPARENT", "nonsense").run().exits(7);

    let request = collector.request();
    for line in ["post /own ", "application/x-protobuf", "authorization: bearer dummy", "x-team: a"]
    {
        assert!(request.head.contains(line), "{}", request.head);
    }
    let at = |path: &[usize]| fields(&request.body, path);
    assert_eq!(at(&[1, 1, 1, 2, 1]), [b"ci"]);
    assert_eq!(at(&[1, 2, 2, 5]), ["sbx.start", "sbx.exec", "sbx run"].map(str::as_bytes));
    assert!(at(&[1, 2, 2, 1]).iter().all(|trace| trace.len() == 16));
    assert_eq!(at(&[1, 2, 2, 9, 2, 3]), [[7], [7]]);
}

#[test]
fn a_visor_file_gives_visors_names() {
    let (scene, collector) = (project(""), Collector::start(Some(200)));
    let file = "sandboxes: {box: {engine: native}}\nsandbox: box\nsteps: {a: {type: command, exec: printenv TRACEPARENT}}";
    scene.file("home/project/v.yaml", file);
    let printed = traced(&scene, &collector, &["steps", "--config", "v.yaml"]).run().ok();

    let spans = collector.spans();
    let (step, exec) =
        (named(&spans, "visor.sandbox.runCheck"), named(&spans, "visor.sandbox.exec"));
    assert_eq!(exec["parentSpanId"], step["spanId"]);
    assert!(printed.contains(step["spanId"].as_str().unwrap()));
    let event = &exec["events"][0];
    assert_eq!(event["name"], "visor.sandbox.native.exec");
    assert_eq!(attribute(event, "visor.sandbox.name")["stringValue"], "box");
    assert_eq!(attribute(event, "visor.sandbox.exit_code")["intValue"], "0");
}

#[test]
fn a_container_is_traced_from_its_build_to_its_end() {
    let Some(docker) = Docker::get() else { return };
    let (scene, collector) = (project(""), Collector::start(Some(200)));
    let sandbox = format!("{{dockerfile_inline: FROM {}, network: false}}", Docker::IMAGE);
    let steps = "steps: {a: {type: command, exec: pwd}}";
    scene.file(
        "home/project/v.yaml",
        format!("sandboxes: {{box: {sandbox}}}\nsandbox: box\n{steps}"),
    );
    let mut run = traced(&scene, &collector, &["steps", "--config", "v.yaml"]);
    run.env("DOCKER_HOST", docker.host()).run().ok();

    let spans = collector.spans();
    let [build, start, stop] =
        ["build", "start", "stopAll"].map(|name| named(&spans, &format!("visor.sandbox.{name}")));
    assert_eq!(build["parentSpanId"], start["spanId"]);
    assert_eq!(attribute(build, "visor.sandbox.build.mode")["stringValue"], "inline");
    assert_eq!(attribute(start, "visor.sandbox.mode")["stringValue"], "image");
    let started = named(start["events"].as_array().unwrap(), "visor.sandbox.container.started");
    let endings = stop["events"].as_array().unwrap();
    assert_eq!(
        attribute(named(endings, "visor.sandbox.container.stopped"), "container_name"),
        attribute(started, "container_name")
    );
    let stopped = named(endings, "visor.sandbox.stopped");
    assert_eq!(attribute(stopped, "visor.sandbox.name")["stringValue"], "box");
}

#[test]
fn nothing_is_sent_unless_it_is_asked_for() {
    let (scene, collector) = (project(""), Collector::start(Some(200)));
    for (name, value) in [
        ("OTEL_SDK_DISABLED", "TRUE"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", ""),
        ("TRACEPARENT", &format!("00-{TRACE}-{CALLER}-00")),
    ] {
        let ran = traced(&scene, &collector, &["run", "true"]).env(name, value).run().exits(0);
        assert!(ran.stderr.is_empty() && collector.is_idle(), "{name}");
    }
}

#[test]
fn a_collector_that_is_dead_hangs_or_refuses_fails_no_run() {
    let scene = project("");
    // Connected and so not listening, and no other test can be given its port meanwhile.
    let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = std::net::TcpStream::connect(holder.local_addr().unwrap()).unwrap();
    let (hanging, refusing) = (Collector::start(None), Collector::start(Some(503)));
    for (url, words) in [
        (&*format!("http://{}", dead.local_addr().unwrap()), "did not take the trace"),
        (&hanging.url, "in time"),
        (&refusing.url, "did not take the trace"),
        ("not a url", "no trace is sent"),
    ] {
        let mut run = scene.sbx(&["run", "echo", "ran"]);
        // An hour, which sbx must not wait for.
        run.env("OTEL_EXPORTER_OTLP_ENDPOINT", url).env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
        assert_eq!(Background::start(&mut run).finish().says(words).ok(), "ran");
    }
}

#[test]
fn sbx_has_one_thread_while_the_command_runs() {
    let (scene, collector) = (project(""), Collector::start(Some(200)));
    let mut running =
        Background::start(&mut traced(&scene, &collector, &["run", "-c", "touch up; sleep 100"]));
    sbx_testkit::wait_until("the command is up", || scene.project().join("up").exists());
    assert_eq!(
        std::fs::read_dir(format!("/proc/{}/task", running.child().id())).unwrap().count(),
        1
    );
    running.signal("SIGTERM");
    assert_eq!(
        attribute(named(&collector.spans(), "sbx.exec"), "sbx.exit_code")["intValue"],
        "143"
    );
}
