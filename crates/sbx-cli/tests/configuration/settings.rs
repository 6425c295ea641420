use sbx_testkit::Run;
use serde_json::json;

use crate::{PROJECT_FILE, USER_FILE, inside, project, sbx};

#[test]
fn each_layer_wins_over_the_one_before_and_is_named() {
    let scene = project("pids = 90\ncpus = 1\nmemory = \"1g\"\nhide = \"b\"\n");
    let user = scene.file(USER_FILE, "timeout = 50\npids = 99\nhide = \"a\"\n");
    let mut show = scene.sbx(&["config", "show", "--json", "--cpus", "3"]);
    let shown = show.env("SBX_MEMORY", "2g").env("SBX_CPUS", "2").run().exits(0).json();
    let origins = |key: &str| -> Vec<_> {
        let values = shown["values"].as_array().unwrap().iter();
        values.filter(|value| value["key"] == key).map(|value| value["origin"].clone()).collect()
    };
    assert_eq!(origins("timeout"), [format!("{}:1", user.display())]);
    assert_eq!(origins("pids"), ["sbx.toml:1"]);
    assert_eq!(origins("memory"), ["SBX_MEMORY"]);
    assert_eq!(origins("cpus"), ["flag"]);
    assert_eq!(origins("hide"), [format!("{}:3", user.display()), "sbx.toml:4".into()]);
    assert_eq!(sbx(&scene, "config get pids").ok(), "90");
    assert_eq!(sbx(&scene, "config get pids --no-config").exits(1).stdout, "");
    assert!(sbx(&scene, "config show").ok().contains("# sbx.toml:1"));
    sbx(&scene, "config get pid").refuses(&["pids"]);
}

#[test]
fn a_named_sandbox_extends_another_and_explain_names_the_line() {
    let scene = project(
        "default = 'a'\n[sandbox.a]\nenv = { X = 1, Y = true }\n[sandbox.b]\nextends = 'a'\nenv = { X = 2 }\n",
    );
    assert_eq!(inside(&scene, "", "echo $X $Y").ok(), "1 true");
    assert_eq!(inside(&scene, "-s b", "echo $X $Y").ok(), "2 true");
    assert_eq!(sbx(&scene, "config get env.X -s b").ok(), "2");
    let explained = sbx(&scene, "explain --json -s b").json();
    let expected = json!({"name": "X", "origin": "sbx.toml:6"});
    assert!(explained["variables"].as_array().unwrap().contains(&expected), "{explained}");
}

#[test]
fn set_keeps_comments_and_never_writes_a_bad_file() {
    let scene = project("# Ours.\ntimeout = 5 # short\n");
    sbx(&scene, "config set --project timeout 9s").says("sbx.toml").ok();
    let changed = "# Ours.\ntimeout = \"9s\" # short\n";
    assert_eq!(scene.read(PROJECT_FILE), changed);
    sbx(&scene, "config set --project timeout soon").refuses(&["soon"]);
    sbx(&scene, "config set --project timeuot 3").refuses(&["timeout"]);
    sbx(&scene, "config set --project timeout").exits(125);
    sbx(&scene, "config set -C missing timeout 3").refuses(&["missing"]);
    assert_eq!(scene.read(PROJECT_FILE), changed);
    assert_eq!(scene.host("ls -A").ok(), "sbx.toml");
    sbx(&scene, "config set --project --unset timeout").ok();
    sbx(&scene, "config get timeout").exits(1);
}

#[test]
fn set_makes_the_users_file() {
    let scene = project("");
    sbx(&scene, "config set env.GREETING hello").ok();
    sbx(&scene, "config set allow_host a.test b.test").ok();
    assert!(scene.read(USER_FILE).contains("GREETING"));
    assert_eq!(inside(&scene, "", "echo $GREETING").ok(), "hello");
    assert_eq!(sbx(&scene, "config get allow-host").ok(), "a.test\nb.test");
}

#[test]
fn the_schema_has_a_key_for_every_flag_that_describes_a_sandbox() {
    let scene = project("");
    let schema = sbx(&scene, "config schema").exits(0).json().to_string();
    let help = sbx(&scene, "config show --help").ok();
    let lines = help[help.find("\nEngine:").unwrap()..].lines().map(str::trim_start);
    let flags: Vec<_> = lines
        .filter(|line| line.starts_with('-'))
        .filter_map(|line| line.split_once("--")?.1.split(' ').next())
        .collect();
    assert!(flags.len() > 30, "{flags:?}");
    for flag in flags {
        assert!(schema.contains(&format!("\"{}\":", flag.replace('-', "_"))), "{flag}");
    }
}

#[test]
fn a_repeated_flag_adds_up_or_replaces_as_its_key_does() {
    let scene = project("");
    let flags = "--engine bwrap,native --engine landlock --pids 1 --pids 2 --host-port 80,81 -p 82";
    let get = |key| sbx(&scene, &format!("config get {key} {flags}")).ok();
    let values = ["engine", "pids", "host_port", "publish"].map(get);
    assert_eq!(values, ["bwrap,native,landlock", "2", "80\n81", "82"]);
}

#[test]
fn completions_have_the_flags_and_no_hidden_command() {
    let script = sbx(&project(""), "completions bash").ok();
    assert!(script.contains("--allow-host") && !script.contains("in-background"));
}

#[test]
fn grants_that_are_given_at_once_are_all_kept() {
    let script =
        "for n in {1..20}; do $SBX_TEST_BIN allow --allow-host $n.kept.test & done >/dev/null; wait
        $SBX_TEST_BIN allow --list | grep -c kept.test";
    assert_eq!(project("").host(script).ok(), "20");
}
