//! What only a whole system shows: its kernel's gaps, its systemd, its control groups. These run
//! in the guests of `cargo xtask kernels`, which say in `SBX_TEST_*` what kind of host they play.
#![cfg(target_os = "linux")]

mod choice;
mod day;
mod escapes;
mod limits;

use std::process::Command;

use sbx_testkit::{Ran, Run, Scene, Who, scene};

fn told(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; use `cargo xtask kernels`"))
}

/// The confining engines that work here, in the order that `auto` tries them.
fn engines() -> Vec<String> {
    told("SBX_TEST_CONFINING").split_whitespace().map(Into::into).collect()
}

fn landlock_abi() -> u32 {
    told("SBX_TEST_LANDLOCK_ABI").parse().unwrap()
}

/// A scene of the caller's own, so that its session is the scene's.
fn own_scene() -> Scene {
    scene!(*Who::all().last().unwrap())
}

/// `command`, with the variables of the caller's login.
fn in_session(mut command: Command) -> Command {
    let names = ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];
    command.envs(std::env::vars().filter(|(name, _)| names.contains(&name.as_str())));
    command
}

fn run(scene: &Scene, engine: &str, args: &[&str]) -> Ran {
    in_session(scene.sbx(&["run", "--engine", engine])).args(args).run()
}
