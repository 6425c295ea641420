//! Scratch homes and projects in which the tests run sbx, as root and as an ordinary user.
#![cfg(unix)]

mod docker;
mod ids;
mod manual;
mod needs;
mod podman;
mod processes;
mod ran;
mod scene;

pub use docker::Docker;
pub use manual::{assert_file, assert_generated, examples};
pub use needs::{SYSTEM_PATH, find_program, has_programs, skip, skip_privileged};
pub use podman::Podman;
pub use processes::{Background, marker, processes_with, wait_for_clock_tick, wait_until};
pub use ran::{Ran, Run};
pub use scene::{Scene, Who};

/// A [`Scene`] around the `sbx` that cargo built for this test.
#[macro_export]
macro_rules! scene {
    ($who:expr) => {
        $crate::Scene::new(env!("CARGO_BIN_EXE_sbx"), $who)
    };
}
