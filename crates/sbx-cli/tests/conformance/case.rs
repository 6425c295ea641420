//! The engines under test, and one test's view of one of them.

use std::cell::{Cell, RefCell};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use sbx_testkit::{Background, Ran, Run, Scene, Who, find_program, scene, skip, wait_until};
use serde_json::Value;

/// One way to run a command. A new engine needs only a line in [`SUBJECTS`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Subject {
    pub(crate) engine: &'static str,
    /// Whether bubblewrap is the one in `SBX_TEST_OLD_BWRAP`.
    pub(crate) is_old: bool,
    /// Whether commands go through `sbx exec` in an instance.
    pub(crate) is_instance: bool,
}

impl Subject {
    /// As in `SBX_TEST_ENGINES`.
    fn name(self) -> String {
        let old = if self.is_old { "-old" } else { "" };
        format!("{}{old}{}", self.engine, if self.is_instance { "-instance" } else { "" })
    }

    fn is_tried_as_root(self) -> bool {
        ["native", "landlock", "podman"].map(plain).contains(&self) || is_thorough()
    }
}

/// Whether to try the combinations that take minutes and repeat most of another.
pub(crate) fn is_thorough() -> bool {
    std::env::var_os("SBX_TEST_THOROUGH").is_some()
}

const fn plain(engine: &'static str) -> Subject {
    Subject { engine, is_old: false, is_instance: false }
}

#[cfg(target_os = "linux")]
const SUBJECTS: &[Subject] = &[
    plain("native"),
    plain("bwrap"),
    Subject { is_old: true, ..plain("bwrap") },
    Subject { is_instance: true, ..plain("native") },
    Subject { is_instance: true, ..plain("bwrap") },
    plain("landlock"),
    Subject { is_instance: true, ..plain("landlock") },
    plain("docker"),
    plain("podman"),
    plain("userns"),
    plain("container"),
    plain("clean-env"),
];
#[cfg(not(target_os = "linux"))]
const SUBJECTS: &[Subject] = &[plain("seatbelt"), plain("clean-env")];

/// What a test needs of an engine.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Need {
    /// By its report, this guarantee [`is_enforced`].
    Enforced(&'static str),
    /// Its report rates this guarantee as enforced or partial; the test stays clear of the gaps.
    Kept(&'static str),
    /// It keeps a path in the project from the command, if the user asks for that.
    Guards,
    /// It carries out the mount plan.
    Mounts,
    /// It shows the host's own tools.
    HostTools,
    /// Each command has a sandbox of its own.
    OneShot,
    /// It does not repeat another subject's engine. For slow tests.
    Distinct,
}

pub(crate) struct Case {
    scene: Scene,
    pub(crate) subject: Subject,
    /// The caller's variables, on top of the scene's.
    env: RefCell<Vec<(&'static str, OsString)>>,
    instances: Cell<usize>,
}

/// Runs `test` on each subject that meets `needs`, as each user.
pub(crate) fn conform(needs: &[Need], test: impl Fn(&Case)) {
    // A host that lacks some engines names those that it has, and so meets fewer needs.
    let named = std::env::var("SBX_TEST_ENGINES").ok();
    for name in named.iter().flat_map(|names| names.split_terminator(',')) {
        assert!(SUBJECTS.iter().any(|it| it.name() == name), "no subject is called {name:?}");
    }
    let subjects = SUBJECTS.iter().filter(|subject| {
        named.as_ref().is_none_or(|names| names.split(',').any(|name| name == subject.name()))
    });
    let mut has_run = named.is_some();
    let pairs = subjects.flat_map(|subject| Who::all().iter().map(move |who| (subject, who)));
    for (&subject, &who) in pairs.filter(|(it, who)| **who == Who::User || it.is_tried_as_root()) {
        if let Some(case) = Case::new(subject, who).filter(|case| case.meets(needs)) {
            #[cfg(target_os = "linux")]
            if subject.engine == "podman" && !case.fill_podman_store() {
                continue;
            }
            // Shown only if the test fails, where the last line names the culprit.
            println!("{subject:?} as {who:?}");
            test(&case);
            has_run = true;
        }
    }
    if !has_run && cfg!(target_os = "linux") {
        skip(&format!("an engine with {needs:?}"));
    }
}

/// An image of links only, in which the host's `/usr` supplies the programs that the probes use.
const IMAGE: &str = "localhost/sbx-test-skeleton";

/// Writes the archive of [`IMAGE`], and gives its path.
#[cfg(target_os = "linux")]
fn skeleton(scene: &Scene) -> String {
    let script = "mkdir ../../image; cd ../../image; mkdir usr etc
        for name in bin lib lib64; do ln -s usr/$name $name; done
        tar --owner=0 --group=0 -cf ../image.tar .";
    scene.host(script).ok();
    scene.text("image.tar")
}

/// The address of a private daemon that has [`IMAGE`].
#[cfg(target_os = "linux")]
fn daemon_with_image() -> Option<&'static str> {
    static IMPORTED: std::sync::Once = std::sync::Once::new();
    let docker = sbx_testkit::Docker::get()?;
    IMPORTED.call_once(|| {
        docker.client(&["import", &skeleton(&scene!(Who::User)), IMAGE]).run().ok();
    });
    Some(docker.host())
}

impl Case {
    fn new(subject: Subject, who: Who) -> Option<Self> {
        let bwrap = if subject.is_old {
            std::env::var_os("SBX_TEST_OLD_BWRAP").map(PathBuf::from)
        } else {
            find_program("bwrap")
        };
        let case =
            Self { scene: scene!(who), subject, env: RefCell::default(), instances: Cell::new(0) };
        match (subject.engine, bwrap) {
            ("bwrap", None) => {
                skip(if subject.is_old { "bubblewrap 0.8 in SBX_TEST_OLD_BWRAP" } else { "bwrap" });
                return None;
            }
            ("bwrap", Some(path)) if subject.is_old => {
                std::os::unix::fs::symlink(case.install(&path), case.dir("old").join("bwrap"))
                    .unwrap();
                case.prepend_path(&case.path("old"));
            }
            #[cfg(target_os = "linux")]
            ("docker", _) => case.set_env("DOCKER_HOST", daemon_with_image()?),
            // Rootless Podman needs an account with subordinate ids, which the made-up user lacks.
            ("podman", _) if who == Who::User => return None,
            // Any of the signals will do to make this a container.
            ("container", _) => case.set_env("container", "podman"),
            _ => {}
        }
        Some(case)
    }

    /// This takes long, so it waits until the test is sure to run. False if it is skipped.
    #[cfg(target_os = "linux")]
    fn fill_podman_store(&self) -> bool {
        let Some(podman) = sbx_testkit::Podman::new(self) else { return false };
        podman.client(self, &["import", &skeleton(self), IMAGE]).run().ok();
        podman.variables.into_iter().for_each(|(name, value)| self.set_env(name, value));
        true
    }

    pub(crate) fn meets(&self, needs: &[Need]) -> bool {
        let is_kept = |level: &Value| ["enforced", "partial"].iter().any(|kept| level == kept);
        needs.iter().all(|need| match *need {
            Need::Enforced(guarantee) => self.enforces(guarantee, &[]),
            Need::Kept(guarantee) => is_kept(&self.report(&[])[guarantee]["level"]),
            Need::Guards => {
                let flags = ["--protect", ".git/config", "--waive", "protected_paths"];
                is_kept(&self.report(&flags)["protected_paths"]["level"])
            }
            Need::Mounts => self.has_mounts(),
            Need::HostTools => !self.has_image(),
            Need::OneShot => !self.subject.is_instance,
            Need::Distinct => !self.subject.is_old && !self.subject.is_instance,
        })
    }

    fn has_image(&self) -> bool {
        ["docker", "podman"].contains(&self.subject.engine)
    }

    pub(crate) fn has_mounts(&self) -> bool {
        ["native", "bwrap"].contains(&self.subject.engine)
    }

    /// The engine's enforcement report for these flags, in a git repository.
    pub(crate) fn report(&self, flags: &[&str]) -> Value {
        let repository = self.file("reported/.git/config", "");
        let mut explain = self.sbx_with(&[
            "explain",
            "--json",
            "-C",
            repository.ancestors().nth(2).unwrap().to_str().unwrap(),
        ]);
        explain.args(self.engine_flags()).args(flags).run().json()["enforcement"].take()
    }

    pub(crate) fn enforces(&self, guarantee: &str, flags: &[&str]) -> bool {
        is_enforced(&self.report(flags)[guarantee])
    }

    /// The flags under which a protected path is refused rather than held, whatever else is lacking.
    pub(crate) fn strict(&self) -> Vec<&'static str> {
        let waived =
            ["file_write", "protected_paths", "host_sockets", "processes", "cleanup", "syscalls"];
        let on_macos = cfg!(target_os = "macos").then_some("file_read");
        waived
            .into_iter()
            .chain(on_macos)
            .flat_map(|name| ["--waive", name])
            .chain(["--strict"])
            .collect()
    }

    pub(crate) fn set_env(&self, name: &'static str, value: impl AsRef<OsStr>) {
        self.env.borrow_mut().push((name, value.as_ref().into()));
    }

    pub(crate) fn prepend_path(&self, dir: &Path) {
        let command = self.sbx_with(&[]);
        let (_, path) = command.get_envs().find(|(name, _)| *name == "PATH").unwrap();
        self.set_env("PATH", [dir.as_os_str(), path.unwrap()].join(OsStr::new(":")));
    }

    fn sbx_with(&self, args: &[&str]) -> Command {
        let mut command = self.sbx(args);
        command.envs(self.env.borrow().iter().cloned());
        command
    }

    fn engine_flags(&self) -> Vec<String> {
        let mut flags = vec!["--engine", self.subject.engine];
        if self.has_image() {
            flags.extend([
                "--image",
                IMAGE,
                "--workdir",
                "host",
                "--read",
                "/usr",
                "--read",
                "/etc/alternatives",
            ]);
        }
        flags.into_iter().map(Into::into).collect()
    }

    /// The words after `sbx` that run a command under `flags`, from the folder `dir`. Flags of the
    /// command itself, and then the command, go after them.
    fn words(&self, dir: &Path, flags: &[&OsStr]) -> Vec<OsString> {
        let mut policy: Vec<OsString> = self.engine_flags().into_iter().map(Into::into).collect();
        policy.extend(flags.iter().map(OsString::from));
        if !self.subject.is_instance {
            return [vec!["run".into()], policy].concat();
        }
        let name = OsString::from(format!("i{}", self.instances.replace(self.instances.get() + 1)));
        self.sbx_with(&["start"]).arg(&name).args(policy).current_dir(dir).run().ok();
        vec!["exec".into(), name]
    }

    /// An sbx command line from the folder `dir`, to which the command is still to be added.
    pub(crate) fn line_in(&self, dir: &Path, flags: &[&OsStr]) -> Command {
        let mut command = self.sbx_with(&[]);
        command.args(self.words(dir, flags)).current_dir(dir);
        command
    }

    /// The same, from the project.
    pub(crate) fn line(&self, flags: &[&str]) -> Command {
        self.line_in(&self.project(), &flags.iter().map(OsStr::new).collect::<Vec<_>>())
    }

    pub(crate) fn run(&self, flags: &[&str], script: &str) -> Ran {
        self.line(flags).args(["-c", script]).run()
    }

    pub(crate) fn run_in(&self, dir: &str, flags: &[&str], script: &str) -> Ran {
        self.line_in(&self.path(dir), &flags.iter().map(OsStr::new).collect::<Vec<_>>())
            .args(["-c", script])
            .run()
    }

    /// The JSON result of a script.
    pub(crate) fn result(&self, flags: &[&str], script: &str) -> Value {
        self.line(flags).args(["--json", "-c", script]).run().json()
    }

    /// Starts a script that creates the file `started` at some point, and waits for that.
    pub(crate) fn start(&self, mut line: Command, script: &str) -> Background {
        let started = self.project().join("started");
        let _ = std::fs::remove_file(&started);
        let mut running = Background::start(line.args(["-c", script]));
        wait_until("the command has started", || {
            started.exists() || running.child().try_wait().unwrap().is_some()
        });
        assert!(started.exists(), "{:#?}", running.finish());
        running
    }

    /// A bash on the host in which the function `sandbox` runs sbx under `flags`.
    pub(crate) fn host_shell(&self, flags: &[&str], script: &str) -> Command {
        let mut bash = self.command("bash");
        bash.envs(self.env.borrow().iter().cloned()).arg("-c");
        bash.arg(format!(
            "words=(\"$0\" \"$@\"); sandbox() {{ \"${{words[@]}}\" \"$@\"; }}; {script}"
        ));
        bash.arg(self.sbx_path()).args(self.line(flags).get_args());
        bash
    }
}

impl std::ops::Deref for Case {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

impl Drop for Case {
    fn drop(&mut self) {
        for index in 0..self.instances.get() {
            self.sbx_with(&["stop", &format!("i{index}")]).run();
        }
    }
}

/// The gap that follows from an open `host_sockets`.
pub(crate) const OPEN_SERVICE: &str =
    "a service behind a Unix socket of the host's can act for the command";

/// Whether a rating is a claim to hold the engine to, in a scene that has no such service.
pub(crate) fn is_enforced(rating: &Value) -> bool {
    rating["level"] == "enforced" || rating["gap"] == OPEN_SERVICE
}

/// In a script: waits until the test creates the file `go`.
pub(crate) const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.01; done";
