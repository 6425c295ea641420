//! The released sbx and its source, which `.ci/install-released` puts in place.

use std::path::{Path, PathBuf};

use sbx_testkit::{Ran, Run, SYSTEM_PATH, Scene, Who, has_programs, scene, skip};

pub(crate) struct Release(PathBuf);

impl Release {
    /// `None` if the test is skipped.
    pub(crate) fn get() -> Option<Self> {
        let folder = std::env::var_os("SBX_TEST_RELEASED");
        folder.is_none().then(|| skip("SBX_TEST_RELEASED"));
        folder.filter(|_| has_programs(&["busybox", "git"])).map(|it| Self(it.into()))
    }

    pub(crate) fn program(&self) -> PathBuf {
        self.0.join("bin/sbx")
    }

    /// The examples in `language` on a page of its manual.
    pub(crate) fn examples(&self, page: &str, language: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.0.join("docs").join(page)).unwrap();
        let examples = sbx_testkit::examples(&text, language);
        assert!(!examples.is_empty(), "{page} has no {language}");
        examples
    }
}

/// A repository, with a small root beside it.
pub(crate) fn project() -> Scene {
    let scene = scene!(Who::User);
    scene.init_git();
    let root = "mkdir -p ~/root/{bin,etc}; cd ~/root/bin; cp $(command -v busybox) .
                for name in sh cat mkdir rm true; do ln -s busybox $name; done; echo old | tee ../etc/{kept,gone}";
    scene.host(root).ok();
    scene
}

/// Runs a bash script in which `sbx` is `program`.
#[track_caller]
pub(crate) fn with(scene: &Scene, program: &Path, script: &str) -> Ran {
    let path = format!("{}:{SYSTEM_PATH}", program.parent().unwrap().display());
    scene.command("bash").args(["-ec", script]).env("PATH", path).run()
}
