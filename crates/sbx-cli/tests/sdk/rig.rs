//! A scene with a copy of the clients, on a network that has nothing but loopback: the frameworks
//! report their use, and Ray looks for cloud metadata.

use std::process::Command;

use sbx_testkit::{Run, Scene, Who, has_programs, scene, skip};

pub(crate) struct Rig {
    scene: Scene,
    sdk: String,
}

impl Rig {
    /// `None` if the test is skipped.
    pub(crate) fn new() -> Option<Self> {
        let sdk = std::env::var("SBX_TEST_SDK").inspect_err(|_| skip("SBX_TEST_SDK")).ok()?;
        let scene = scene!(Who::User);
        (scene.has_subordinate_ids() && has_programs(&["busybox", "ip", "npm"])).then_some(())?;
        let copy = r#"cd "$0"/../sbx-serve; tar -c --exclude={node_modules,dist,.mypy_cache} python typescript \
            -C ../.. docs README.md | tar -x -C "$1"; chown -R 61234:61234 "$1""#;
        let source = scene.dir("source");
        Command::new("bash").args(["-ec", copy, env!("CARGO_MANIFEST_DIR")]).arg(source).run().ok();
        Some(Self { scene, sdk })
    }

    /// With the Python package on the frameworks' path.
    pub(crate) fn with_python() -> Option<Self> {
        let install = "cd source/python; SBX_BINARY= $FRAMEWORKS -m hatchling build -t wheel
                       $FRAMEWORKS -m zipfile -e dist/*.whl $PYTHONPATH";
        Self::new().inspect(|rig| _ = rig.sh(install).run().ok())
    }

    /// A script that starts at the top of the scene.
    pub(crate) fn sh(&self, script: &str) -> Command {
        let mut bash = self.scene.command("timeout");
        bash.args(["400", "bash", "-ec", &format!("cd $SCENE; {script}")]);
        bash.env("SCENE", self.scene.path("")).env("PYTHONPATH", self.scene.path("site"));
        bash.env("SDK", &self.sdk).env("FRAMEWORKS", format!("{}/frameworks/bin/python", self.sdk));
        bash.env("SBX_BINARY", self.scene.sbx_path()).env("RAY_USAGE_STATS_ENABLED", "0");
        self.scene.with_ids(&["--net"], "ip link set lo up", &bash)
    }

    /// Gives how many tests have passed. None may fail or skip.
    #[track_caller]
    pub(crate) fn pytest(&self, python: &str, arguments: &str) -> usize {
        let script = format!(
            "cd source/python/tests; {python} -m pytest -q --tb=short --durations=5 {arguments}"
        );
        let ran = self.sh(&script).run();
        println!("{}{}", ran.stdout, ran.stderr);
        let summary = ran.stdout.lines().last().unwrap_or_default();
        assert!(ran.code == 0 && !summary.contains("skipped"), "{summary}");
        summary.split(' ').next().unwrap().parse().unwrap()
    }
}
