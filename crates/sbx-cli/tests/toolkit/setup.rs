use sbx_testkit::{Run, has_programs};

use crate::terminal::Terminal;
use crate::world::World;

#[test]
fn yes_sets_everything_up_and_is_safe_to_repeat() {
    let world = World::new();
    world.sbx("setup").refuses(&["--yes"]);
    world.sbx("setup --yes").exits(125).says("--no-image");
    if !world.serves_alpine(3) {
        return;
    }
    assert!(world.sbx("setup --yes").ok().contains("Shell tools: "));
    assert!(world.read("home/.config/sbx/config.toml").contains("engine"));
    world.file("home/.config/sbx/config.toml", "timeout = \"5m\" # mine\n");
    let key = std::fs::read(world.data("secrets/secret.key")).unwrap();
    world.within("default", "touch /bin/mine").ok();

    world.sbx("setup --yes").ok();
    assert_eq!(world.within("default", "ls /bin/mine; git").ok(), "/bin/mine\ngit 9.8.7");
    assert_eq!(world.read("home/.config/sbx/config.toml"), "timeout = \"5m\" # mine\n");
    assert_eq!(std::fs::read(world.data("secrets/secret.key")).unwrap(), key);
    assert_eq!(world.mirror.requests(".tar.gz"), 1);
}

#[test]
fn nothing_is_written_without_an_engine() {
    let world = World::new();
    let without_bwrap =
        world.line("setup --yes --engine bwrap").env("PATH", world.path("tmp")).run();
    without_bwrap.refuses(&["install the bubblewrap package"]);
    assert_eq!(world.host("ls -A ~").ok(), "project");
}

#[test]
fn the_wizard_checks_again_and_takes_no_for_an_answer() {
    let world = World::new();
    if !has_programs(&["script", "bwrap"]) {
        return;
    }
    let broken = world.script("bin/bwrap", "#!/bin/sh\necho 'bwrap: out of order' >&2; exit 1\n");
    let mut terminal = Terminal::start(&world, "setup --engine bwrap");
    terminal.wait_for("check again? [Y/n]");
    std::fs::remove_file(broken).unwrap();
    terminal.type_line("");
    terminal.answer("install packages? [Y/n]", "what");
    terminal.answer("install packages? [Y/n]", "n");
    let screen = terminal.exits(0);
    assert!(screen.contains("out of order") && screen.contains("Runtimes: "), "{screen}");
    assert_eq!(world.mirror.requests("/"), 0);
    let ran = world.line("run -w default --json true").env_remove("SBX_ENGINE").run();
    assert_eq!(ran.json()["engine"], "bwrap");
}
