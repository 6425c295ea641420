//! A scratch folder with a fake home and a project in it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::needs::SYSTEM_PATH;
use crate::{Ran, Run};

/// An id that no account is likely to have.
const ORDINARY_ID: u32 = 61234;

/// Who runs sbx.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Who {
    /// The superuser.
    Root,
    /// An ordinary user: the caller or, if that is root, a made-up one.
    User,
}

impl Who {
    /// Both when the tests run as root, else the ordinary user.
    pub fn all() -> &'static [Self] {
        if nix::unistd::geteuid().is_root() { &[Self::User, Self::Root] } else { &[Self::User] }
    }
}

/// A scratch folder that holds `home`, `home/project`, `outside` and `tmp`. It is removed on drop.
#[derive(Debug)]
pub struct Scene {
    root: PathBuf,
    sbx: PathBuf,
    /// The id to change to.
    id: Option<u32>,
    /// Who runs commands in it.
    pub who: Who,
}

impl Scene {
    /// A scene for the `sbx` program at `built`.
    pub fn new(built: impl AsRef<Path>, who: Who) -> Self {
        let root = tempfile::Builder::new()
            .prefix("sbx-t")
            .tempdir_in("/var/tmp")
            .expect("a scratch folder")
            .keep();
        let id = (who == Who::User && nix::unistd::geteuid().is_root()).then_some(ORDINARY_ID);
        let mut scene =
            Self { root: root.canonicalize().expect("it exists"), sbx: PathBuf::new(), id, who };
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).expect("it is ours");
        scene.own(&root);
        for name in ["home/project", "outside", "tmp", "bin"] {
            scene.dir(name);
        }
        scene.sbx = scene.install(built.as_ref());
        scene
    }

    /// A path at which the scene's user can run `program`, which may be in a private checkout.
    pub fn install(&self, program: &Path) -> PathBuf {
        let is_open = |path: &Path| path.metadata().is_ok_and(|found| found.mode() & 0o001 != 0);
        if self.id.is_none() || program.ancestors().all(is_open) {
            return program.to_owned();
        }
        let copy = self.path("bin").join(program.file_name().expect("a file"));
        // By another process: a file that this one had open for writing could not be executed.
        if fs::hard_link(program, &copy).is_err() {
            Command::new("cp").arg(program).arg(&copy).run().ok();
        }
        copy
    }

    /// Runs the program at `sbx` from now on.
    #[must_use]
    pub fn with_sbx(mut self, sbx: PathBuf) -> Self {
        self.sbx = sbx;
        self
    }

    /// The `sbx` program.
    pub fn sbx_path(&self) -> &Path {
        &self.sbx
    }

    /// A path in the scene.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// The same, as text for a flag or script.
    pub fn text(&self, relative: &str) -> String {
        self.path(relative).to_string_lossy().into_owned()
    }

    /// The fake home.
    pub fn home(&self) -> PathBuf {
        self.path("home")
    }

    /// The project, in which commands start.
    pub fn project(&self) -> PathBuf {
        self.path("home/project")
    }

    /// Gives `path` to the scene's user.
    pub fn own(&self, path: &Path) {
        lchown(path, self.id, self.id).expect("root can give files away");
    }

    /// Makes a folder and its parents, owned by the scene's user.
    pub fn dir(&self, relative: impl AsRef<Path>) -> PathBuf {
        let path = self.path(relative);
        let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder).expect("a folder in the scene");
            self.own(folder);
        }
        path
    }

    /// Writes a file, owned by the scene's user.
    pub fn file(&self, relative: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        self.dir(path.parent().expect("a file"));
        fs::write(&path, contents).expect("a file in the scene");
        self.own(&path);
        path
    }

    /// Writes an executable file.
    pub fn script(&self, relative: impl AsRef<Path>, text: &str) -> PathBuf {
        let path = self.path(relative);
        self.dir(path.parent().expect("a file"));
        // By another process, for the same reason as in `install`.
        self.command("sh")
            .args(["-c", r#"printf %s "$1" > "$0" && chmod 755 "$0""#])
            .arg(&path)
            .arg(text)
            .run()
            .ok();
        path
    }

    /// Reads a file.
    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        let path = self.path(relative);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}"))
    }

    /// `program`, as the scene's user, in the project, with the fake home and no other variable.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", self.home())
            .env("PATH", SYSTEM_PATH)
            .env("TMPDIR", self.path("tmp"));
        command
            .env("USER", "tester")
            .env("LANG", "C.UTF-8")
            .current_dir(self.project())
            .stdin(Stdio::null());
        if let Some(id) = self.id {
            command.uid(id).gid(id);
        }
        command
    }

    /// `sbx` with these arguments.
    pub fn sbx(&self, args: &[&str]) -> Command {
        let mut command = self.command(&self.sbx);
        command.args(args);
        command
    }

    /// Runs a bash script outside any sandbox. In it, `$SBX_TEST_BIN` is the `sbx` program.
    #[track_caller]
    pub fn host(&self, script: &str) -> Ran {
        self.command("bash").env("SBX_TEST_BIN", &self.sbx).args(["-ec", script]).run()
    }

    /// Makes the project a git repository with one commit, by Test User.
    #[track_caller]
    pub fn init_git(&self) {
        // Git's housekeeping would outlive each commit, and an instance waits for that to tidy up.
        self.file(
            "home/.gitconfig",
            "[gc]\nautoDetach = false\n[user]\nname = Test User\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        );
        self.host("git init -q && echo hello > README && git add -A && git commit -qm first").ok();
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        // An overlay leaves a folder of mode 000.
        if fs::remove_dir_all(&self.root).is_err() {
            let _ = Command::new("chmod")
                .args(["-R", "u+rwX"])
                .arg(&self.root)
                .stderr(Stdio::null())
                .status();
            let _ = fs::remove_dir_all(&self.root);
        }
    }
}
