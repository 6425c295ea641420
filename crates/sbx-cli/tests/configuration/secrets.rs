use std::io::{BufRead, BufReader};

use sbx_testkit::{Background, Run, has_programs, marker, processes_with, wait_until};

use crate::{inside, project};

#[test]
fn secrets_come_from_variables_files_and_commands() {
    let scene = project("");
    scene.file("home/token", "two\r\n");
    let mut run = scene.sbx(&["run", "--secret", "A=env:KEY", "--secret", "B=file:~/token"]);
    run.args(["--secret", "C=cmd:echo three", "-c", "echo $A $B $C $KEY"]);
    assert_eq!(run.env("KEY", "one").run().ok(), "one two three");
    for source in ["env:UNSET", "file:absent", "cmd:false"] {
        inside(&scene, &format!("--secret A={source}"), ":").refuses(&[source]);
    }
}

#[test]
fn a_secret_is_in_no_command_line_and_no_explanation() {
    if !has_programs(&["bwrap"]) {
        return;
    }
    for engine in ["native", "bwrap"] {
        let (scene, secret, sleep) = (project(""), marker(), marker());
        let sbx = |args: &[&str]| {
            let mut command = scene.sbx(args);
            command.args([
                "--engine",
                engine,
                "--secret",
                "A=env:KEY",
                "--github-token",
                "env:KEY",
            ]);
            command.env("KEY", &secret);
            command
        };
        let script = format!("echo $A $GH_TOKEN > seen; sleep {sleep}");
        let _running = Background::start(&mut sbx(&["run", "-c", &script]));
        let seen = || std::fs::read_to_string(scene.project().join("seen")).unwrap_or_default();
        wait_until("the command has the secret", || seen() == format!("{secret} {secret}\n"));
        assert!(!processes_with(&sleep).is_empty());
        assert!(processes_with(&secret).is_empty());
        for args in [&["explain"][..], &["explain", "--format", "bwrap"], &["config", "show"]] {
            assert!(!sbx(args).run().ok().contains(&secret));
        }
    }
}

#[test]
fn git_clones_with_the_github_token_and_no_file_holds_it() {
    if !has_programs(&["git", "python3", "openssl"]) {
        return;
    }
    const TOKEN: &str = "dummy_token/with@signs";
    let scene = project("");
    scene.init_git();
    scene
        .host(
            "git clone -q --bare . ../../outside/team/app.git; cd ../../outside
        git -C team/app.git update-server-info
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=github.com \
            -addext subjectAltName=DNS:github.com -keyout key.pem -out cert.pem
        cp cert.pem ~/project",
        )
        .ok();
    let mut server = scene.command("python3");
    server.args(["-c", include_str!("git_server.py")]).env("TOKEN", TOKEN);
    let mut server = Background::start(server.current_dir(scene.path("outside")));
    let mut port = String::new();
    BufReader::new(server.child().stdout.as_mut().unwrap()).read_line(&mut port).unwrap();
    let port = port.trim();

    // The sandbox has no network but this one port.
    let clone = |token: Option<&str>, url: &str| {
        let script = format!(
            "export https_proxy=http://127.0.0.1:{port} GIT_SSL_CAINFO=$PWD/cert.pem GIT_TERMINAL_PROMPT=0
            git clone -q {url} /tmp/app && cat /tmp/app/README && ! grep -r dummy_token /tmp ~"
        );
        let mut run = scene.sbx(&["run", "--host-port", port, "-c", &script]);
        if let Some(token) = token {
            run.args(["--github-token", "env:TOKEN"]).env("TOKEN", token);
        }
        run.run()
    };
    for url in ["https://github.com/team/app.git", "git@github.com:team/app.git"] {
        assert_eq!(clone(Some(TOKEN), url).ok(), "hello");
    }
    clone(None, "https://github.com/team/app.git").fails().says("Username");
    clone(Some("wrong"), "https://github.com/team/app.git").fails().says("Authentication failed");
}
