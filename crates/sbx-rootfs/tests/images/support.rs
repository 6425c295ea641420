//! Scratch stores, a real sandbox for the installer, and child processes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sbx_rootfs::{Error, ErrorKind, Image, ImageStore, Install, Recipe};

/// Leaves the test unless `$present`.
macro_rules! needs {
    ($what:expr, $present:expr) => {
        if !$present {
            return sbx_testkit::skip($what);
        }
    };
}

fn test_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        // A build flushes its file system, which on a shared disk waits for everyone's writes.
        let can_execute = rustix::fs::statvfs("/dev/shm")
            .is_ok_and(|memory| !memory.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC));
        let in_memory = can_execute.then(|| tempfile::tempdir_in("/dev/shm").ok()).flatten();
        in_memory.map_or_else(Self::on_disk, Self)
    }

    pub(crate) fn on_disk() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn store(&self) -> ImageStore {
        ImageStore::new(self.path().join("store"))
    }

    pub(crate) fn count(&self, folder: &str) -> usize {
        std::fs::read_dir(self.path().join("store").join(folder)).map_or(0, Iterator::count)
    }

    pub(crate) fn build(&self, recipe: &Recipe) -> Result<Image, Error> {
        self.store().build("alpine", recipe, no_install, drop)
    }

    pub(crate) fn import(&self, tarball: &[u8]) -> Result<Image, Error> {
        self.build(&self.recipe_for(tarball))
    }

    pub(crate) fn recipe_for(&self, tarball: &[u8]) -> Recipe {
        let path = self.path().join("tarball");
        std::fs::write(&path, tarball).unwrap();
        Recipe::from_path(path)
    }

    /// The build failed for the stated cause and left nothing.
    #[track_caller]
    pub(crate) fn assert_refused(&self, built: Result<Image, Error>, kind: ErrorKind, cause: &str) {
        let error = built.unwrap_err();
        assert!(error.kind() == kind && error.message().contains(cause), "{error:?}");
        for folder in ["names", "generations", "staging", "downloads", "layers"] {
            assert_eq!(self.count(folder), 0, "left in {folder}");
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = sbx_rootfs::remove_tree(self.path());
    }
}

pub(crate) fn no_install(install: &Install) -> Result<(), String> {
    panic!("unexpected {install:?}")
}

pub(crate) fn in_bwrap(install: &Install) -> Result<(), String> {
    let mut bwrap = bwrap("--bind", install.root());
    let output = bwrap.envs(install.env().iter().cloned()).args(install.argv()).output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into())
}

pub(crate) fn bwrap(bind: &str, root: &Path) -> Command {
    let mut command = Command::new("bwrap");
    command.env_clear().args(["--unshare-all", "--cap-drop", "ALL", bind]).arg(root);
    command.args(["/", "--dev", "/dev", "--chdir", "/"]);
    command
}

pub(crate) fn has_bwrap() -> bool {
    works(bwrap("--ro-bind", Path::new("/")).arg("true"))
}

pub(crate) fn works(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?}: {}\n{stdout}", output.status);
    stdout
}

pub(crate) fn this_program() -> PathBuf {
    std::env::current_exe().unwrap()
}

/// The current test again, in a process where [`child_words`] gives `words`.
pub(crate) fn child(wrapper: &[&str], words: &[&str]) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper).arg(this_program()).args(["--exact", &test_name(), "--nocapture"]);
    command.env("SBX_TEST_CHILD", words.join("\n"));
    command
}

pub(crate) fn child_words() -> Option<Vec<String>> {
    Some(std::env::var("SBX_TEST_CHILD").ok()?.lines().map(String::from).collect())
}

pub(crate) fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().symlink_metadata().unwrap().mode() & 0o7777
}

pub(crate) fn read(image: &Image, name: &str) -> String {
    std::fs::read_to_string(image.root().join(name)).unwrap()
}
