//! A scratch home with its stores, and child processes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sbx_rootfs::{Image, ImageStore, Recipe};
use sbx_workspace::{SecretStore, WorkspaceStore};

pub(crate) struct Home(tempfile::TempDir);

impl Home {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn images(&self) -> ImageStore {
        ImageStore::new(self.path("images"))
    }

    pub(crate) fn workspaces(&self) -> WorkspaceStore {
        WorkspaceStore::new(self.path("workspaces"), self.images())
    }

    pub(crate) fn secrets(&self) -> SecretStore {
        SecretStore::new(self.path("secrets")).key(None)
    }

    pub(crate) fn count(&self, folder: &str) -> usize {
        self.path(folder).read_dir().unwrap().count()
    }

    /// Builds an image whose `/bin/sh` holds `mark`.
    pub(crate) fn build(&self, name: &str, mark: &str) -> Image {
        let script = format!(
            "mkdir -p source/bin source/ro; cd source; printf {mark} > bin/sh; chmod 751 bin/sh
             ln -f bin/sh bin/twin; ln -sfn /bin/sh link; chmod 555 ro"
        );
        shell(&self.path(""), &script);
        let recipe = Recipe::from_path(self.path("source"));
        self.images().build(name, &recipe, |_| Err("no installer".into()), drop).unwrap()
    }

    pub(crate) fn copy_fixture(&self, name: &str) -> PathBuf {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/formats");
        succeed(Command::new("cp").arg("-a").arg(fixtures.join(name)).arg(self.path("")));
        self.path(name)
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        let _ = sbx_rootfs::remove_tree(self.0.path());
    }
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(result: Result<T, sbx_policy::Error>, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.message().contains(cause), "{error}");
}

#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?}: {}\n{stdout}", output.status);
    stdout
}

#[track_caller]
pub(crate) fn shell(folder: &Path, script: &str) {
    succeed(Command::new("sh").args(["-ec", script]).current_dir(folder));
}

pub(crate) fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

pub(crate) fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().symlink_metadata().unwrap().mode() & 0o7777
}

fn test_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

/// The current test again, in a process where [`is_child`] holds.
pub(crate) fn child(wrapper: &[&str]) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper).arg(std::env::current_exe().unwrap());
    command.args(["--exact", &test_name(), "--nocapture"]).env("SBX_TEST_CHILD", "1");
    command
}

pub(crate) fn is_child() -> bool {
    std::env::var_os("SBX_TEST_CHILD").is_some()
}

/// Runs `test` in a mount namespace of its own.
pub(crate) fn with_private_mounts(test: impl FnOnce()) {
    if is_child() {
        return test();
    }
    let probe = Command::new("unshare").args(["-rm", "true"]).output();
    if probe.is_ok_and(|output| output.status.success()) {
        return assert!(succeed(&mut child(&["unshare", "-rm"])).contains("1 passed"));
    }
    sbx_testkit::skip("unshare with user namespaces");
}

/// The results of eight threads that start together.
pub(crate) fn eight_at_once<T: Send>(work: impl Fn(usize) -> T + Sync) -> [T; 8] {
    let (start, work) = (&std::sync::Barrier::new(8), &work);
    std::thread::scope(|scope| {
        let begin = |n| {
            scope.spawn(move || {
                start.wait();
                work(n)
            })
        };
        std::array::from_fn(begin).map(|thread| thread.join().unwrap())
    })
}
