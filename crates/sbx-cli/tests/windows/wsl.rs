//! The Windows side of the wsl engine, against a stand-in for `wsl.exe`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::scene::{Scene, assert_refused, result_of, wait_until};

crate::cases![
    the_policy_crosses_and_the_result_comes_back,
    a_streamed_run_gives_the_linux_exit_code,
    an_error_or_silence_from_linux_is_an_error,
    an_unusable_wsl_is_explained,
    a_kill_reaches_the_linux_side,
    a_list_of_engines_falls_back,
    the_state_on_windows_stays_out_of_reach,
];

const UBUNTU: &str = "kernel=6.6.87.2-microsoft-standard-WSL2\nname=Ubuntu\ndrive=/mnt/c/\n\
                      path=/usr/bin:/mnt/c/Windows\nsbx=/usr/bin/sbx\n";

/// Answers the probe from the file `probe`. For a run, it notes how it was called and gives the
/// file `result` as the report. The program `linger` runs until it is stopped.
pub(crate) fn stand_in(folder: &Path, args: &[String]) -> i32 {
    assert_eq!(
        std::env::var("WSL_UTF8").as_deref(),
        Ok("1"),
        "the real one would answer in UTF-16"
    );
    if args.iter().any(|arg| arg.contains("kill -s TERM")) {
        return fs::write(folder.join("stopped"), "").map_or(1, |()| 0);
    }
    let Some(report) = args.iter().find_map(|arg| arg.strip_prefix("--report=/mnt/")) else {
        let mut stdout = std::io::stdout();
        stdout.write_all(&fs::read(folder.join("probe")).unwrap()).unwrap();
        return stdout.flush().map_or(1, |()| 0);
    };
    fs::write(folder.join("call"), crate::actor::description()).unwrap();
    println!("streamed");
    if args.last().is_some_and(|program| program == "linger") {
        fs::write(report.replacen('/', ":/", 1).replace(".json", ".pid"), "7\n").unwrap();
        wait_until("the run is stopped", || folder.join("stopped").exists());
    }
    fs::copy(folder.join("result"), report.replacen('/', ":/", 1)).map_or(9, |_| 0)
}

fn with_wsl(probe: impl AsRef<[u8]>) -> Scene {
    let scene = Scene::new();
    scene.install("wsl.exe");
    fs::write(scene.path(r"bin\probe"), probe).unwrap();
    let result = json!({
        "version": 1, "status": "exited", "exit_code": 3, "duration_ms": 1.0, "engine": "native",
        "stdout": "captured", "stderr": "", "truncated": false, "warnings": ["from linux"],
        "enforcement": {
            "file_read": {"level": "enforced"},
            "protected_paths": {"level": "enforced"},
            "host_sockets": {"level": "partial", "gap": "an old kernel"},
        },
        "denials": [{"kind": "connect", "target": "a.test:443", "hint": "--allow-host a.test"}],
    });
    fs::write(scene.path(r"bin\result"), result.to_string()).unwrap();
    scene
}

/// The arguments that `wsl.exe` got, and its variables.
fn call(scene: &Scene) -> (Vec<String>, Value) {
    let call: Value = serde_json::from_slice(&fs::read(scene.path(r"bin\call")).unwrap()).unwrap();
    (serde_json::from_value(call["args"].clone()).unwrap(), call["env"].clone())
}

fn in_linux(path: PathBuf) -> String {
    let path = path.to_str().unwrap().replace('\\', "/");
    format!("/mnt/{}{}", path[..1].to_lowercase(), &path[2..])
}

fn the_policy_crosses_and_the_result_comes_back() {
    let scene = with_wsl(UBUNTU);
    fs::create_dir(scene.in_project("conf")).unwrap();
    fs::write(scene.in_project(r"conf\key.pem"), "").unwrap();
    let flags = [
        "--json",
        r"--hide=conf\key.pem",
        "--hide-glob=*.key",
        "--timeout=90",
        "-e",
        "API_TOKEN",
        "-c",
        "make \"a b\"",
    ];
    let result = result_of(scene.run(&flags).env("WSLENV", "OTHER").env("OTHER", "unasked"));

    let (args, env) = call(&scene);
    let project = format!("--dir={}", in_linux(scene.path(r"home\project")));
    for flag in
        [&*project, "--hide=./conf/key.pem", "--timeout=90", "--secret=API_TOKEN=env:WSL_SBX_0"]
    {
        assert!(args.iter().any(|arg| arg == flag), "{flag} is not in {args:?}");
    }
    assert_eq!(args[args.len() - 2..], ["-c", "make \"a b\""]);
    assert!(!args.concat().contains("dummy-token"));
    assert_eq!((&env["WSLENV"], &env["WSL_SBX_0"]), (&json!("WSL_SBX_0/u"), &json!("dummy-token")));
    assert_eq!(env["OTHER"], Value::Null);

    assert!(
        result["engine"] == "wsl" && result["exit_code"] == 3 && result["stdout"] == "captured",
        "{result}"
    );
    assert_eq!(result["enforcement"]["host_sockets"]["gap"], "an old kernel");
    assert_eq!(result["enforcement"]["protected_paths"]["level"], "partial");
    assert_eq!(result["denials"][0]["target"], "a.test:443");
    assert!(result["warnings"].as_array().unwrap().contains(&json!("from linux")));
    assert_eq!(fs::read_dir(scene.path(r"home\.cache\sbx\run")).unwrap().count(), 0);
}

fn a_streamed_run_gives_the_linux_exit_code() {
    let scene = with_wsl(UBUNTU);
    fs::write(scene.in_project("sbx.toml"), "hide = [\"absent\"]\r\n").unwrap();
    let output = scene.run(&["ls", "-l"]).output().unwrap();
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(3), &b"streamed\n"[..]),
        "{output:?}"
    );
    let args = call(&scene).0.join(" ");
    assert!(
        args.ends_with("-- ls -l") && !args.contains("--json") && !args.contains("absent"),
        "{args}"
    );
}

fn an_error_or_silence_from_linux_is_an_error() {
    let scene = with_wsl(UBUNTU);
    let error = sbx_exec::Error::new(sbx_exec::ErrorKind::NotFound, "no make", "install it");
    fs::write(scene.path(r"bin\result"), sbx_exec::error_to_json(&error)).unwrap();
    assert_refused(&scene.result(&["make"]), "not_found", &["no make"]);
    fs::remove_file(scene.path(r"bin\result")).unwrap();
    assert_refused(&scene.result(&["make"]), "setup", &["ended with 9"]);
}

fn an_unusable_wsl_is_explained() {
    let answers: [(String, &[&str]); 3] = [
        (
            "Keine Distribution verfügbar.\r\n".into(),
            &["Keine Distribution verfügbar.", "wsl --install"],
        ),
        (UBUNTU.replace("microsoft-standard-WSL2", "Microsoft"), &["wsl --set-version Ubuntu 2"]),
        (UBUNTU.replace("/usr/bin/sbx", ""), &["Linux sbx is not installed in Ubuntu"]),
    ];
    for (answer, words) in answers {
        assert_refused(&with_wsl(answer).result(&["true"]), "engine_unavailable", words);
    }
    assert_refused(
        &Scene::new().result(&["true"]),
        "engine_unavailable",
        &["wsl.exe is not on PATH"],
    );
}

fn a_kill_reaches_the_linux_side() {
    let scene = with_wsl(UBUNTU);
    let mut owner = scene.program(scene.path(r"bin\actor.exe"));
    assert_eq!(owner.arg("start-and-kill").output().unwrap().status.code(), Some(3));
    assert!(scene.path(r"bin\stopped").exists());
}

fn a_list_of_engines_falls_back() {
    for (scene, engine) in
        [(Scene::new(), "job-object"), (with_wsl(""), "job-object"), (with_wsl(UBUNTU), "wsl")]
    {
        let result = scene.result(&["--engine=auto,job-object,clean-env", "actor", "exit", "3"]);
        assert!(result["engine"] == engine && result["exit_code"] == 3, "{result}");
    }
}

fn the_state_on_windows_stays_out_of_reach() {
    let scene = with_wsl(UBUNTU);
    let home = scene.path("home").to_str().unwrap().to_uppercase();
    assert_refused(&scene.result(&["--write", &home, "true"]), "forbidden", &[]);
    scene.result(&["--read", &home, "true"]);
    let hidden = format!("--hide={}", in_linux(scene.path(r"home\.cache\sbx")));
    assert!(call(&scene).0.contains(&hidden));
}
