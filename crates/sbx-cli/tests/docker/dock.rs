//! A scene whose sbx reaches the tests' daemon.

use std::ops::Deref;
use std::process::Command;

use sbx_testkit::{Docker, Ran, Run, Scene, wait_until};

pub(crate) struct Dock {
    scene: Scene,
    pub(crate) docker: &'static Docker,
}

impl Deref for Dock {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

impl Dock {
    pub(crate) fn new(scene: Scene, docker: &'static Docker) -> Self {
        Self { scene, docker }
    }

    /// `sbx run --engine docker`, without an image.
    pub(crate) fn bare(&self, args: &[&str]) -> Command {
        let mut command = self.sbx(&["run", "--engine", "docker"]);
        command.args(args).env("DOCKER_HOST", self.docker.host());
        command
    }

    /// The same on the BusyBox image.
    pub(crate) fn boxed(&self, args: &[&str]) -> Command {
        self.bare(&[&["--image", Docker::IMAGE], args].concat())
    }

    #[track_caller]
    pub(crate) fn sh(&self, flags: &[&str], script: &str) -> Ran {
        self.boxed(flags).args(["-c", script]).run()
    }

    pub(crate) fn wait_for(&self, name: &str) {
        wait_until(name, || self.project().join(name).exists());
    }

    /// Whether a container that mounts anything of this scene, or a run's folder, is left.
    pub(crate) fn has_leftovers(&self) -> bool {
        let mounts = ["ps", "--all", "--no-trunc", "--format", "{{.Mounts}}"];
        self.path("tmp").read_dir().unwrap().next().is_some()
            || self.docker.client(&mounts).run().ok().contains(&self.text(""))
    }
}
