//! A scene with one engine, whose instances are stopped when it goes.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use sbx_testkit::{Ran, Run, SYSTEM_PATH, Scene, Who, has_programs, scene, skip};
use serde_json::Value;

/// The instance that [`Rig::start`] starts.
pub(crate) const NAME: &str = "box";

pub(crate) struct Rig {
    scene: Scene,
    engine: &'static str,
    path: String,
}

/// Runs `test` as each user, on the native engine and on both versions of bubblewrap.
pub(crate) fn everywhere(test: impl Fn(&Rig)) {
    let mut engines = vec![("native", None)];
    engines.extend(has_programs(&["bwrap"]).then_some(("bwrap", None)));
    match std::env::var_os("SBX_TEST_OLD_BWRAP") {
        Some(old) => engines.push(("bwrap", Some(PathBuf::from(old)))),
        None => skip("SBX_TEST_OLD_BWRAP"),
    }
    for &who in Who::all() {
        for (engine, program) in &engines {
            println!("{who:?} on {engine} {program:?}");
            test(&Rig::on(who, engine, program.as_deref()));
        }
    }
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::on(Who::User, "native", None)
    }

    pub(crate) fn on(who: Who, engine: &'static str, program: Option<&Path>) -> Self {
        let scene = scene!(who);
        let first = program
            .map(|program| format!("{}:", scene.install(program).parent().unwrap().display()));
        Self { scene, engine, path: first.unwrap_or_default() + SYSTEM_PATH }
    }

    pub(crate) fn sbx(&self, args: &[&str]) -> Command {
        let mut command = self.scene.sbx(args);
        command
            .env("SBX_ENGINE", self.engine)
            .env("PATH", &self.path)
            .env("SBX_HOME", self.state());
        command
    }

    /// It is too long for a socket's address.
    pub(crate) fn state(&self) -> PathBuf {
        self.path("state".repeat(24))
    }

    pub(crate) fn entry(&self) -> PathBuf {
        self.state().join("run/instances").join(NAME)
    }

    #[track_caller]
    pub(crate) fn call(&self, args: &[&str]) -> Ran {
        self.sbx(args).run()
    }

    #[track_caller]
    pub(crate) fn start(&self, options: &[&str]) {
        self.sbx(&["start", NAME]).args(options).run().ok();
    }

    #[track_caller]
    pub(crate) fn exec(&self, script: &str) -> Ran {
        self.call(&["exec", NAME, "-c", script])
    }

    #[track_caller]
    pub(crate) fn cow(&self, script: &str) -> Ran {
        self.call(&["run", "--cow", "-c", script])
    }

    #[track_caller]
    pub(crate) fn instances(&self) -> Vec<Value> {
        self.call(&["ps", "--json"]).exits(0).json()["instances"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn changes(&self) -> Value {
        self.call(&["diff", "--json"]).exits(0).json()["changes"].clone()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.project().join(name).exists()
    }
}

impl Deref for Rig {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for entry in self.state().join("run/instances").read_dir().into_iter().flatten().flatten() {
            if entry.path().is_dir() {
                let _ = self.sbx(&["stop"]).arg(entry.file_name()).output();
            }
        }
    }
}
