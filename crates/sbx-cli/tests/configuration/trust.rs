use sbx_testkit::{Run, Who, has_programs, scene};

use crate::{PROJECT_FILE, inside, project, sbx};

const WIDENING: &str = "read = '../../outside'\n";

#[test]
fn a_file_tightens_at_once_and_widens_only_while_trusted() {
    let scene = project("hide = '.env'\n");
    scene.file("home/project/.env", "dummy");
    scene.file("outside/data", "shared");
    inside(&scene, "", "cat .env").fails();

    scene.file(PROJECT_FILE, WIDENING);
    let read = |flags| inside(&scene, flags, &format!("cat {}", scene.text("outside/data")));
    read("").refuses(&["sbx.toml:1", "outside", "sbx trust"]);
    sbx(&scene, "steps").refuses(&["sbx trust"]);
    sbx(&scene, "why read .env").refuses(&["sbx trust"]);
    assert_eq!(read("--config sbx.toml").ok(), "shared");
    assert!(sbx(&scene, "trust").ok().contains("outside"));
    assert_eq!(read("").ok(), "shared");

    scene.file(PROJECT_FILE, format!("{WIDENING}# changed\n"));
    read("").refuses(&["sbx trust"]);
    assert_eq!(sbx(&scene, "trust --json").json()["requests"].as_array().unwrap().len(), 1);
    read("").ok();
    assert!(sbx(&scene, "trust --revoke").ok().contains("no longer"));
    read("").refuses(&["sbx trust"]);
    assert!(sbx(&scene, "trust --revoke").ok().contains("was not"));
}

#[test]
fn an_untrusted_file_runs_nothing_on_the_host() {
    let scene = project("secret = { A = 'cmd:touch ~/ran; echo x' }\n");
    inside(&scene, "", ":").refuses(&["sbx trust"]);
    sbx(&scene, "trust").ok();
    sbx(&scene, "why env A").ok();
    sbx(&scene, "config show").ok();
    assert!(!scene.path("home/ran").exists());
    inside(&scene, "", ":").ok();
    assert!(scene.path("home/ran").exists());
}

#[test]
fn there_must_be_a_file_to_trust() {
    sbx(&scene!(Who::User), "trust").refuses(&["sbx.toml", "does not exist"]);
}

#[test]
fn neither_the_file_nor_the_record_changes_from_inside() {
    if !has_programs(&["bwrap"]) {
        return;
    }
    for (&who, engine) in Who::all().iter().flat_map(|who| [(who, "native"), (who, "bwrap")]) {
        let scene = scene!(who);
        scene.file(PROJECT_FILE, WIDENING);
        sbx(&scene, "trust").ok();
        let state = || scene.host("cat sbx.toml ~/.config/sbx/trust/*").ok();
        let before = state();
        let program = scene.sbx_path().to_str().unwrap();
        let run = |script: &str| {
            let flags = ["run", "--engine", engine, "--read", program, "--read", "~/.config"];
            scene.sbx(&flags).args(["-c", script, "-e", &format!("BIN={program}")]).run()
        };
        run("$BIN config schema").ok();
        for script in [
            "echo >> sbx.toml",
            "rm sbx.toml",
            "touch new && mv new sbx.toml",
            "$BIN config set --project net host",
            "$BIN trust",
        ] {
            run(script);
            assert_eq!(state(), before, "{script}");
        }
        run("cat ~/.config/sbx/trust/*").fails();
        run("$BIN trust --revoke; rm -rf ~/.config/sbx");
        inside(&scene, "--write ~/.config", ":").refuses(&["sbx's state"]);
        assert_eq!(state(), before);
    }
}

#[test]
fn requests_are_listed_in_the_order_of_the_file_and_the_remedy_has_its_own_line() {
    let gap = "\n".repeat(8);
    let scene =
        project(&format!("[sandbox.b]\nnet = 'host'\n{gap}[sandbox.a]\nssh_agent = true\n"));
    inside(&scene, "", ":")
        .refuses(&[":\n  sbx.toml:2: net = host\n  sbx.toml:12: ssh_agent = true\nread the file"]);
}

#[test]
fn a_missing_path_is_blamed_on_the_line_that_names_it() {
    let scene = project("\nread = 'missing'\n");
    inside(&scene, "", ":").refuses(&["sbx: sbx.toml:2: read \"", "missing\" does not exist"]);
    inside(&scene, "--no-config --read missing", ":").refuses(&["sbx: --read \""]);
}
