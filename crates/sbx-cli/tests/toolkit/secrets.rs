use sbx_testkit::{Run, has_programs};

use crate::terminal::Terminal;
use crate::world::World;

#[test]
fn a_secret_is_sealed_and_resolved_at_each_run() {
    let world = World::new();
    world.sbx("workspace create w --secret TOKEN=store:api").ok();
    world.within("w", "true").refuses(&["api"]);
    for typed in ["dummy-one", "dummy-two\n", "\u{feff}dummy-three\r\n", "dummy-four\r\n\n\r"] {
        world.piping("secret set api", typed).ok();
        let value = typed.trim_start_matches('\u{feff}').trim();
        assert_eq!(world.within("w", "echo \"[$TOKEN]\"").ok(), format!("[{value}]"));
    }
    world.host("grep -r dummy- ~").exits(1);
    assert_eq!(world.sbx("secret list").ok(), "api");
    assert_eq!(world.sbx("secret list --json").json()["secrets"][0]["name"], "api");
    world.line("run -w w true").env("SBX_SECRET_KEY", "0".repeat(64)).run().refuses(&["key"]);
    world.sbx("secret rm api").ok();
    world.sbx("secret rm api").refuses(&["api"]);
}

#[test]
fn a_bad_value_is_refused_and_not_repeated() {
    let world = World::new();
    for line in ["secret set api dummy-value", "secret set api=dummy-value"] {
        assert!(!world.sbx(line).refuses(&["command line"]).stderr.contains("dummy"));
    }
    world.piping("secret set api", "\n").refuses(&["empty"]);
    world.piping("secret set api", "a\0b").refuses(&["NUL"]);
    assert_eq!(world.sbx("secret list").ok(), "");
}

#[test]
fn a_terminal_is_prompted() {
    let world = World::new();
    if has_programs(&["script"]) {
        let mut terminal = Terminal::start(&world, "secret set api");
        terminal.answer("not shown", "dummy-typed");
        assert!(!terminal.exits(0).contains("dummy"));
        assert_eq!(world.sbx("run --secret T=store:api printenv T").ok(), "dummy-typed");
    }
}
