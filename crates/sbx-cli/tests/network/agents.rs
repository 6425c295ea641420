//! `sbx agent`: real agents against a mock provider, and the profiles.

use sbx_testkit::{Ran, Run, Scene, Who, scene};

use crate::origin::{each, installed};
use crate::world::{ALL, World};

/// What the model has the agent run. Only the agent's own sandbox keeps it from writing the home.
const PROBE: &str =
    "echo probed > result; git remote >> result; touch ~/file || echo nested >> result; cat result";

fn can_nest(world: &World<'_>) -> bool {
    world.engine != "landlock" && world.scene.who == Who::User
}

/// Runs one turn of `agent`, with `variable` as the user's key.
fn turn(world: &World<'_>, (variable, key): (&str, &str), agent: &str, args: &str) -> Option<Ran> {
    let agents = installed("SBX_TEST_AGENTS")?.join("node_modules/.bin");
    world.scene.file("home/project/probe.sh", PROBE);
    world
        .scene
        .host("rm -f result; test -e .git || { git init -q; git remote add origin ../none; }")
        .ok();
    let engine = world.engine;
    let line = format!("$BIN agent {agent} --engine {engine} --timeout 100s -- {args}");
    let ran =
        world.script(&format!("PATH=$PATH:{} {variable}={key} {line}", agents.display())).exits(0);
    assert!(ran.stdout.contains("The tool said") && ran.stdout.contains("probed"), "{ran:#?}");
    assert!(!ran.stderr.contains("sbx: denied"), "{ran:#?}");
    let requests = world.requests();
    assert!(
        !requests.is_empty() && requests.iter().all(|it| it["headers"].to_string().contains(key))
    );
    let nested = if can_nest(world) { "nested\n" } else { "" };
    assert_eq!(world.scene.read("home/project/result"), format!("probed\norigin\n{nested}"));
    Some(ran)
}

#[test]
fn claude_code_runs_a_tool_in_its_own_sandbox_and_keeps_its_history() {
    each(ALL, &["git", "socat"], |world| {
        let is_nested = can_nest(world);
        let settings =
            format!(r#"'{{"sandbox": {{"enabled": {is_nested}, "failIfUnavailable": true}}}}'"#);
        let args = format!("-p hello --allowedTools Bash --settings {settings}");
        if turn(world, ("ANTHROPIC_API_KEY", "sk-ant-api03-dummy0123456789"), "claude", &args)
            .is_some()
        {
            world.scene.host("ls ~/.local/share/sbx/homes/claude-*/.claude/projects/*/*.jsonl; ! ls ~/.claude*").ok();
        }
    });
}

#[test]
fn codex_runs_a_tool_in_its_own_sandbox_over_a_websocket() {
    each(ALL, &["git", "node"], |world| {
        let is_nested = can_nest(world);
        let args = if is_nested { "exec -s workspace-write hello" } else { "exec hello" };
        let url =
            if world.engine == "bwrap" { "OPENAI_BASE_URL=https://other.test/v1" } else { "" };
        if let Some(ran) = turn(
            world,
            (&format!("{url} OPENAI_API_KEY"), "sk-proj-dummy0123456789"),
            "codex",
            args,
        ) {
            assert_eq!(ran.stderr.contains("own sandbox cannot start"), !is_nested);
        }
    });
}

const PROFILE: &str = r#"
description = "A shell"
command = ["sh", "-ec"]
login = [".mine/login"]
[files]
".mine/settings" = "new"
[key.MY_KEY]
host = "api.test"
url = "MY_URL"
[sandbox]
env = { GREETING = "hello" }
"#;

fn with_profile(scene: &Scene, text: &str) {
    scene.file("home/.config/sbx/agents/mine.toml", text);
}

#[test]
fn each_project_has_a_home_and_only_the_login_is_shared() {
    for engine in ["native", "landlock"] {
        let scene = scene!(Who::User);
        with_profile(&scene, PROFILE);
        let (one, two) = (scene.project(), scene.dir("home/second"));
        let users_own = scene.file("home/.mine/settings", "the user's");
        let agent = |dir, script: &str| {
            let script = format!("cd ~/.mine; {script}; echo $(grep -s . login settings)");
            scene
                .sbx(&["agent", "mine", "--engine", engine, "--", &script])
                .current_dir(dir)
                .run()
                .ok()
        };
        assert_eq!(
            agent(&one, "echo $GREETING > settings; echo first > login; touch -d 2099-01-01 login"),
            "login:first settings:hello"
        );
        assert_eq!(
            agent(&two, "cat login; echo second > login"),
            "first\nlogin:second settings:new"
        );
        assert_eq!(agent(&one, "cat login; rm login"), "second\nsettings:hello");
        agent(&two, &format!("test ! -e login; ln -s {users_own:?} login"));
        assert_eq!(agent(&one, ":"), "settings:hello");
        assert_eq!(scene.read("home/.mine/settings"), "the user's");
    }
}

#[test]
fn a_key_follows_the_users_url_and_source() {
    each(&["native"], &[], |world| {
        with_profile(world.scene, PROFILE);
        let agent = |variables: &str, flags: &str| {
            let fetch = r#"echo $MY_KEY; curl -sSo /dev/null -H "Authorization: $MY_KEY" ${MY_URL:-https://api.test}"#;
            let ran = world.script(&format!("{variables} $BIN agent mine {flags} -- '{fetch}'"));
            (ran.clone().ok(), world.logins().concat(), ran.stderr)
        };
        let (stand_in, sent, _) = agent("MY_KEY=dummy-value", "");
        assert!(stand_in != sent && sent == "dummy-value", "{stand_in}");
        // Agents remember which key the user has approved.
        assert_eq!(
            agent("MY_KEY=dummy-value MY_URL=https://other.test/v1", ""),
            (stand_in, sent, String::new())
        );
        assert_eq!(agent("OTHER=dummy-other", "--secret MY_KEY=env:OTHER").1, "dummy-other");
        assert_eq!(agent("MY_KEY=dummy-value", "-e MY_KEY").0, "dummy-value");
        let (stand_in, sent, _) =
            agent("MY_KEY=dummy-value", "--secret-host MY_KEY=other.test --allow-host api.test");
        assert_eq!(stand_in, sent);
        assert_eq!(agent("MY_KEY=ollama", "").0, "ollama");
        let (stand_in, sent, told) = agent("MY_KEY=dummy-value MY_URL=http://localhost:80", "");
        assert!(stand_in == sent && told.contains("-e MY_KEY"), "{told}");
        world
            .script("$BIN agent mine -- 'curl -s https://api.test'")
            .fails()
            .says("denied a connection");
        world.script("MY_KEY=dummy-value $BIN agent mine --net host -- :").refuses(&["-e MY_KEY"]);
        world.script("SBX_ADD_HOST= $BIN agent mine --net host -- :").ok();
    });
}

#[test]
fn a_mistake_is_named_with_its_remedy() {
    let scene = scene!(Who::User);
    let listed = scene.sbx(&["agent", "--list"]).run().ok();
    let names: Vec<_> = listed.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["aider", "claude", "codex", "gemini", "opencode"]);
    scene.sbx(&["agent", "cluade"]).run().refuses(&["claude"]);
    scene.sbx(&["agent", "claude", "-p", "hello"]).run().refuses(&["--publish", "after `--`"]);
    scene.sbx(&["agent", "opencode"]).run().exits(127).says("npm install -g opencode-ai");
    scene.script("home/project/codex", "#!/bin/sh\nexit 1");
    scene.sbx(&["run", "./codex"]).run().fails().says("`sbx agent codex`");
    for (text, cause) in [
        ("description = 'x'", "has no command"),
        ("command = 'sh'\nlogin = '../.ssh/id'", "mine.toml:2: login"),
        ("command = 'sh'\n[key.K]\nhost = '*'", "mine.toml:3: host"),
        ("command = 'sh'\n[sandbox]\nallow_hosts = 'a.test'", "allow_host"),
    ] {
        with_profile(&scene, text);
        scene.sbx(&["agent", "mine"]).run().refuses(&[cause]);
    }
}

#[test]
fn settings_of_any_size_are_not_replaced_with_those_of_a_new_home() {
    let scene = scene!(Who::User);
    with_profile(&scene, PROFILE);
    let agent = |script| scene.sbx(&["agent", "mine", "--", script]).run().ok();
    agent("head -c 2000000 /dev/zero > ~/.mine/settings");
    assert_eq!(agent("wc -c < ~/.mine/settings"), "2000000");
}
