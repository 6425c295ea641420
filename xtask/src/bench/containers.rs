//! The docker engine against the plain client.

use anyhow::Result;

use super::rig::Target::AtMost;
use super::rig::{Rig, command, race, row};

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let Ok(host) = std::env::var("DOCKER_HOST") else {
        println!("| `--engine docker` | | not measured: there is no daemon | |");
        return Ok(());
    };
    let image = sbx_testkit::Docker::IMAGE;
    let project = rig.project("plain")?;
    let mut plain = command(&project, "docker");
    plain.args([
        "run",
        "--rm",
        "--network",
        "none",
        "-v",
        &format!("{}:/workspace", project.display()),
        image,
        "true",
    ]);
    let mut commands =
        [plain, rig.sbx(&project, &format!("run --engine docker --image {image} -- true"))];
    for command in &mut commands {
        command.env("DOCKER_HOST", &host);
    }
    let [plain, sbx] = race(rig.rounds.div_ceil(10), commands)?;
    row("`--engine docker`", Some(sbx), sbx / plain, "x `docker run`", AtMost(1.15));
    Ok(())
}
