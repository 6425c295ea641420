//! Configuration files, trust, `sbx why`, pipelines and telemetry, through the real program.
#![cfg(target_os = "linux")]

#[cfg(feature = "otlp")]
mod collector;
mod mistakes;
mod next_run;
mod secrets;
mod settings;
mod steps;
mod steps_docker;
mod telemetry;
mod trust;
mod untrusted_generated;
mod visor;
mod why;
mod why_generated;

use sbx_testkit::{Ran, Run, Scene, Who, scene};

const PROJECT_FILE: &str = "home/project/sbx.toml";
const USER_FILE: &str = "home/.config/sbx/config.toml";

/// An ordinary user's project with this `sbx.toml`.
fn project(file: &str) -> Scene {
    let scene = scene!(Who::User);
    scene.file(PROJECT_FILE, file);
    scene
}

/// Runs sbx with the words of `line` as its arguments.
#[track_caller]
fn sbx(scene: &Scene, line: &str) -> Ran {
    scene.sbx(&line.split_whitespace().collect::<Vec<_>>()).run()
}

/// Runs `script` with `sbx run` and the words of `flags`.
#[track_caller]
fn inside(scene: &Scene, flags: &str, script: &str) -> Ran {
    scene.sbx(&["run"]).args(flags.split_whitespace()).args(["-c", script]).run()
}
