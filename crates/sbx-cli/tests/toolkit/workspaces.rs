use sbx_testkit::has_programs;
use serde_json::json;

use crate::terminal::Terminal;
use crate::world::World;

#[test]
fn the_stored_policy_applies_and_can_be_changed() {
    let world = World::new();
    world.sbx("workspace create w -e A=1 -e B=2 --read-only").ok();
    assert_eq!(world.within("w", "echo $A$B; ! touch file").ok(), "12");
    world.sbx("workspace set w -e A=3 --unset env.B --unset read-only").ok();
    assert_eq!(world.within("w", "echo $A$B; echo 'env = [\"A=9\"]' >sbx.toml").ok(), "3");
    assert_eq!(world.within("w", "echo $A").ok(), "3", "its files do not configure it");
    assert_eq!(world.sbx("run -w w -e A=4 printenv A").ok(), "4");

    world.sbx("workspace set w").refuses(&["nothing to set"]);
    world.sbx("workspace set w --unset net").refuses(&["does not set"]);
    world.sbx("workspace set w --cow").refuses(&["--cow"]);
    world.sbx("run -w w --cow true").refuses(&["--cow"]);
    world.sbx("workspace set w -e A=5 --image absent").refuses(&["no image"]);
    assert_eq!(world.sbx("workspace show w --json").json()["policy"], json!({"env": ["A=3"]}));
    assert!(world.sbx("workspace show w").ok().contains("A=3"));
}

#[test]
fn names_are_checked_and_a_damaged_workspace_hides_no_other() {
    let world = World::new();
    for name in ["..", "a/b", ".hidden", "é"] {
        world.sbx(&format!("workspace create {name}")).refuses(&["name"]);
    }
    for line in ["run -w a true", "workspace show a", "workspace reset a", "workspace rm a"] {
        world.sbx(line).refuses(&["no workspace \"a\""]);
    }
    world.sbx("workspace create a").ok();
    world.sbx("workspace create b").ok();
    world.sbx("workspace create a --image alpine").refuses(&["already exists"]);
    assert_eq!(world.mirror.requests("/"), 0);
    std::fs::write(world.data("workspaces/a/workspace.toml"), "[").unwrap();
    assert_eq!(world.sbx("workspace list").says("damaged").ok().lines().count(), 3);
    world.sbx("workspace rm a --yes").ok();
    assert_eq!(world.sbx("workspace list --json").json()["workspaces"][0]["name"], "b");
}

#[test]
fn a_path_may_not_be_home_or_state() {
    let world = World::new();
    world.sbx("workspace create first").ok();
    world.dir("home/.config/sbx");
    world.host("ln -s ~ link").ok();
    let state = ["~/.config", "~/.config/sbx", "~/.local/share/sbx/workspaces/first/files"];
    for path in ["~", "/", "../..", "link", "absent"].iter().chain(&state) {
        world.sbx(&format!("workspace create w --path {path}")).refuses(&["--path"]);
    }
}

#[test]
fn removal_follows_no_link_and_spares_the_users_folder() {
    let world = World::new();
    world.file("outside/precious", "kept");
    let plant =
        format!("ln -s {0} link; ln -s {0} /tmp/link; mkdir -m 0 shut", world.text("outside"));
    for (name, flags) in [("own", ""), ("given", " --path .")] {
        world.sbx(&format!("workspace create {name}{flags}")).ok();
        world.within(name, &plant).ok();
        world.sbx(&format!("workspace rm {name}")).refuses(&["--yes"]);
        world.sbx(&format!("workspace rm {name} --yes")).ok();
    }
    assert_eq!(world.data("workspaces").read_dir().unwrap().count(), 0);
    assert_eq!(world.read("home/project/link/precious"), "kept");
}

#[test]
fn removal_asks_on_a_terminal() {
    let world = World::new();
    if !has_programs(&["script"]) {
        return;
    }
    world.sbx("workspace create w").ok();
    for (answer, code) in [("", 125), ("y", 0)] {
        let mut terminal = Terminal::start(&world, "workspace rm w");
        terminal.answer("and all its files? [y/N]", answer);
        terminal.exits(code);
        assert_eq!(world.data("workspaces/w").exists(), code != 0);
    }
}
