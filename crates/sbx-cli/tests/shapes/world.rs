//! A scene whose `bin` folder comes first on `PATH`, for stand-ins of the host's programs.

use std::ops::Deref;
use std::process::Command;

use sbx_testkit::{Run, SYSTEM_PATH, Scene, Who, scene, skip};
use serde_json::Value;

pub(crate) struct World(Scene);

impl World {
    pub(crate) fn new() -> Self {
        Self(scene!(Who::User))
    }

    /// `None` if the test is skipped.
    pub(crate) fn with_namespaces() -> Option<Self> {
        let world = Self::new();
        if world.line("run --engine native,bwrap -c :").run().code != 0 {
            skip("user namespaces");
            return None;
        }
        Some(world)
    }

    /// `sbx` with the words of `line` as arguments.
    pub(crate) fn line(&self, line: &str) -> Command {
        let mut command = self.sbx(&line.split(' ').collect::<Vec<_>>());
        command.env("PATH", format!("{}:{SYSTEM_PATH}", self.text("bin")));
        command
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        self.line(line).run().json()
    }

    /// The document of a `line` that takes a script.
    #[track_caller]
    pub(crate) fn json_of(&self, line: &str, script: &str) -> Value {
        self.line(line).args(["-c", script]).run().json()
    }

    pub(crate) fn stand_in(&self, program: &str, script: &str) {
        self.script(format!("bin/{program}"), &format!("#!/bin/sh\n{script}\n"));
    }
}

impl Deref for World {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.0
    }
}
