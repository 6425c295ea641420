use std::io::Write;
use std::net::TcpListener;

use sbx_testkit::Run;

use crate::{inside, project, sbx};

#[test]
fn a_rule_from_a_file_is_named_by_why_and_by_denials() {
    let scene = project("hide = '.env'\nprotect = 'kept'\n");
    scene.file("home/project/.env", "dummy");
    scene.file("home/project/kept", "");
    scene.host("ln -s .env link").ok();
    for (question, script, place) in [
        ("read .env", "cat .env", "sbx.toml:1"),
        ("read link", "cat link", "sbx.toml:1"),
        ("write kept", "echo > ./kept", "sbx.toml:2"),
    ] {
        let answer = sbx(&scene, &format!("why {question} --json")).exits(1).json();
        assert_eq!(answer["origin"], place);
        assert_eq!(answer["hint"], format!("remove the rule at {place}"));
        assert_eq!(inside(&scene, "--json", script).json()["denials"][0]["hint"], answer["hint"]);
    }
    let text = sbx(&scene, "why read .env").stdout;
    assert!(text.starts_with("denied: read .env\n") && text.contains("(sbx.toml:1)"), "{text}");
}

#[test]
fn following_the_hint_turns_the_answer_round() {
    let scene = project("");
    let outside = scene.file("outside/data", "").display().to_string();
    scene.file("home/project/own", "");
    let questions = [
        &format!("read {outside}"),
        &format!("write {outside}.new"),
        "read own",
        "write own",
        "write sbx.toml",
        "connect example.test:22",
        "connect localhost:8000",
        "env UNSET",
    ];
    for question in questions {
        let first = sbx(&scene, &format!("why --json {question}"));
        let hint = first.json()["hint"].as_str().unwrap().to_owned();
        sbx(&scene, &format!("why {hint} {question}")).exits(1 - first.code);
    }
}

#[test]
fn private_folders_and_a_moved_project_are_told_apart_from_the_hosts() {
    let scene = project("");
    scene.file("home/.ssh/key", "dummy");
    let own = scene.file("home/project/own", "");
    let ask =
        |question: &str, code| sbx(&scene, &format!("why --json {question}")).exits(code).json();
    assert_eq!(ask("write /tmp/sbx-why-new", 0)["private"], true);
    assert_eq!(ask("write own", 0)["private"], false);
    assert_eq!(ask("write --cow own", 0)["private"], true);
    ask("read ~/.ssh/key", 1);
    ask("write ~/.ssh/key", 1);
    ask("write --workdir /workspace /workspace/not/yet", 0);
    ask("write /workspace/own", 1);
    let moved = ask(&format!("read --workdir /workspace {}", own.display()), 0);
    assert_eq!(moved["inside"], "/workspace/own");
    scene.host("chmod 444 own; ln -s loop loop").ok();
    assert!(ask("write own", 1)["reason"].as_str().unwrap().contains("permissions"));
    sbx(&scene, "why read loop").refuses(&["loop"]);
}

#[test]
fn an_engine_that_does_not_confine_is_not_said_to() {
    let scene = project("");
    let outside = scene.file("outside/data", "open").display().to_string();
    assert!(
        sbx(&scene, &format!("why --engine clean-env read {outside}")).ok().contains("clean-env")
    );
    assert_eq!(inside(&scene, "--engine clean-env", &format!("cat {outside}")).ok(), "open");
    sbx(&scene, "why --engine clean-env connect example.test").ok();
    sbx(&scene, "why --engine clean-env --hide sbx.toml read sbx.toml").exits(125);
}

#[test]
fn connections_agree_with_real_runs() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        server.incoming().for_each(|to| drop(to.unwrap().write_all(b"hi\n")))
    });
    let scene = project("\ndeny_host = 'b.app.test'\n");
    let pins = "--add-host a.app.test:127.0.0.1 --add-host b.app.test:127.0.0.1";
    let listed = format!("{pins} --allow-host *.app.test:{port}");
    for (flags, host, is_allowed) in [
        ("", "127.0.0.1", false),
        (&*format!("--host-port {port}"), "127.0.0.1", true),
        ("--no-config --net host", "127.0.0.1", true),
        (&listed, "a.app.test", true),
        (&listed, "b.app.test", false),
        (&format!("{pins} --allow-host a.app.test"), "a.app.test", false),
    ] {
        sbx(&scene, &format!("why {flags} connect {host}:{port}")).exits((!is_allowed).into());
        let ran = inside(&scene, flags, &format!("head -1 < /dev/tcp/{host}/{port}"));
        assert_eq!(ran.stdout == "hi\n", is_allowed, "{ran:?}");
        if host.starts_with('b') {
            ran.says("sbx.toml:2");
        }
    }
    let answer = sbx(&scene, "why --json connect https://b.app.test/path").exits(1).json();
    assert_eq!(
        (&answer["target"], &answer["origin"]),
        (&"b.app.test:443".into(), &"sbx.toml:2".into())
    );
    for (place, port) in [("http://bücher.test/a", 80), ("bücher.test:443", 443)] {
        let answer = sbx(&scene, &format!("why --json --allow-host bücher.test connect {place}"));
        assert_eq!(answer.exits(0).json()["target"], format!("xn--bcher-kva.test:{port}"));
    }
}

#[test]
fn variables_agree_with_real_runs_and_no_value_is_shown() {
    let scene = project("env = { MODE = 'dummy-value' }\n");
    for name in ["MODE", "APP_KEY", "OTHER_KEY", "APP_UNSET", "HOME", "LANG"] {
        let run = |args: &[&str]| {
            let keys = [("APP_KEY", "dummy-value"), ("OTHER_KEY", "dummy-value")];
            scene.sbx(args).envs(keys).run()
        };
        let answer = run(&["why", "--pass-env", "APP_*", "env", name]);
        assert_eq!(answer.code, run(&["run", "--pass-env", "APP_*", "printenv", name]).code);
        assert!(!answer.stdout.contains("dummy-value"));
    }
    assert!(!sbx(&scene, "why env MODE=dummy").refuses(&[]).stderr.contains("dummy"));
    assert_eq!(sbx(&scene, "why env MODE --json").json()["origin"], "sbx.toml:1");
}

#[test]
fn a_file_in_home_is_denied_whether_or_not_it_exists() {
    let scene = project("");
    sbx(&scene, "why read ~/.aws/credentials").exits(1);
    scene.file("home/.aws/credentials", "dummy");
    sbx(&scene, "why read ~/.aws/credentials").exits(1);
    sbx(&scene, "why read ~").exits(0);
}
