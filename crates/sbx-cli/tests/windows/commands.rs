//! What a command is given and what comes back from it.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::scene::{ON_HOST, Scene, assert_refused, result_of};

crate::cases![
    exit_codes_come_back,
    arguments_arrive_unchanged_in_a_scrubbed_environment,
    streams_pass_through,
    captured_output_keeps_its_ends,
    a_script_runs_in_cmd_where_there_is_no_bash,
    a_script_prefers_bash_but_not_the_one_of_wsl,
    explain_lists_the_variables_of_windows,
    a_program_that_cannot_run_is_named,
    what_cannot_be_kept_is_refused,
];

fn exit_codes_come_back() {
    let scene = Scene::new();
    for (engine, code) in ON_HOST.into_iter().zip([0, 7]).chain([(ON_HOST[0], 3010)]) {
        let result = scene.result(&[engine, "actor", "exit", &code.to_string()]);
        assert_eq!(
            (&result["status"], &result["exit_code"]),
            (&json!("exited"), &json!(code)),
            "{result}"
        );
        assert_eq!(result["engine"], engine["--engine=".len()..]);
    }
    let interrupted = scene.result(&[ON_HOST[0], "actor", "exit", "-1073741510"]);
    assert_eq!(interrupted["exit_code"], 130);
}

fn arguments_arrive_unchanged_in_a_scrubbed_environment() {
    let scene = Scene::new();
    let args = ["describe", "", "a b", r#"q"uote\"#, "%PATH%", "é&"];
    let describe = |flags: &[&str]| {
        let result = scene.result(&[flags, &["actor"], &args].concat());
        serde_json::from_str::<Value>(result["stdout"].as_str().unwrap()).expect("a description")
    };
    for engine in ON_HOST {
        let seen = describe(&[engine, "-e", "MODE=a=b"]);
        assert_eq!(seen["args"], json!(args));
        assert_eq!(seen["dir"], json!(scene.path(r"home\project")));
        assert_eq!(seen["env"]["PATH"], json!(scene.path("bin")));
        assert_eq!(seen["env"]["SystemRoot"], std::env::var("SystemRoot").unwrap());
        assert_eq!(seen["env"]["MODE"], "a=b");
        assert!(!seen.to_string().contains("dummy-token"), "{seen}");
    }
    assert_eq!(describe(&[ON_HOST[0], "-e", "api_token"])["env"]["api_token"], "dummy-token");
}

fn streams_pass_through() {
    let scene = Scene::new();
    fs::write(scene.path("input"), b"a\r\n\0\xff").unwrap();
    let mut sbx = scene.run(&[ON_HOST[0], "actor", "cat"]);
    let output = sbx.stdin(File::open(scene.path("input")).unwrap()).output().unwrap();
    assert_eq!((&*output.stdout, &*output.stderr), (&b"a\r\n\0\xff"[..], &[][..]));
}

fn captured_output_keeps_its_ends() {
    let result = Scene::new().result(&[ON_HOST[0], "--max-output=1k", "actor", "flood"]);
    let kept = result["stdout"].as_str().unwrap();
    assert!(kept.starts_with("head") && kept.ends_with("tail") && kept.len() <= 1024, "{kept}");
    assert_eq!((&result["truncated"], &result["stderr_base64"]), (&json!(true), &json!("//4=")));
}

fn a_script_runs_in_cmd_where_there_is_no_bash() {
    let scene = Scene::new();
    let result = scene.result(&[ON_HOST[0], "-c", r#"echo "a b"&& exit 3"#]);
    assert_eq!((&result["stdout"], &result["exit_code"]), (&json!("\"a b\"\r\n"), &json!(3)));
    assert_refused(
        &scene.result(&[ON_HOST[0], "-c", "echo a\necho b"]),
        "invalid",
        &["single line"],
    );

    fs::write(scene.path(r"bin\tool"), "#!/bin/sh\n").unwrap();
    fs::write(scene.path(r"bin\tool.cmd"), "@exit 4\r\n").unwrap();
    assert_eq!(scene.result(&[ON_HOST[0], "tool"])["exit_code"], 4);
}

fn a_script_prefers_bash_but_not_the_one_of_wsl() {
    let scene = Scene::new();
    scene.install("bash.exe");
    let args = ["--json", ON_HOST[0], "-c", "exit 5"];
    let result = result_of(&mut scene.run(&args));
    assert!(result["stdout"].as_str().unwrap().contains(r#"["-c","exit 5"]"#), "{result}");
    fs::create_dir(scene.path(r"bin\System32")).unwrap();
    scene.install(r"System32\bash.exe");
    let result = result_of(scene.run(&args).env("Path", scene.path(r"bin\System32")));
    assert_eq!(result["exit_code"], 5);
}

fn explain_lists_the_variables_of_windows() {
    let output = Scene::new().sbx(&["explain", "--engine=auto,job-object"]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.starts_with("engine   job-object") && text.contains("SystemRoot"), "{output:?}");
    assert!(!text.contains("TMPDIR") && !text.contains("API_TOKEN"), "{text}");
}

fn a_program_that_cannot_run_is_named() {
    let scene = Scene::new();
    fs::write(scene.in_project("planted.cmd"), "@exit 0\r\n").unwrap();
    assert_refused(&scene.result(&[ON_HOST[0], "planted"]), "not_found", &["planted"]);
    assert_eq!(scene.result(&[ON_HOST[0], r".\planted"])["exit_code"], 0);
    fs::write(scene.in_project("notes.txt"), "text").unwrap();
    assert_refused(&scene.result(&[ON_HOST[0], r".\notes.txt"]), "not_executable", &["notes.txt"]);
}

fn what_cannot_be_kept_is_refused() {
    let scene = Scene::new();
    fs::write(scene.in_project(".env"), "").unwrap();
    let flags = [
        "--read-only",
        "--net=off",
        "--hide=.env",
        "--hide-glob=*.env",
        "--max-file-size=1m",
        "--strict",
        "--cow",
        "--workspace=w",
        "--image=alpine",
    ];
    for flag in flags {
        let result = scene.result(&[ON_HOST[0], flag, "actor", "exit", "0"]);
        assert_refused(&result, "unenforceable", &[]);
    }
    let result = scene.result(&[ON_HOST[1], "--memory=1g", "actor", "exit", "0"]);
    assert_refused(&result, "unenforceable", &["--waive memory"]);
}
