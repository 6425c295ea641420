use std::path::Path;
use std::time::Duration;

use sbx_config::{Action, Setting};
use sbx_policy::{ContainerSource, Engine, Network};

use crate::{Scratch, as_saved, everything};

pub(crate) const PIPELINE: &str = include_str!("../../../../fixtures/visor/pipeline.yaml");

#[test]
fn sandboxes_get_visors_options_and_defaults() {
    let scratch = Scratch::new();
    let config = scratch.load(".visor.yaml", PIPELINE).unwrap();
    let select = |name| config.select(Some(name)).unwrap();
    let policy = |name| select(name).preview().unwrap();
    assert_eq!(config.select(None).unwrap().name(), Some("quick"));

    let quick = policy("quick");
    assert_eq!((quick.engines(), quick.network()), (&[Engine::Bwrap.into()][..], Network::Off));
    assert!(!quick.passes_default_env() && config.is_visor());
    assert_eq!(scratch.values(&select("quick"), "pass_env"), ["NPM_*", "PATH", "LC_*"]);
    let artifacts = r#"{ host = "home/artifacts", guest = "/artifacts", read_only = false }"#;
    assert_eq!(
        scratch.values(&select("quick"), "bind"),
        [r#"{ host = "home/.npmrc" }"#, artifacts]
    );
    assert_eq!(select("quick").visor_path().unwrap().0, Path::new("/tools/visor"));
    assert_eq!(select("node").visor_path().unwrap().0, Path::new("/opt/visor"));
    assert_eq!(policy("open").network(), Network::Host);
    let workdirs =
        ["quick", "open", "laptop"].map(|name| scratch.values(&select(name), "workdir").concat());
    assert_eq!(workdirs, ["host", "/workspace", ""]);

    let node = policy("node");
    assert_eq!((node.engines(), node.network()), (&[Engine::Docker.into()][..], Network::Host));
    assert_eq!((node.limits().memory, node.limits().cpus), (Some(512 << 20), Some(1.5)));
    let cache = node.cache_volumes().unwrap();
    assert_eq!(
        (cache.scope.as_deref(), cache.ttl, cache.max_scopes),
        (Some("release"), Duration::from_hours(36), 3)
    );
    assert!(matches!(policy("built").container_source(), Some(ContainerSource::Inline(_))));
    let compose = ContainerSource::compose(scratch.path("project/compose.yaml"), "web");
    assert_eq!(policy("stack").container_source(), Some(&compose));
}

#[test]
fn command_steps_run_and_others_are_skipped() {
    let scratch = Scratch::new();
    let config = scratch.load(".visor.yaml", PIPELINE).unwrap();
    let [unit, review, package, notify] = config.steps(&[]).unwrap()[..] else {
        panic!("four steps")
    };
    assert_eq!(package.action(), &Action::Run("npm pack".into()));
    assert_eq!(review.action(), &Action::Skip("its type is ai, not command".into()));
    assert!(matches!(notify.action(), Action::Skip(reason) if reason.contains("template")));
    let unit = config.select_step(unit, None).unwrap();
    assert!(unit.preview().unwrap().is_read_only());
    assert_eq!(
        scratch.values(&unit, "env"),
        ["CI=true", "SHARDS=4", "VERSION=1.10", "VERBOSE=true"]
    );
    assert_eq!(["timeout", "max_output"].map(|key| scratch.values(&unit, key)), [["10m"], ["50m"]]);
    assert_eq!(scratch.values(&config.select_step(package, None).unwrap(), "timeout"), ["1m 30s"]);
}

#[test]
fn a_step_with_no_sandbox_gets_the_default_one() {
    let config =
        Scratch::new().load("no-extension", "steps: {a: {type: command, exec: ls}}").unwrap();
    let selection = config.select_step(config.steps(&[]).unwrap()[0], None).unwrap();
    let policy = selection.preview().unwrap();
    assert_eq!((selection.name(), policy.network()), (None, Network::Off));
}

#[test]
fn visors_open_network_gives_way_to_what_the_user_wrote() {
    for (user, flag) in
        [("net = 'off'", None), ("", Some(Setting::AllowHost("a.test".parse().unwrap())))]
    {
        let scratch = Scratch::with(user, "");
        let sources = scratch.sources().config_file(scratch.write("v.yml", PIPELINE));
        let config = sources.flags(flag).load().unwrap();
        let policy = config.select(Some("node")).unwrap().preview().unwrap();
        assert_eq!(policy.network(), Network::Off);
    }
}

#[test]
fn a_pattern_passes_no_more_than_in_visor() {
    let scratch = Scratch::new();
    let text = "sandboxes: {a: {image: x, env_passthrough: ['*_TOKEN', 'A*']}}";
    let config = scratch.load("v.yaml", text).unwrap();
    assert_eq!(scratch.values(&config.select(Some("a")).unwrap(), "pass_env"), ["A*"]);
    assert!(config.notices()[0].contains("\"*_TOKEN\" matches nothing"));
}

#[test]
fn keys_that_seem_to_act_but_do_not_get_a_notice() {
    let text =
        "extends: base.yaml\nread_only: true\nsteps: {a: {type: command, exec: x, network: no}}";
    let config = Scratch::new().load("v.yaml", text).unwrap();
    let keys: Vec<_> =
        config.notices().iter().filter_map(|notice| notice.split('`').nth(1)).collect();
    assert_eq!(keys, ["network", "extends", "read_only"]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let scratch = Scratch::new();
    let loaded = |bytes: &[u8]| everything(&scratch.load("v.yaml", bytes).unwrap());
    let clean = loaded(PIPELINE.as_bytes());
    let retyped =
        PIPELINE.replace("bubblewrap", "Bubblewrap").replace("network: false", "network: no");
    for bytes in as_saved(PIPELINE).into_iter().chain([retyped.into()]) {
        assert_eq!(loaded(&bytes), clean);
    }
    assert_eq!(loaded(b""), loaded(b"---\n# nothing\nsteps:\n"));
}

#[test]
fn mistakes_are_refused() {
    let scratch = Scratch::new();
    let in_sandbox = [
        ("image: x, netwrok: no", ":2: unknown key \"netwrok\"; did you mean \"network\"?"),
        ("image: x, privileged: true", "unknown key \"privileged\""),
        ("", "has no image"),
        ("image: x, dockerfile: y", "several images"),
        ("compose: x", "without a service"),
        ("dockerfile_inline: RUN x", "no FROM"),
        ("dockerfile: ../x", "holds `..`"),
        ("engine: bubblewrap, cache: {paths: [/x]}", "cache: this key is for the docker engine"),
        ("image: x, resources: {cpu: 0}", "not a number of CPUs"),
        ("image: x, workdir: src", "absolute path"),
        ("image: x, visor_path: opt", "absolute path"),
        ("image: x, network: ", "the value is missing"),
        ("image: x, bind_paths: [{host: /a/../b}]", "holds `..`"),
        ("image: x, bind_paths: [{host: /a, container: b}]", "absolute path"),
        ("image: x, image: y", "given twice"),
    ];
    let whole = [
        ("sandbx: a", "did you mean \"sandbox\"?"),
        ("sandbox: a", "unknown sandbox \"a\""),
        ("steps: {a: {type: command, exec: x, readonly: true}}", "did you mean \"read_only\"?"),
        ("steps: {a: {type: comand, exec: x}}", "did you mean \"command\"?"),
        ("steps: {a: {type: command, exec: x, env: {1A: b}}}", "not a variable name"),
        ("steps: {a: {depends_on: b}, b: {depends_on: a}}", "a -> b -> a"),
        ("a: 1\n---\nb: 2", "second YAML document"),
        ("a: 1\nb: c: d", "in `b: c: d`"),
        (
            "sandboxes:\n  a:\n    image: x\n\u{a0}\u{a0}network: no",
            ":4: the line is indented with no-break",
        ),
        ("a:\u{a0}1\nb:\n", "line 1 has a no-break space"),
        ("a: &a [*a]", "alias"),
    ];
    let in_sandbox =
        in_sandbox.map(|(keys, expected)| (format!("sandboxes:\n  a: {{{keys}}}"), expected));
    for (text, expected) in
        whole.map(|(text, expected)| (text.into(), expected)).into_iter().chain(in_sandbox)
    {
        let refusal = scratch.refusal("v.yaml", &text);
        assert!(refusal.contains(expected), "{text}: {refusal}");
    }
}

#[test]
fn deep_nesting_and_runaway_aliases_are_refused() {
    let scratch = Scratch::new();
    let chain = |uses: usize| {
        let line = |n| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(uses));
        format!("a0: &a0 x\n{}", (0..70).map(line).collect::<String>())
    };
    assert!(scratch.refusal("v.yaml", chain(9)).contains("aliases expand to too much"));
    for text in [chain(1), format!("a: {}", "[".repeat(100_000)), "- ".repeat(100_000)] {
        let refusal = scratch.refusal("v.yaml", text);
        assert!(refusal.contains("more than 64 deep"), "{refusal}");
    }
}

fn one_step(scratch: &Scratch, keys: &str) -> sbx_config::Config {
    scratch.load("v.yaml", format!("steps: {{a: {{type: command, exec: x, {keys}}}}}")).unwrap()
}

#[test]
fn a_timeout_counts_milliseconds() {
    let scratch = Scratch::new();
    for (written, read, notices) in [
        ("1000", "1s", 0),
        ("999", "999ms", 1),
        ("'1500'", "1s 500ms", 0),
        ("0", "10m", 0),
        ("30s", "30s", 0),
    ] {
        let config = one_step(&scratch, &format!("timeout: {written}"));
        let selection = config.select_step(config.steps(&[]).unwrap()[0], None).unwrap();
        assert_eq!(scratch.values(&selection, "timeout"), [read]);
        assert_eq!(config.notices().len(), notices, "{written}");
    }
    assert!(one_step(&scratch, "timeout: 30").notices()[0].ends_with("30 seconds, write 30000"));
    for written in ["-5", "nan", "1e30", "[1]", "soon"] {
        let text = format!("steps: {{a: {{type: command, exec: x, timeout: {written}}}}}");
        assert!(scratch.refusal("v.yaml", text).contains(":1: timeout: "), "{written}");
    }
}

#[test]
fn a_step_runs_only_if_its_conditions_are_known_to_allow_it() {
    for (keys, expected) in [
        ("if: true, assume: ['always()'], fail_if: 'false', guarantee: true", "run"),
        ("if: '', fail_if: , failure_conditions: {}", "run"),
        ("if: false, fail_if: output.bad", "skip: its `if` is false"),
        ("if: \"branch == 'main'\"", "skip: only Visor can evaluate its `if`"),
        ("assume: [true, outputs.b]", "skip: only Visor can evaluate its `assume`"),
        ("fail_if: output.bad", "by `fail_if`"),
        ("fail_if: true", "by `fail_if`"),
        ("guarantee: output.good", "by `guarantee`"),
        ("failure_conditions: {bad: output.bad}", "by `failure_conditions`"),
    ] {
        let config = one_step(&Scratch::new(), keys);
        let found = match config.steps(&[]).unwrap()[0].action() {
            Action::Skip(reason) => format!("skip: {reason}"),
            Action::Refuse(error) => error.message().replace("run", ""),
            _ => "run".into(),
        };
        assert!(found.contains(expected) && config.notices().is_empty(), "{keys}: {found}");
    }
}

#[test]
fn keys_that_are_not_read_are_named() {
    let scratch = Scratch::new();
    assert_eq!(scratch.load("v.yaml", PIPELINE).unwrap().notices(), [""; 0]);
    let text = "env: {A: b}\nfail_if: output.bad\nai_model: m\nsteps:
  a: {type: command, exec: x, group: g, tags: [slow], on_fail: {goto: a}}
  b: {type: ai, prompt: p}
sandboxes: {c: {image: x, cache: {paths: [/x], ttl: 30}}}";
    let config = scratch.load("v.yaml", text).unwrap();
    let [ttl, step, top] = config.notices() else { panic!("{:?}", config.notices()) };
    assert!(ttl.contains(":7: Visor reads this `ttl` otherwise"), "{ttl}");
    assert!(step.contains(":5: sbx does not read `tags`, `on_fail` of the step a;"), "{step}");
    assert!(top.contains(":1: sbx does not read `env`, `fail_if` of the top level;"), "{top}");
}
