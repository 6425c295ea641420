//! The listings of images, workspaces and secrets, each with a damaged entry too.

use std::fs::{self, File};

use sbx_testkit::Run;

use crate::shape::Shape;
use crate::world::World;

const DATA: &str = "home/.local/share/sbx";

fn with_image() -> World {
    let world = World::new();
    world.file("outside/root/bin/sh", "");
    world.line("image build tiny --from ../../outside/root").run().ok();
    world
}

#[test]
fn images() {
    let world = with_image();
    let imported = world.json("image list --json");
    let generation = imported["images"][0]["generation"].as_str().unwrap();
    let downloaded = include_str!(
        "../../../../fixtures/formats/image-v1/generations/5f0c1d2e3a4b6978/manifest.toml"
    );
    let [downloaded, damaged] = [downloaded, "{"].map(|text| {
        let manifest = format!("{DATA}/images/generations/{generation}/manifest.toml");
        fs::write(world.path(manifest), text).unwrap();
        world.json("image list --json")
    });
    Shape::new().pin("image-list", &[imported, downloaded, damaged]);
}

#[test]
fn workspaces() {
    let world = with_image();
    for arguments in ["plain", "imaged --image tiny --read-only", "damaged"] {
        world.line(&format!("workspace create {arguments}")).run().ok();
    }
    world.file(format!("{DATA}/workspaces/damaged/workspace.toml"), "{");
    let lines = [
        "show plain",
        "show imaged",
        "create new",
        "snapshot imaged s",
        "restore imaged s",
        "fork imaged fork",
    ];
    let shown = lines.map(|line| world.json(&format!("workspace {line} --json")));
    Shape::new().pin("workspace-show", &shown);
    Shape::new().pin("workspace-list", &[world.json("workspace list --json")]);
}

#[test]
fn secrets() {
    let world = World::new();
    let value = File::open(world.file("outside/value", "dummy")).unwrap();
    world.line("secret set api").stdin(value).run().ok();
    Shape::new().pin("secret-list", &[world.json("secret list --json")]);
}
