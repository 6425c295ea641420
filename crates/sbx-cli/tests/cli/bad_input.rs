//! Bad input gets status 125 and one message with cause and remedy, before anything runs.

use sbx_testkit::{Run, Who, has_programs, scene};

#[test]
fn a_huge_value_is_not_repeated_in_full() {
    let ran = scene!(Who::User).sbx(&["run", "--read", &"é/".repeat(30_000), "--", "true"]).run();
    assert!(ran.refuses(&["bytes left out", "create it"]).stderr.len() < 9000);
}

#[test]
fn a_settings_file_past_the_limit_is_left_out_and_named() {
    let scene = scene!(Who::User);
    scene.file("home/.npmrc", "fund=false\n".repeat(400_000));
    scene.sbx(&["run", "-c", "test ! -e ~/.npmrc"]).run().ok();
    assert!(scene.sbx(&["explain"]).run().ok().contains(".npmrc, which has 4 MiB or more"));
}

#[test]
fn each_mistake_is_named_with_its_remedy() {
    let scene = scene!(Who::User);
    scene.file("home/project/file", "");
    scene.file("home/project/wide.toml", "#\0\n\0");
    let mistakes: &[(&[&str], &[&str])] = &[
        (&["--raed", "x"], &["--raed", "--read"]),
        (&["--read", "missing"], &["missing", "does not exist", "create it"]),
        (&["--image", "localhost/Node:20"], &["localhost/Node:20", "lower case"]),
        (&["--image", "node"], &["sbx image pull node"]),
        (&["--user", "nobody"], &["--user", "add --image"]),
        (&["--map-users"], &["--map-users", "add --image"]),
        (&["--disk", "1g"], &["only a workspace and --cow", "--waive disk"]),
        (&["--changes", "../x"], &["../x", "letters"]),
        (&["--engine", "docker", "--compose", "file"], &["sbx: a compose file", "add --service"]),
        (&["--engine", "docker", "--service", "app"], &["sbx: a service", "add --compose"]),
        (&["--read", ""], &["--read"]),
        (&["--cow", "--image", "absent"], &["absent"]),
        (&["--config", "wide.toml"], &["wide.toml:1", "save the file as UTF-8"]),
        (&["-C", "file"], &["not a folder", "-C"]),
        (&["--timeout", "soon"], &["soon", "30s"]),
        (&["--timeout", "-1"], &["-1", "30s"]),
        (&["--tmp-size", "big"], &["big", "512m"]),
        (&["--cpus", "0"], &["CPU", "1.5"]),
        (&["-e", "=value"], &["variable name"]),
        (&["--pass-env", "A=dummy-secret"], &["-e NAME=VALUE"]),
        (&["--secret", "TOKEN=dummy-secret"], &["env:"]),
        (&["--bind", "file"], &["HOST:GUEST"]),
        (&["--bind", "file:/usr/no-such-file"], &["/usr/no-such-file", "create"]),
        (&["--bind", "file:/a", "--bind", ".:/a"], &["two different paths"]),
        (&["--workdir", "relative"], &["absolute"]),
        (&["--hide-glob", "a[b"], &["a[b", "--hide"]),
        (&["--hide", "."], &["hidden"]),
        (&["--engine", "chroot"], &["chroot", "native"]),
        (&["--engine", "seatbelt"], &["macOS", "auto"]),
        (&["--waive", "all"], &["file_read"]),
        (&["--net", "on"], &["off or host"]),
        (&["--device", "file"], &["not a device"]),
        (&["--socket", "file"], &["not a socket"]),
        (&["--ssh-agent"], &["SSH_AUTH_SOCK", "ssh-agent"]),
        (&["--write", "/"], &["whole host", "grant only"]),
        (&["--report", "no/such/report"], &["no/such/report"]),
    ];
    for (flags, words) in mistakes {
        let ran =
            scene.sbx(&["run"]).args(*flags).args(["--", "touch", "ran"]).run().refuses(words);
        assert!(
            ran.stderr.lines().count() == 1 && !ran.stderr.contains("dummy-secret"),
            "{ran:#?}"
        );
        let result = scene
            .sbx(&["run", "--json"])
            .args(*flags)
            .args(["--", "touch", "ran"])
            .run()
            .exits(125)
            .json();
        assert!(result["status"] == "error" && result["error"]["hint"] != "", "{result}");
    }
    scene.sbx(&["run"]).run().refuses(&["PROGRAM"]);
    scene.sbx(&["run", "true"]).current_dir(scene.home()).run().refuses(&["home directory", "-C"]);
    assert!(!scene.project().join("ran").exists());
    assert_eq!(scene.host("find ~ -name changes").ok(), "");
}

#[test]
fn an_ordinary_run_says_nothing_and_leaves_the_programs_flags_alone() {
    let scene = scene!(Who::User);
    let ran = scene
        .sbx(&["run", "--timeout", "1s", "--timeout", "1m", "echo", "--json", "-c", "--", "x"])
        .run();
    assert_eq!((ran.stderr.clone(), ran.ok()), (String::new(), "--json -c -- x".into()));
    assert_eq!(
        scene.host("cd ~; find . $TMPDIR -mindepth 1 -path ./.local -prune -o -print").ok(),
        "./project"
    );
}

#[test]
fn a_repository_in_home_is_never_the_project() {
    let scene = scene!(Who::User);
    scene.file("home/.git/HEAD", "");
    assert_eq!(
        scene.sbx(&["explain", "--json"]).run().json()["project"],
        scene.text("home/project")
    );
}

#[test]
fn a_bwrap_is_only_given_the_flags_that_it_has() {
    if !has_programs(&["bwrap"]) {
        return;
    }
    let scene = scene!(Who::User);
    scene.file("home/.npm/entry", "warm");
    scene.file("home/project/.envrc", "");
    // As version 0.6: it lists none of the later flags, and refuses them.
    let stand_in = r#"#!/bin/sh
        later='overlay|bind-fd|--size|--argv0|--disable-userns'
        if [ "$1" = --help ]; then /usr/bin/bwrap --help | grep -Ev -- "$later"; exit; fi
        if grep -Eqa -- "$later" /proc/self/fd/$2; then echo 'bwrap: Unknown option' >&2; exit 1; fi
        exec /usr/bin/bwrap "$@""#;
    scene.script("old/bwrap", stand_in);
    let run = |flags: &[&str]| {
        let mut sbx = scene.sbx(&["run", "--engine", "bwrap", "--protect", ".envrc"]);
        sbx.env("PATH", format!("{}:/usr/bin:/bin", scene.text("old")))
            .args(flags)
            .args(["-c", "cat ~/.npm/entry; ! touch .envrc"])
            .run()
    };
    assert_eq!(run(&[]).ok(), "warm");
    run(&["--tmp-size", "1m"]).refuses(&["--size", "--waive tmp_size"]);

    scene.script("old/bwrap", "#!/bin/sh\n[ \"$1\" = --version ] && echo bubblewrap 0.9.0 && exit\necho 'bwrap: the real cause' >&2; exit 1");
    run(&[]).refuses(&["the real cause"]);
}

#[test]
fn whoever_asks_for_json_gets_one_document() {
    let scene = scene!(Who::User);
    let failure = |line: &str| {
        let ran = scene.sbx(&line.split(' ').collect::<Vec<_>>()).run().exits(125);
        let document = ran.json();
        let error = &document.get("result").unwrap_or(&document)["error"];
        assert!(ran.stderr.contains(error["message"].as_str().expect(line)), "{ran:#?}");
        assert_eq!(document["version"], 1, "{line}");
        document
    };
    for line in [
        "capabilities --json -w absent",
        "code --lang python absent.py",
        "config get --json absent",
        "config show --json -s absent",
        "diff --json -C absent",
        "explain --json --read absent",
        "explain --format json --read absent",
        "explain --format=json --engine clean-env --read-only",
        "logs --json absent",
        "steps --json",
        "trust --json",
        "why --json read x --read absent",
        "workspace show --json absent",
    ] {
        failure(line);
        failure(&format!("{line} --no-such-flag"));
    }
    assert_eq!(failure("steps --json -j 0")["status"], "error");
    let hint = failure("workspace show w --json --zzz")["error"]["hint"].take();
    assert_eq!(hint, "see `sbx workspace show --help`");
}

#[test]
fn a_name_in_a_message_cannot_drive_the_terminal() {
    let scene = scene!(Who::User);
    let mut run = scene.sbx(&["run", "--read", "a\u{1b}[2J\u{202e}b\u{2067}", "true"]);
    let ran = run.run().refuses(&[r"a\u{1b}[2J\u{202e}b\u{2067}"]);
    assert!(ran.stderr.is_ascii(), "{:?}", ran.stderr);

    scene.file("home/a\u{202e}b", "");
    for question in [&["explain"][..], &["why", "read", "../a\u{202e}b"]] {
        let shown = scene.sbx(question).args(["--read", "../a\u{202e}b"]).run().ok();
        assert!(shown.contains(r"a\xe2\x80\xaeb") && shown.is_ascii(), "{shown:?}");
    }
}
