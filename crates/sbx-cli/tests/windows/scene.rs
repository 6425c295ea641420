//! A scratch home and project. Its `PATH` leads only to its own programs, never to the real WSL.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) const ON_HOST: [&str; 2] = ["--engine=job-object", "--engine=clean-env"];

pub(crate) struct Scene(tempfile::TempDir);

impl Scene {
    pub(crate) fn new() -> Self {
        let scene = Self(tempfile::Builder::new().prefix("sbx t").tempdir().unwrap());
        for name in ["bin", r"home\project"] {
            fs::create_dir_all(scene.path(name)).unwrap();
        }
        scene.install("actor.exe");
        scene
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub(crate) fn in_project(&self, relative: &str) -> PathBuf {
        self.path(r"home\project").join(relative)
    }

    /// Puts this program on `PATH` as `name`.
    pub(crate) fn install(&self, name: &str) {
        fs::copy(std::env::current_exe().unwrap(), self.path("bin").join(name)).unwrap();
    }

    /// `sbx run` with these arguments.
    pub(crate) fn run(&self, args: &[&str]) -> Command {
        self.sbx(&[&["run"], args].concat())
    }

    pub(crate) fn sbx(&self, args: &[&str]) -> Command {
        let mut sbx = self.program(env!("CARGO_BIN_EXE_sbx").into());
        sbx.args(args);
        sbx
    }

    /// `path`, in the project, with the scratch home and a dummy secret.
    pub(crate) fn program(&self, path: PathBuf) -> Command {
        let mut program = Command::new(path);
        program.current_dir(self.path(r"home\project")).env_clear();
        program.env("SystemRoot", std::env::var_os("SystemRoot").unwrap());
        // Windows really spells it so.
        program.env("Path", self.path("bin"));
        program.env("USERPROFILE", self.path("home")).env("HOME", self.path("home"));
        program.env("API_TOKEN", "dummy-token");
        program
    }

    /// The result of `sbx run --json`.
    pub(crate) fn result(&self, args: &[&str]) -> Value {
        result_of(&mut self.run(&[&["--json"], args].concat()))
    }
}

pub(crate) fn result_of(sbx: &mut Command) -> Value {
    let output = sbx.output().unwrap();
    let result: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(result["exit_code"], output.status.code().unwrap(), "{result}");
    result
}

/// Asserts that `result` is an error of `kind` that says all of `words`.
#[track_caller]
pub(crate) fn assert_refused(result: &Value, kind: &str, words: &[&str]) {
    assert_eq!(result["error"]["kind"], kind, "{result}");
    let said = result["error"].to_string();
    assert!(words.iter().all(|word| said.contains(word)), "{said} lacks one of {words:?}");
}

pub(crate) fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
