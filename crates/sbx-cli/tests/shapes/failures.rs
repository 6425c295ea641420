//! What a command that was asked for JSON prints in place of its answer.

use sbx_testkit::Run;

use crate::shape::Shape;
use crate::world::World;

#[test]
fn every_command_fails_with_the_same_document() {
    let world = World::new();
    world.file("home/project/sbx.toml", "not [toml");
    let by_the_file = [
        "apply",
        "start box",
        "capabilities",
        "config get net",
        "config show",
        "diff",
        "explain",
        "trust",
        "why env A",
    ];
    let by_name = [
        "logs missing",
        "kill missing 1",
        "stop missing",
        "image pull A:B",
        "workspace show missing",
        "workspace create .",
        "workspace fork missing new",
    ];
    let by_flag = ["doctor", "image list", "ps", "secret list", "workspace list"];
    let lines = (by_the_file.iter().chain(&by_name).map(|line| format!("{line} --json")))
        .chain(by_flag.map(|line| format!("{line} --json --no-such-flag")));
    let documents: Vec<_> = lines.map(|line| world.line(&line).run().exits(125).json()).collect();
    Shape::new().pin("failure", &documents);
}
