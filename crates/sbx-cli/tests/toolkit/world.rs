//! A scene with one engine chosen and a mirror of its own.

use std::io::Write;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use sbx_testkit::{Ran, Run, SYSTEM_PATH, Scene, Who, has_programs, scene, skip};

use crate::alpine::{self, Mirror};

pub(crate) struct World {
    scene: Scene,
    pub(crate) mirror: Mirror,
    engine: &'static str,
}

impl World {
    pub(crate) fn new() -> Self {
        Self::with(Who::User, "native")
    }

    fn with(who: Who, engine: &'static str) -> Self {
        Self { scene: scene!(who), mirror: Mirror::start(), engine }
    }

    /// Each user on native, on the installed bubblewrap and on an old one.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let mut engines = vec![("native", None)];
        engines.extend(has_programs(&["bwrap"]).then_some(("bwrap", None)));
        match std::env::var_os("SBX_TEST_OLD_BWRAP") {
            Some(old) => engines.push(("bwrap", Some(old))),
            None => skip("SBX_TEST_OLD_BWRAP"),
        }
        Who::all().iter().flat_map(move |&who| {
            engines.clone().into_iter().map(move |(engine, old)| {
                println!("as {who:?} on {engine} {old:?}");
                let world = Self::with(who, engine);
                if let Some(old) = old {
                    Command::new("cp").arg(old).arg(world.path("bin/bwrap")).run().ok();
                }
                world
            })
        })
    }

    /// Any program, with the variables that keep sbx on this engine and away from the internet.
    pub(crate) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.scene.command(program);
        let path = format!("{}:{SYSTEM_PATH}", self.text("bin"));
        command
            .env("PATH", path)
            .env("SBX_TEST_BIN", self.sbx_path())
            .env("SBX_ENGINE", self.engine);
        command.env("SBX_ALPINE_MIRROR", &self.mirror.url);
        command.env("SBX_PROBE_URL", format!("{}/probe", self.mirror.url));
        command
    }

    /// `sbx` with the words of `line` as arguments.
    pub(crate) fn line(&self, line: &str) -> Command {
        let mut command = self.command(self.sbx_path());
        command.args(line.split(' '));
        command
    }

    pub(crate) fn sbx(&self, line: &str) -> Ran {
        self.line(line).run()
    }

    pub(crate) fn piping(&self, line: &str, input: impl AsRef<[u8]>) -> Ran {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(input.as_ref()).unwrap();
        drop(writer);
        self.line(line).stdin(reader).run()
    }

    /// Runs `script` in a workspace.
    pub(crate) fn within(&self, workspace: &str, script: &str) -> Ran {
        self.line(&format!("run -w {workspace} -c")).arg(script).run()
    }

    pub(crate) fn data(&self, relative: &str) -> PathBuf {
        self.path("home/.local/share/sbx").join(relative)
    }

    /// Puts Alpine with this version of apk on the mirror. False if the test is skipped.
    pub(crate) fn serves_alpine(&self, apk: u8) -> bool {
        alpine::publish(self, apk)
    }

    /// Builds the image `base`, and the workspace `w` on it. False if the test is skipped.
    pub(crate) fn has_workspace(&self) -> bool {
        self.serves_alpine(3) && {
            self.sbx("image build base --tier 0").ok();
            self.sbx("workspace create w --image base").ok();
            true
        }
    }
}

impl Deref for World {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}
